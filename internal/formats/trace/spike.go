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

// addToSpike notes what a site held at the top of the interval's spike and gave back by its end.
func (b *book) addToSpike(a *account, old row) {
	spike := b.moment.Spikes[a.ledger]
	if spike == nil {
		return
	}
	held := a.peakBytes - a.liveBytes
	if !spike.Exact {
		held = min(spike.Height, mostHeldBriefly(old, a.row))
	}
	if held > 0 {
		spike.Sites = append(spike.Sites, profile.Change{Site: a.site, Live: held})
	}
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

// trimSpikes keeps the largest holders of the interval's spikes, and scales an estimate down to its spike.
func (b *book) trimSpikes() {
	for _, spike := range b.moment.Spikes {
		if spike == nil {
			continue
		}
		if len(spike.Sites) > mostSpikeSites {
			slices.SortFunc(spike.Sites, func(a, b profile.Change) int { return cmp.Or(cmp.Compare(b.Live, a.Live), cmp.Compare(a.Site, b.Site)) })
			spike.Sites = slices.Clone(spike.Sites[:mostSpikeSites])
		}
		var sum float64
		for _, part := range spike.Sites {
			sum += float64(part.Live)
		}
		if !spike.Exact && sum > float64(spike.Height) {
			for i := range spike.Sites {
				spike.Sites[i].Live = int64(float64(spike.Sites[i].Live) * float64(spike.Height) / sum)
			}
		}
	}
}
