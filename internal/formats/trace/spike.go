package trace

import (
	"cmp"
	"slices"

	"nativehook/internal/profile"
)

// mostSpikeSites is how many of a spike's holders are kept.
const mostSpikeSites = 64

// watchForSpike starts a spike if the interval rose well above both its ends.
// newPeak says that the ledger reached its highest so far, which the rows then describe exactly.
func (b *book) watchForSpike(ledger profile.Ledger, liveBefore, liveAfter, highest int64, newPeak bool) {
	height := highest - liveAfter
	if highest > liveBefore && height > highest/20 {
		b.moment.Spikes[ledger] = &profile.Spike{Height: height, Exact: newPeak}
	}
}

// A guess is what the rows of an interval say of a spike that was not the peak.
type guess struct {
	falls   []profile.Change // what sites held when the interval began, and gave back
	briefly []profile.Change // the most that they can have held of blocks that came and went
	block   int64            // the largest of those blocks, as far as mean sizes tell
}

// addToSpike notes what a site held at the top of the interval's spike and gave back by its end.
func (b *book) addToSpike(a *account, old row) {
	spike, g := b.moment.Spikes[a.ledger], &b.guesses[a.ledger]
	switch {
	case spike == nil:
	case spike.Exact:
		if held := a.peakBytes - a.liveBytes; held > 0 {
			spike.Sites = append(spike.Sites, profile.Change{Site: a.site, Live: held})
		}
	default:
		if fall := old.liveBytes - a.liveBytes; fall > 0 {
			g.falls = append(g.falls, profile.Change{Site: a.site, Live: fall})
		}
		if held := min(spike.Height, mostHeldBriefly(old, a.row)); held > 0 {
			g.briefly = append(g.briefly, profile.Change{Site: a.site, Live: held})
			g.block = max(g.block, min(held, (a.allocatedBytes-old.allocatedBytes)/(a.allocations-old.allocations)))
		}
	}
}

// holders shares out a spike. What was live before the interval is certain to have been held, so it comes
// first. But a brief block that would not have fitted on top of it shows that it had gone by then.
func (g guess) holders(height int64) []profile.Change {
	falls, held := scaledTo(g.falls, height)
	if g.block > height-held && g.block > held/2 {
		falls, held = nil, 0
	}
	briefly, _ := scaledTo(g.briefly, height-held)
	return slices.DeleteFunc(append(falls, briefly...), func(part profile.Change) bool { return part.Live == 0 })
}

// scaledTo makes the parts smaller if they add up to more than a limit. It returns them with their sum.
func scaledTo(parts []profile.Change, limit int64) ([]profile.Change, int64) {
	var sum float64
	for _, part := range parts {
		sum += float64(part.Live)
	}
	if sum <= float64(limit) {
		return parts, int64(sum)
	}
	for i := range parts {
		parts[i].Live = int64(float64(parts[i].Live) * float64(limit) / sum)
	}
	return parts, limit
}

// mostHeldBriefly estimates the most that a site held at once of the blocks that it both
// allocated and freed between two rows. Temporary blocks follow one another, so they count as one.
func mostHeldBriefly(old, next row) int64 {
	allocations := next.allocations - old.allocations
	bytes := next.allocatedBytes - old.allocatedBytes
	if allocations <= 0 {
		return 0
	}
	atOnce := min(allocations, allocations-(next.temporaries-old.temporaries)+1)
	return min(bytes/allocations*atOnce, bytes-(next.liveBytes-old.liveBytes))
}

// trimSpikes keeps the largest holders of the interval's spikes.
func (b *book) trimSpikes() {
	for ledger, spike := range b.moment.Spikes {
		if spike != nil && !spike.Exact {
			spike.Sites = b.guesses[ledger].holders(spike.Height)
		}
		b.guesses[ledger] = guess{}
		if spike != nil && len(spike.Sites) > mostSpikeSites {
			slices.SortFunc(spike.Sites, func(a, b profile.Change) int { return cmp.Or(cmp.Compare(b.Live, a.Live), cmp.Compare(a.Site, b.Site)) })
			spike.Sites = slices.Clone(spike.Sites[:mostSpikeSites])
		}
	}
}
