package trace

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"nativehook/internal/profile"
)

// The peak of a window between marks is the most that was live at once of all that was allocated in it. The
// trace has that figure, but says only for the recording's own peak who held it. So the holders of any
// other are those at the end of an interval, and those that allocated and freed most in the highest interval.

// A top is the interval of a window in which a ledger was highest.
type top struct {
	highest int64
	time    time.Duration
	holders []profile.Change // by account, with what each held there beyond its share at the interval's end

	peakSoFar int64 // of the whole recording
	isOpen    bool  // the current interval is the top
	isExact   bool  // and has the recording's peak so far
}

// follow comes ahead of an interval's rows.
func (t *top) follow(b *book, ledger profile.Ledger, totals row, highest int64) {
	isNewPeak := totals.peakBytes > t.peakSoFar
	t.peakSoFar = totals.peakBytes
	inWindow := b.Totals[ledger].LeakedBytes + highest - totals.liveBytes
	t.isOpen = b.stage == inside && inWindow > t.highest
	if t.isOpen {
		t.highest, t.time = inWindow, b.moment.Time
		t.holders, t.isExact = nil, isNewPeak
	}
}

// add takes an account's row as the trace gives it, and its rows within the window before and after that.
func (t *top) add(account uint32, given, old, next row) {
	if !t.isOpen {
		return
	}
	held := mostHeldBriefly(old, next)
	if t.isExact {
		held = given.peakBytes - given.liveBytes
	}
	if held > 0 {
		t.holders = append(t.holders, profile.Change{Site: account, Live: held})
	}
}

func (b *book) settlePeak(ledger profile.Ledger) {
	totals := &b.Totals[ledger]
	if totals.LeakedBytes > totals.PeakBytes {
		b.movePeakToEnd(ledger)
	}
	peaks := b.survivors.peaks[ledger]
	if int64(b.window.firstMark) > int64(len(peaks)) { // an earlier release did not write them
		return
	}
	peak := size(peaks[b.window.firstMark-1])
	if peak <= totals.PeakBytes {
		return
	}
	b.shareOut(&b.tops[ledger], peak-totals.PeakBytes)
	totals.PeakBytes = peak
	b.profile.Lacks.PeakBlocks = true

	// The peak of several processes is found from their timelines.
	b.Timeline = slices.Clone(b.Timeline)
	at := sort.Search(len(b.Timeline)-1, func(i int) bool { return b.Timeline[i].Time >= b.tops[ledger].time })
	b.Timeline[at].Highest[ledger] = peak
}

// shareOut gives the part of a peak that no interval's end has seen to the top's holders, the largest first.
func (b *book) shareOut(t *top, bytes int64) {
	holders := slices.SortedStableFunc(slices.Values(t.holders), func(a, b profile.Change) int { return cmp.Compare(b.Live, a.Live) })
	for _, holder := range holders {
		share := min(holder.Live, bytes)
		b.profile.Sites[b.accounts[holder.Site].site].PeakBytes += share
		bytes -= share
	}
}

func (b *book) movePeakToEnd(ledger profile.Ledger) {
	move := func(c *profile.Counters) { c.PeakAllocations, c.PeakBytes = c.LeakedAllocations, c.LeakedBytes }
	move(&b.Totals[ledger])
	for _, a := range b.accounts {
		if a.ledger == ledger {
			move(&b.profile.Sites[a.site].Counters)
		}
	}
}
