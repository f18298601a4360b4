// Package stats turns a stream of heap events into totals for each stack.
//
// Events must arrive in ring order. A Heap belongs to one goroutine and takes no
// locks. Its memory grows with live blocks, sites and running threads, and
// never with the number of events.
package stats

import (
	"cmp"
	"iter"
	"math"
	"math/bits"

	"nativehook/internal/event"
	"nativehook/internal/stacks"
	"nativehook/internal/tables"
)

// Options say how the client reports, and how to count.
type Options struct {
	SampleInterval  uint64 // mean bytes between samples; 0 and 1 are off
	SampledMappings bool   // anonymous mappings are sampled too
	SizeClasses     bool   // heap sizes are rounded up with SizeClass
	SitesBySize     bool   // one stack has a site for each size
	LateFrees       bool   // a free can arrive after its address was reused
	PageSize        uint64 // 0 is 4096
}

// Heap is the memory of one address space.
type Heap struct {
	Health Health
	// Observe, if set, is told of each change. Unlike the events, these never
	// release what is not live, nor allocate what is.
	Observe func(*Change)
	// ObserveOps, if set, is told in Observe's place of most of a run's changes, many at a
	// time: heap blocks that a thread allocated or freed.
	ObserveOps func(*Thread, []event.Op)

	options        Options
	sampled, exact bool
	heap, traced   pool
	mapped         ledger
	mappings       mappingTable
	sites          siteTable
	threads        threadTable
	pending        []pendingRelease // oldest first
	debts          debts
	marks          marks
	nested         map[uint64]int // see pools.go
	histogram      [65]uint64
	change         Change
	unfetched      []event.Op      // see fetchAhead
	tallied        iter.Seq[Block] // the heap blocks while a Tally's client has them, or nil
}

// A pool is one kind of block, with its totals.
type pool struct {
	ledger
	blockTable
	kind Type
}

// A Block is a heap block, a traced one, or a contiguous piece of a mapping.
type Block struct {
	Type       Type
	Site       SiteID
	Addr, Size uint64
}

// Fate is what a Change does to its block.
type Fate uint8

// A partial munmap releases the whole mapping, and each part that is left then comes back as a Remainder.
const (
	Allocated Fate = iota
	Released
	Remainder
)

// A Change is an allocation or a release as it was counted.
type Change struct {
	Block
	Fate               Fate
	GoneAddr, GoneSize uint64 // of a partial munmap: the part that is really released

	// The event that caused it.
	Time   int64
	Thread *Thread
	Stack  stacks.ID
}

// NewHeap returns an empty Heap, which must be closed.
func NewHeap(options Options) *Heap {
	options.PageSize = cmp.Or(options.PageSize, 4096)
	h := &Heap{
		options: options,
		sampled: options.SampleInterval > 1,
		exact:   options.SampleInterval <= 1 && !options.SizeClasses,
		sites: siteTable{
			states: tables.New[siteState](64)[:1], raw: make([]Counters, 1), changed: make([]uint64, 1),
			identities: tables.New[siteIdentity](512)[:1], plain: tables.New[SiteID](1024),
			byKey: map[siteKey]SiteID{}, labels: newInterned[label](), tags: newInterned[string](),
		},
		threads: threadTable{byTID: map[uint32]*Thread{}, sums: map[string]*Thread{}},
		traced:  pool{kind: Traced},
		nested:  map[uint64]int{},
		debts:   debts{blocks: map[uint64]debt{}, births: map[uint64]int64{}},
	}
	h.heap.resize(minSlots)
	h.traced.resize(minSlots)
	return h
}

// Close gives back the tables.
func (h *Heap) Close() {
	tables.Discard(&h.heap.slots)
	tables.Discard(&h.traced.slots)
	tables.Discard(&h.sites.plain)
	tables.Discard(&h.sites.states)
	tables.Discard(&h.sites.identities)
}

// Apply counts an event; stack matters only for an allocation. Events that are
// not about memory or threads, and those at address 0, are ignored.
func (h *Heap) Apply(ev *event.Event, stack stacks.ID) {
	switch ev.Kind {
	case event.Maps, event.ModuleMap, event.ScriptStack, event.AllocatorStats: // these may name no thread
		return
	case event.ThreadStart:
		h.endEarlierThread(ev.TID)
	}
	t := h.Thread(ev.TID)
	h.change.Time = ev.Time
	h.change.Thread = t
	h.change.Stack = stack
	if h.options.LateFrees {
		h.debts.follow(ev, t)
	}
	switch ev.Kind {
	case event.Malloc:
		if ev.Completes {
			h.completeRelease(t)
		}
		h.allocate(&h.heap, t, ev.Addr, ev.Size, stack, nil)
	case event.Free:
		if !h.options.LateFrees || !h.isLate(ev) {
			h.free(&h.heap, ev.Addr, ev.TID)
		}
	case event.InnerFree:
		if h.heap.slots[h.heap.find(ev.Addr)].addr != 0 {
			h.free(&h.heap, ev.Addr, ev.TID)
		}
	case event.TracedAlloc:
		h.allocate(&h.traced, t, h.placeInPools(ev), ev.Size, stack, ev.Text)
	case event.TracedFree:
		h.freeInPools(ev)
	case event.TracedMove:
		h.moveTraced(ev, t)
	case event.TracedFreeRange:
		h.freeTracedIn(ev.Addr, ev.Size)
	case event.Mmap:
		h.mmap(Mmap, ev, stack)
	case event.MmapFile:
		h.mmap(FileMap, ev, stack)
	case event.Munmap:
		h.munmap(ev)
	case event.ReleaseBegin:
		h.beginRelease(t, ev)
	case event.ReleaseDone:
		h.completeRelease(t)
	case event.ReleaseFailed:
		h.takeRelease(t)
	case event.ThreadName:
		if t.Name != string(ev.Text) {
			t.Name, t.changed = string(ev.Text), true
		}
	}
}

func (h *Heap) allocate(book *pool, t *Thread, addr, size uint64, stack stacks.ID, tag []byte) {
	if addr == 0 {
		return
	}
	i := h.vacate(book, addr)
	site := h.site(stack, book.kind, tag, size)
	book.put(i, addr, block{size, site, t.ID})

	w := charge{1, size}
	if !h.exact {
		w = h.charge(book.kind, size)
		if h.sampled {
			h.sites.raw[site].add(charge{1, h.counted(book.kind, size)})
		}
	}
	peak := book.PeakBytes
	h.sites.touch(site, peak).add(w)
	book.add(w)
	if book.kind == Malloc {
		t.savePeak(peak)
		t.add(w)
		t.changed, t.lastBlock = true, addr
		h.histogram[bits.Len64(size)] += w.count
	} else {
		t.lastTraced = addr
	}
	if h.Observe != nil {
		h.tell(Block{book.kind, site, addr, size}, Allocated)
	}
}

// free releases the block at addr. A tid of 0 is a thread that the wire does not name.
func (h *Heap) free(book *pool, addr uint64, tid uint32) {
	i := book.find(addr)
	s := &book.slots[i]
	if s.addr == 0 {
		h.Health.UnknownFrees += min(addr, 1)
		return
	}
	b := block{uint64(s.size), s.site, uint32(s.thread)}
	if s.size == wide {
		b = book.wide[addr]
		delete(book.wide, addr)
	}
	book.remove(i)

	w := charge{1, b.size}
	t := h.threads.all[b.thread]
	last := t.lastBlock
	if book.kind != Malloc {
		last = t.lastTraced
	}
	var temporaries uint64
	if last == addr && (tid == t.TID || tid == 0) {
		temporaries = 1
	}
	if !h.exact {
		w = h.charge(book.kind, b.size)
		if h.sampled {
			h.sites.raw[b.site].subtract(charge{1, h.counted(book.kind, b.size)}, 0)
			temporaries = 0 // between two samples lie allocations that we never see
		}
	}
	if t.ID != b.thread {
		h.marks.releaseOfThread(&book.ledger, b.thread, w.bytes)
	}
	peak := book.PeakBytes
	h.sites.touch(b.site, peak).subtract(w, temporaries)
	book.subtract(w, temporaries)
	if book.kind == Malloc {
		t.savePeak(peak)
		t.subtract(w, temporaries)
		t.changed = true
	}
	if h.Observe != nil {
		h.tell(Block{book.kind, b.site, addr, b.size}, Released)
	}
}

// noThread frees a block without making it a temporary.
const noThread = ^uint32(0)

// vacate returns the empty slot for a new block.
func (h *Heap) vacate(book *pool, addr uint64) int {
	i := book.find(addr)
	if book.slots[i].addr == 0 {
		return i
	}
	h.replace(book, addr)
	return book.find(addr)
}

// replace releases the live block whose address an allocation has been given.
func (h *Heap) replace(book *pool, addr uint64) {
	if book.kind == Malloc {
		if h.freeIfResizing(addr) {
			return
		}
		if h.options.LateFrees {
			h.debts.owe(addr, h.change.Time)
		}
	}
	h.Health.ReplacedBlocks++
	h.free(book, addr, noThread)
}

func (h *Heap) tell(b Block, fate Fate) {
	h.change.Block, h.change.Fate = b, fate
	h.Observe(&h.change)
}

func (h *Heap) ledger(kind Type) *ledger {
	switch kind {
	case Malloc:
		return &h.heap.ledger
	case Traced:
		return &h.traced.ledger
	}
	return &h.mapped
}

func (h *Heap) ledgers() [3]*ledger { return [...]*ledger{&h.heap.ledger, &h.mapped, &h.traced.ledger} }

// Totals returns the counters of the ledger that a type belongs to, and the most
// bytes that were live in this interval.
func (h *Heap) Totals(kind Type) (totals Counters, intervalPeak uint64) {
	book := h.ledger(kind)
	return h.whole(book.Counters), max(book.intervalPeak, book.recentPeak)
}

// Histogram returns the number of heap allocations by the bit length of their
// size, without trailing zeros.
func (h *Heap) Histogram() []uint64 {
	var counts []uint64
	for length, count := range h.histogram {
		if count != 0 {
			counts = append(append(counts, make([]uint64, length-len(counts))...), h.wholeCount(count))
		}
	}
	return counts
}

// EndInterval starts a new interval, in which nothing has changed yet.
func (h *Heap) EndInterval() {
	clear(h.sites.changed)
	for _, t := range h.threads.withOwnRows() {
		t.changed = false
	}
	for _, book := range h.ledgers() {
		book.foldRecentPeak()
		book.intervalPeak = book.LiveBytes
	}
	h.lapseDebts()
}

// Live yields every live block and mapping.
func (h *Heap) Live() iter.Seq[Block] {
	return func(yield func(Block) bool) {
		if h.tallied != nil {
			for b := range h.tallied {
				if !yield(b) {
					return
				}
			}
		}
		for _, book := range []*pool{&h.heap, &h.traced} {
			for i, s := range book.slots {
				if b := book.at(i); s.addr != 0 && !yield(Block{book.kind, b.site, s.addr, b.size}) {
					return
				}
			}
		}
		h.LiveMappings()(yield)
	}
}

// LiveMappings yields the pieces of mappings alone, in ascending order.
func (h *Heap) LiveMappings() iter.Seq[Block] {
	return func(yield func(Block) bool) {
		for p := range h.mappings.within(0, math.MaxUint64) {
			if !yield(p.block()) {
				return
			}
		}
	}
}
