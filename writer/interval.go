package writer

import (
	"maps"
	"slices"

	"nativehook/internal/pb"
	"nativehook/stats"
)

// Interval implements Output.
func (t *Trace) Interval(p *Process, s Status) error {
	w := t.processIDs(p)
	known := stats.SiteID(len(w.sites))
	t.defineSites(p, stats.SiteID(p.Heap.SiteCount()))
	if !t.WantsChanges() {
		t.writeStatistics(p, known, s.Time)
	}
	interval := &pb.Interval{
		Process: w.id, ElapsedNs: uint64(s.Elapsed), RssBytes: s.RSS, Health: s.Health, Last: s.Last,
		Heap: ledger(p.Heap, stats.Malloc), Mappings: ledger(p.Heap, stats.Mmap), Traced: ledger(p.Heap, stats.Traced),
		Sites: siteRows(p), SizeHistogram: p.Heap.Histogram(), Reachability: reachability(p, s.Reachability),
	}
	for thread, c := range p.Heap.Threads(true) {
		interval.Threads = append(interval.Threads, &pb.ThreadRow{
			Id: thread.ID + 1, Tid: int32(thread.TID), Name: []byte(thread.Name), Allocations: c.Allocations, AllocatedBytes: c.AllocatedBytes,
			LiveAllocations: c.LiveAllocations, LiveBytes: c.LiveBytes, Temporaries: c.Temporaries, PeakBytes: c.PeakBytes,
		})
	}
	t.pending().Intervals = append(t.pending().Intervals, interval)
	t.flush()
	return t.err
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

func siteRows(p *Process) *pb.SiteRows {
	count := 0
	for range p.Heap.ChangedSites() {
		count++
	}
	if count == 0 {
		return nil
	}
	column := func() []uint64 { return make([]uint64, 0, count) }
	r := &pb.SiteRows{
		SiteDistance: make([]uint32, 0, count), Allocations: column(), AllocatedBytes: column(),
		LiveAllocations: column(), LiveBytes: column(), Temporaries: column(), PeakBytes: column(),
	}
	previous := uint32(0)
	for site := range p.Heap.ChangedSites() {
		id, c := p.written.sites[site-1], p.Heap.Counters(site)
		r.SiteDistance, previous = append(r.SiteDistance, id-previous), id
		r.Allocations, r.AllocatedBytes = append(r.Allocations, c.Allocations), append(r.AllocatedBytes, c.AllocatedBytes)
		r.LiveAllocations, r.LiveBytes = append(r.LiveAllocations, c.LiveAllocations), append(r.LiveBytes, c.LiveBytes)
		r.Temporaries, r.PeakBytes = append(r.Temporaries, c.Temporaries), append(r.PeakBytes, c.PeakBytes)
	}
	return r
}

func reachability(p *Process, bySite map[stats.SiteID]Reach) *pb.Reachability {
	if bySite == nil {
		return nil
	}
	r := &pb.Reachability{}
	for _, site := range slices.Sorted(maps.Keys(bySite)) {
		reach := bySite[site]
		r.Site, r.LostBytes = append(r.Site, p.written.sites[site-1]), append(r.LostBytes, reach.Lost)
		r.IndirectlyLostBytes, r.ReachableBytes = append(r.IndirectlyLostBytes, reach.IndirectlyLost), append(r.ReachableBytes, reach.Reachable)
	}
	return r
}

// writeStatistics writes the stock rows, which like the stock daemon's are not scaled
// when sampling. The sites above known have had no row yet.
func (t *Trace) writeStatistics(p *Process, known stats.SiteID, now int64) {
	earlier := t.nextTime(now)
	now = t.nextTime(now)
	for site := range p.Heap.ChangedSites() {
		c := p.Heap.Observed(site)
		// From 5.1.0 SmartPerf drops a stack until it has a row with live bytes, so one
		// that came and went within an interval gets a row for its first block.
		if site > known && c.LiveBytes == 0 && c.AllocatedBytes != 0 {
			first := max(1, c.AllocatedBytes/c.Allocations)
			t.writeRow(p, site, earlier, stats.Counters{Allocations: 1, AllocatedBytes: first, LiveAllocations: 1, LiveBytes: first})
		}
		t.writeRow(p, site, now, c)
	}
}

func (t *Trace) writeRow(p *Process, id stats.SiteID, time int64, c stats.Counters) {
	site := p.Heap.Site(id)
	b, m := openMessage(t.batch, time, statisticsEvent)
	b = appendUint(appendUint(appendUint(b, 1, uint64(p.Info.Pid)), 2, uint64(p.written.sites[id-1])), 3, uint64(site.Type))
	b = appendUint(appendUint(b, 4, c.Allocations), 5, c.Allocations-c.LiveAllocations)
	b = appendUint(appendUint(b, 6, c.AllocatedBytes), 7, c.AllocatedBytes-c.LiveBytes)
	if site.Type == stats.Traced {
		b = appendString(b, 8, site.Tag)
	}
	t.batch = m.close(b)
	t.flushIfFull()
}
