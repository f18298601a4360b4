package trace

import (
	"cmp"
	"sort"
	"time"

	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
	"nativehook/internal/stacks"
	"nativehook/stats"
	"nativehook/unwind"
)

// replay is the state of a process whose events are counted again.
type replay struct {
	heap      *stats.Heap
	names     *stream
	whole     *profile.Process      // for one of our own files: the process over the whole recording
	ends      map[uint32]unwind.End // likewise, by node: why its unwinding ended
	stacks    usedStacks
	traced    tracedBlocks
	nameIDs   map[uint32]uint32 // by tid
	named     [2]uint32         // the tid and name id that were last put there
	now, next time.Duration     // of the latest event, and the end of the current interval
	event     event.Event       // reused
}

// usedStacks numbers the profile's stacks for one process's heap, which keeps a word for each number.
type usedStacks struct {
	ids   map[uint32]stacks.ID
	nodes []uint32
}

func (s *usedStacks) idOf(node uint32) stacks.ID {
	if node == 0 { // as most releases have
		return 0
	}
	id, isUsed := s.ids[node]
	if !isUsed {
		id = stacks.ID(len(s.nodes))
		s.ids[node] = id
		s.nodes = append(s.nodes, node)
	}
	return id
}

func (f *stockFile) startReplay(process *stockProcess) {
	options := stats.Options{SampleInterval: uint64(f.config.GetSampleInterval()), SampledMappings: true, LateFrees: f.whole == nil}
	r := &replay{stacks: usedStacks{ids: map[uint32]stacks.ID{0: 0}, nodes: []uint32{0}}, names: f.stream, nameIDs: map[uint32]uint32{}, ends: map[uint32]unwind.End{}, now: f.From}
	if f.whole != nil {
		for _, whole := range f.whole.profile.Processes {
			if whole.PID == process.PID {
				r.whole = whole
				options.SampledMappings = whole.Client != pb.NativeClient
				process.Name = whole.Name
				process.Command = whole.Command
				process.Health = whole.Health
				process.Arch = whole.Arch
				process.Client = whole.Client
				process.Attached = whole.Attached
				process.Allocator = whole.Allocator
				process.Title = whole.Title
				process.Started = whole.Started
				process.Ended = whole.Ended
				process.Ending = whole.Ending
				process.Coverage = whole.Coverage
			}
		}
		for _, site := range f.whole.profile.Sites {
			if site.End != 0 {
				r.ends[f.profile.CopyStack(f.whole.profile, site.Node)] = site.End
			}
		}
	}
	r.heap, process.replay = stats.NewHeap(options), r
}

func (ev *stockEvent) apply() {
	p := ev.process
	if ev.elapsed > p.next {
		p.endInterval()
		// Intervals widen with age, as the timeline's cells do.
		p.next = ev.elapsed + max((ev.elapsed-p.From)/256, time.Microsecond)
	}
	p.now = max(p.now, ev.elapsed)
	e := &p.event
	e.Kind = ev.Kind
	e.TID = ev.TID
	e.Time = ev.Time
	e.Addr = ev.Addr
	e.Size = ev.Size
	e.Text = ev.Text
	p.heap.Apply(e, p.stacks.idOf(ev.node))
}

func countersRow(c stats.Counters) row {
	return row{
		allocations: int64(c.Allocations), allocatedBytes: int64(c.AllocatedBytes),
		liveAllocations: int64(c.LiveAllocations), liveBytes: int64(c.LiveBytes),
		temporaries: int64(c.Temporaries), peakBytes: int64(c.PeakBytes),
	}
}

func (p *stockProcess) endInterval() {
	p.begin(p.now)
	for ledger, kind := range []stats.Type{profile.Heap: stats.Malloc, profile.Mappings: stats.Mmap, profile.Pools: stats.Traced} {
		totals, highest := p.heap.Totals(kind)
		p.setLedger(profile.Ledger(ledger), countersRow(totals), int64(highest))
	}
	for len(p.accounts) < p.heap.SiteCount() {
		site := p.heap.Site(stats.SiteID(len(p.accounts) + 1))
		key := profile.SiteKey{Type: profile.Type(site.Type), Tag: site.Tag}
		key.Node = p.stacks.nodes[site.Stack]
		key.End = p.ends[key.Node]
		p.open(key)
	}
	for id := range p.heap.ChangedSites() {
		totals := countersRow(p.heap.Counters(id))
		totals.peakAllocations = int64(p.heap.PeakAllocations(id))
		p.setSite(uint32(id-1), totals)
	}
	p.commit(p.residentBytes())
	p.heap.EndInterval()
}

func (p *stockProcess) residentBytes() int64 {
	if p.whole == nil || len(p.whole.Timeline) == 0 {
		return 0
	}
	moments := p.whole.Timeline
	return moments[sort.Search(len(moments)-1, func(i int) bool { return moments[i].Time >= p.now })].RSS
}

func (p *stockProcess) finishReplay() {
	p.endInterval()
	if p.whole != nil && len(p.whole.Timeline) > 0 {
		// The process held what its last event left until it ended, which may be much later.
		end := p.whole.Timeline[len(p.whole.Timeline)-1].Time
		if p.To > 0 {
			end = min(end, p.To)
		}
		p.now = max(p.now, end)
		p.endInterval()
	}
	threadName := func(tid uint32) string {
		name, _ := find(p.names.definitions, threadsOf, p.PID, cmp.Or(p.nameIDs[tid], tid))
		return name
	}
	for thread, counters := range p.heap.Threads(false) {
		p.setThread(thread.ID, int32(thread.TID), threadName(thread.TID), countersRow(counters))
	}
	p.Name = cmp.Or(p.Name, threadName(uint32(p.PID)))
	p.setHistogram(p.heap.Histogram())
	if h := p.heap.Health; p.whole == nil {
		p.Health.UnknownFrees = h.UnknownFrees
		p.Health.ReplacedBlocks = h.ReplacedBlocks
		p.Health.LapsedFrees = h.LapsedFrees
	}
}
