package writer

import (
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"nativehook/internal/formats/pb"
	"nativehook/stats"
)

// Interval implements Output.
func (t *Trace) Interval(p *Process, s Status) error {
	w := t.processIDs(p)
	for _, note := range s.Notes {
		t.Note(note)
	}
	t.nameLate(p, s.Renamed)
	t.defineSites(p, stats.SiteID(p.Heap.SiteCount()))
	if !t.WantsChanges() {
		t.writeStatistics(p, s)
	}
	t.interval = t.newInterval(p, s)
	w.survivors = addMark(t.interval, p, s)
	if n := len(t.interval.Censuses); n > 0 {
		w.censusWrittenAt = t.interval.Censuses[n-1].ElapsedNs
	}
	w.coverage = &s.Coverage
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
	if written := p.written.coverage; written == nil || !slices.Equal(*written, s.Coverage) {
		interval.Coverage = s.Coverage.Message()
	}
	interval.Ending = s.Ending
	interval.Holders = holders(p, s.Holders)
	interval.Title = []byte(s.Title)
	interval.HighestRssBytes = s.HighestRSS
	interval.Censuses = p.written.censusesToWrite(s.Censuses)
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

// reachability returns the result of a leak check, if there is one, with the file's ids for its sites.
func reachability(p *Process, result *pb.Reachability) *pb.Reachability {
	result = proto.CloneOf(result)
	for _, sites := range [][]uint32{result.GetSite(), result.GetLostTree().GetSite()} {
		for i, site := range sites {
			sites[i] = p.written.sites[site-1]
		}
	}
	return result
}

// holders does the same for those.
func holders(p *Process, result *pb.Holders) *pb.Holders {
	result = proto.CloneOf(result)
	renumber := func(site *uint32) {
		if *site != 0 {
			*site = p.written.sites[*site-1]
		}
	}
	for i := range result.GetHeld().GetSite() {
		renumber(&result.Held.Site[i])
	}
	for _, place := range result.GetPlaces() {
		renumber(&place.Site)
	}
	return result
}
