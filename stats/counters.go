package stats

// Counters are the running totals of a site, a thread or a whole ledger.
type Counters struct {
	Allocations, AllocatedBytes uint64
	LiveAllocations, LiveBytes  uint64
	Temporaries                 uint64
	PeakBytes                   uint64 // what it held at the ledger's peak
}

// A charge is what one block counts for. See Heap.charge.
type charge struct{ count, bytes uint64 }

// An account is Counters with a lazy share of the peak: it saves its bytes on its
// first change after each new peak, so a new peak itself costs nothing.
type account struct {
	Counters
	peakSeen uint64 // the ledger's peak when PeakBytes was saved
}

func (a *account) savePeak(peak uint64) {
	if a.peakSeen != peak {
		a.PeakBytes, a.peakSeen = a.LiveBytes, peak
	}
}

func (c *Counters) add(w charge) {
	c.Allocations += w.count
	c.AllocatedBytes += w.bytes
	c.LiveAllocations += w.count
	c.LiveBytes += w.bytes
}

func (c *Counters) addAll(other Counters) {
	c.Allocations += other.Allocations
	c.AllocatedBytes += other.AllocatedBytes
	c.LiveAllocations += other.LiveAllocations
	c.LiveBytes += other.LiveBytes
	c.Temporaries += other.Temporaries
	c.PeakBytes += other.PeakBytes
}

func (c *Counters) subtract(w charge, temporaries uint64) {
	c.LiveAllocations -= w.count
	c.LiveBytes -= w.bytes
	c.Temporaries += temporaries
}

// A ledger totals one kind of memory. Kinds overlap, so they are never added up.
type ledger struct {
	Counters
	// recentPeak is the most that was live since foldRecentPeak, which brings the other peaks up to date.
	recentPeak   uint64
	intervalPeak uint64
	sinceMarks   []sinceMark
}

// sinceMark follows the blocks that were allocated after one mark.
type sinceMark struct {
	olderBytes uint64 // that are still live
	peakBytes  uint64
}

func (l *ledger) add(w charge) {
	l.Counters.add(w)
	l.notePeak()
}

func (l *ledger) notePeak() {
	if l.LiveBytes > l.recentPeak {
		l.recentPeak = l.LiveBytes
		l.PeakBytes = max(l.PeakBytes, l.LiveBytes)
	}
}

// foldRecentPeak has to come before any change to a mark's olderBytes.
func (l *ledger) foldRecentPeak() {
	l.intervalPeak = max(l.intervalPeak, l.recentPeak)
	for i := range l.sinceMarks {
		since := &l.sinceMarks[i]
		since.peakBytes = max(since.peakBytes, l.recentPeak-since.olderBytes)
	}
	l.recentPeak = l.LiveBytes
}

// releaseOlder comes before the release of a block that was allocated after so many marks.
func (l *ledger) releaseOlder(afterMark int, bytes uint64) {
	if afterMark >= len(l.sinceMarks) {
		return
	}
	l.foldRecentPeak()
	l.recentPeak -= bytes
	for i := afterMark; i < len(l.sinceMarks); i++ {
		l.sinceMarks[i].olderBytes -= bytes
	}
}

// Health counts the events that did not fit what was known.
type Health struct {
	UnknownFrees   uint64 // of blocks that were never seen
	ReplacedBlocks uint64 // allocations at a live address
	LapsedFrees    uint64 // late frees that were expected and never came
}
