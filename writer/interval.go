package writer

import (
	"iter"
	"maps"
	"slices"

	"nativehook/internal/formats/pb"
	"nativehook/stats"
)

// Interval implements Output.
func (t *Trace) Interval(p *Process, s Status) error {
	w := t.processIDs(p)
	t.nameLate(p, s.Renamed)
	t.defineSites(p, stats.SiteID(p.Heap.SiteCount()))
	if !t.WantsChanges() {
		t.writeStatistics(p, s)
	}
	t.interval = t.newInterval(p, s)
	if n := len(t.interval.Censuses); n > 0 {
		w.censusWrittenAt = int64(t.interval.Censuses[n-1].ElapsedNs)
	}
	t.flush()
	w.restates = false
	if s.Last {
		t.departed++
	}
	if t.Full() {
		t.EndPart()
	}
	return t.err
}

// newInterval leaves the rows in t.siteRows.
func (t *Trace) newInterval(p *Process, s Status) *pb.Interval {
	interval := &pb.Interval{
		Process: p.written.id, ElapsedNs: uint64(s.Elapsed), RssBytes: s.RSS, Health: s.Health, Last: s.Last, Allocator: []byte(s.Allocator),
		Heap: ledger(p.Heap, stats.Malloc), Mappings: ledger(p.Heap, stats.Mmap), Traced: ledger(p.Heap, stats.Traced),
		SizeHistogram: p.Heap.Histogram(), Reachability: reachability(p, s.Reachability),
	}
	interval.Title = []byte(s.Title)
	interval.HighestRssBytes = s.HighestRSS
	interval.Censuses = p.written.censusesToWrite(s.Censuses)
	addMark(interval, p, s)
	for thread, c := range p.Heap.Threads(!p.written.restates) {
		interval.Threads = append(interval.Threads, &pb.ThreadRow{
			Id: thread.ID + 1, Tid: int32(thread.ShownTID), Name: []byte(thread.Name), Allocations: c.Allocations, AllocatedBytes: c.AllocatedBytes,
			LiveAllocations: c.LiveAllocations, LiveBytes: c.LiveBytes, Temporaries: c.Temporaries, PeakBytes: c.PeakBytes,
		})
	}
	t.addSiteRows(p)
	return interval
}

// sitesToWrite yields the sites that changed in this interval, or all of them in the first interval of a later part.
func sitesToWrite(p *Process) iter.Seq[stats.SiteID] {
	if !p.written.restates {
		return p.Heap.ChangedSites()
	}
	return func(yield func(stats.SiteID) bool) {
		for id := 1; id <= p.Heap.SiteCount(); id++ {
			if !yield(stats.SiteID(id)) {
				return
			}
		}
	}
}

func ledger(heap *stats.Heap, kind stats.Type) *pb.Ledger {
	c, intervalPeak := heap.Totals(kind)
	if c.Allocations == 0 && kind != stats.Malloc {
		return nil
	}
	return &pb.Ledger{
		Allocations: c.Allocations, AllocatedBytes: c.AllocatedBytes, LiveAllocations: c.LiveAllocations, LiveBytes: c.LiveBytes,
		Temporaries: c.Temporaries, PeakBytes: c.PeakBytes, IntervalPeakBytes: intervalPeak,
	}
}

func (t *Trace) addSiteRows(p *Process) {
	previous := uint32(0)
	for site := range sitesToWrite(p) {
		id, c := p.written.sites[site-1], p.Heap.Counters(site)
		t.siteRows.add(uint64(id-previous), c.Allocations, c.AllocatedBytes, c.LiveAllocations, c.LiveBytes, c.Temporaries, c.PeakBytes, p.Heap.PeakAllocations(site))
		previous = id
	}
}

func reachability(p *Process, bySite map[stats.SiteID]Reach) *pb.Reachability {
	if bySite == nil {
		return nil
	}
	r := &pb.Reachability{}
	for _, site := range slices.Sorted(maps.Keys(bySite)) {
		reach := bySite[site]
		r.Site = append(r.Site, p.written.sites[site-1])
		r.LostBytes = append(r.LostBytes, reach.Lost)
		r.IndirectlyLostBytes = append(r.IndirectlyLostBytes, reach.IndirectlyLost)
		r.ReachableBytes = append(r.ReachableBytes, reach.Reachable)
	}
	return r
}
