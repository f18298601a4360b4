package trace

import (
	"bytes"
	"cmp"
	"fmt"
	"sort"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/event"
	"nativehook/internal/pb"
	"nativehook/internal/profile"
	"nativehook/stats"
	"nativehook/unwind"
)

// replay is the state of a process whose events are counted again.
type replay struct {
	heap      *stats.Heap
	names     *stream
	whole     *profile.Process      // for one of our own files: the process over the whole recording
	ends      map[uint32]unwind.End // likewise, by node: why its unwinding ended
	traced    map[uint64]struct{}   // live blocks that the stock daemon wrote as mappings
	nameIDs   map[uint32]uint32     // by tid
	named     [2]uint32             // the tid and name id that were last put there
	now, next time.Duration         // of the latest event, and the end of the current interval
	clock     int64
	path      []stats.StackID
}

// A stockEvent is an allocation or release on its way to the heap.
type stockEvent struct {
	event.Event
	process *stockProcess
	node    uint32
	elapsed time.Duration
}

// eventQueue holds events back, because the record that names a mapping comes after it.
type eventQueue struct {
	events []stockEvent
}

const tagReach = 512

func (q *eventQueue) push(ev *stockEvent) {
	if len(q.events) == 2*tagReach {
		for i := range q.events[:tagReach] {
			q.events[i].apply()
		}
		q.events = append(q.events[:0], q.events[tagReach:]...)
	}
	q.events = append(q.events, *ev)
}

func (q *eventQueue) tag(m *pb.MemTagEvent) error {
	for i := len(q.events) - 1; i >= 0; i-- {
		if ev := &q.events[i]; ev.Kind == event.Mmap && ev.Addr == m.Addr && (m.Pid == 0 || m.Pid == ev.process.PID) {
			ev.Text = bytes.TrimPrefix(m.Tag, []byte("Anonymous:"))
			break
		}
	}
	return nil
}

func (q *eventQueue) drain() {
	for i := range q.events {
		q.events[i].apply()
	}
	q.events = nil
}

// layout gives the numbers of the fields in which the four event messages differ.
type layout struct {
	kind                             event.Kind
	tag, size, frames, thread, stack protowire.Number
}

var layouts = [...]layout{
	dataAlloc:  {kind: event.Malloc, size: 4, frames: 5, thread: 6, stack: 7},
	dataFree:   {kind: event.Free, frames: 4, thread: 5, stack: 6},
	dataMmap:   {kind: event.Mmap, tag: 4, size: 5, frames: 6, thread: 7, stack: 8},
	dataMunmap: {kind: event.Munmap, size: 4, frames: 5, thread: 6, stack: 7},
}

const (
	eventPID          = 1
	eventTID          = 2
	eventAddr         = 3
	eventPartial      = 1000 // an mmap's remainder, a munmap's released_addr
	eventTraced       = 1001
	eventReleasedSize = 1002
)

func (f *stockFile) addEvent(d datum) error {
	if s := f.stream; !s.started {
		s.start, s.started = d.time, true
	}
	shape := &layouts[d.kind]
	ev := stockEvent{Event: event.Event{Kind: shape.kind, Time: d.time}, elapsed: time.Duration(max(0, d.time-f.stream.start))}
	if f.end = max(f.end, ev.elapsed); ev.elapsed < f.From || f.To > 0 && ev.elapsed > f.To {
		return nil
	}
	var pid, nameID, stack, partial, releasedSize uint64
	var traced, hasFrames bool
	message := fields{rest: d.body}
	for message.next() {
		switch value := message.value; message.number {
		case eventPID:
			pid = value
		case eventTID:
			ev.TID = uint32(value)
		case eventAddr:
			ev.Addr = value
		case shape.size:
			ev.Size = value
		case shape.tag:
			ev.Text = bytes.Clone(message.bytes)
		case shape.frames:
			hasFrames = true
		case shape.thread:
			nameID = value
		case shape.stack:
			stack = value
		case eventPartial:
			partial = value
		case eventTraced:
			traced = value != 0
		case eventReleasedSize:
			releasedSize = value
		}
	}
	process, resolver, err := f.process(int32(pid))
	if err = cmp.Or(message.err, err); err != nil || process.totals != nil || ev.Kind == event.Mmap && partial != 0 {
		return err
	}
	if process.replay == nil {
		if f.replayed++; f.replayed > maxReplayed {
			return fmt.Errorf("more than %d processes have events", maxReplayed)
		}
		f.startReplay(process)
	}
	if named := [2]uint32{ev.TID, uint32(nameID)}; named != process.named && nameID != 0 {
		process.named, process.nameIDs[ev.TID] = named, uint32(nameID)
	}
	if releasedSize != 0 {
		ev.Addr, ev.Size = partial, releasedSize
	}
	if ev.Kind == event.Malloc || ev.Kind == event.Mmap {
		if ev.node = resolver.stack(uint32(stack)); hasFrames {
			if ev.node, err = resolver.inlineStack(d.body, shape.frames); err != nil {
				return err
			}
		}
	}
	ev.process = process
	f.classify(&ev, traced)
	f.stream.delayed.push(&ev)
	return nil
}

func (s *stackResolver) inlineStack(message []byte, number protowire.Number) (uint32, error) {
	s.scratch = s.scratch[:0]
	for f := (fields{rest: message}); f.next(); {
		if f.number != number {
			continue
		}
		frame, err := s.frameByFields(f.bytes)
		if err != nil {
			return 0, err
		}
		if s.scratch = append(s.scratch, frame); len(s.scratch) > maxDepth {
			return 0, errTooDeep
		}
	}
	return s.profile.Stack(s.scratch), nil
}

// classify tells apart the three kinds of memory that are all written as mappings.
func (f *stockFile) classify(ev *stockEvent, traced bool) {
	switch ev.Kind {
	case event.Mmap:
		file, isFile := bytes.CutPrefix(ev.Text, []byte("FilePage:"))
		name, isNamed := bytes.CutPrefix(ev.Text, []byte("Anonymous:"))
		switch {
		case traced || f.whole == nil && f.config.GetMemtraceEnable() && len(ev.Text) > 0 && !isFile && !isNamed:
			ev.Kind, ev.process.traced[ev.Addr] = event.TracedAlloc, struct{}{}
		case isFile:
			ev.Kind, ev.Text = event.MmapFile, file
		default:
			ev.Text = name
		}
	case event.Munmap:
		if _, live := ev.process.traced[ev.Addr]; traced || live && f.whole == nil {
			ev.Kind = event.TracedFree
			delete(ev.process.traced, ev.Addr)
		}
	}
}

func (f *stockFile) startReplay(process *stockProcess) {
	options := stats.Options{SampleInterval: uint64(f.config.GetSampleInterval()), SampledMappings: true, LateFrees: f.whole == nil}
	r := &replay{names: f.stream, traced: map[uint64]struct{}{}, nameIDs: map[uint32]uint32{}, ends: map[uint32]unwind.End{}, now: f.From}
	if f.whole != nil {
		for _, whole := range f.whole.profile.Processes {
			if whole.PID == process.PID {
				r.whole, options.SampledMappings = whole, whole.Client != "native"
				process.Name, process.Command, process.Health = whole.Name, whole.Command, whole.Health
				process.Arch, process.Client, process.Attached = whole.Arch, whole.Client, whole.Attached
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
	p.now, p.clock = max(p.now, ev.elapsed), ev.Time
	// The profile has the tree already, so to the heap a whole stack is one frame.
	p.path = p.heap.Stacks.Extend(append(p.path[:0], 0), []uint32{ev.node})
	p.heap.Apply(&ev.Event, p.path[1])
}

func countersRow(c stats.Counters) row {
	return row{
		int64(c.Allocations), int64(c.AllocatedBytes), int64(c.LiveAllocations), int64(c.LiveBytes), int64(c.Temporaries), int64(c.PeakBytes),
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
		if site.Stack >= stats.Roots {
			key.Node, _ = p.heap.Stacks.Node(site.Stack)
		}
		key.End = p.ends[key.Node]
		p.open(key)
	}
	for id := range p.heap.ChangedSites() {
		p.setSite(uint32(id-1), countersRow(p.heap.Counters(id)))
	}
	p.commit(p.residentBytes())
	p.heap.EndInterval(p.clock)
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
		p.Health.UnknownFrees, p.Health.ReplacedBlocks, p.Health.LapsedFrees = h.UnknownFrees, h.ReplacedBlocks, h.LapsedFrees
	}
}
