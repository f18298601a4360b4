// Package stats turns a stream of heap events into totals for each stack.
//
// Events must arrive in ring order. A Heap belongs to one goroutine and takes no
// locks. Its memory grows with live blocks, distinct stacks and threads, and
// never with the number of events.
package stats

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"

	"nativehook/internal/event"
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
	Stacks Stacks
	Health Health
	// Observe, if set, is told of each change. Unlike the events, these never
	// release what is not live, nor allocate what is.
	Observe func(*Change)

	options              Options
	sampled, exact       bool
	heap, mapped, traced ledger
	blocks, tracedBlocks blockTable
	mappings             mappingTable
	sites                siteTable
	threads              threadTable
	releasing            []*Thread // those inside a realloc
	debts                debts
	histogram            [65]uint64
	change               Change
}

// A Change is an allocation or a release as it was counted.
type Change struct {
	Released   bool
	Type       Type
	Site       SiteID
	Addr, Size uint64
	// A partial munmap releases the whole mapping, with these set to the part that
	// is really gone; each part that is left then comes back as a Remainder.
	GoneAddr, GoneSize uint64
	Remainder          bool
}

// NewHeap returns an empty Heap, which must be closed.
func NewHeap(options Options) *Heap {
	options.PageSize = cmp.Or(options.PageSize, 4096)
	h := &Heap{
		Stacks:  newStacks(),
		options: options,
		sampled: options.SampleInterval > 1,
		exact:   options.SampleInterval <= 1 && !options.SizeClasses,
		sites: siteTable{
			states: make([]siteState, 1), raw: make([]Counters, 1), changed: make([]uint64, 1),
			byKey: map[siteKey]SiteID{}, labels: newInterned[label](), tags: newInterned[string](),
		},
		threads: threadTable{byTID: map[uint32]*Thread{}},
		debts:   debts{blocks: map[uint64]debt{}},
	}
	h.blocks.resize(minSlots)
	h.tracedBlocks.resize(minSlots)
	return h
}

// Close gives back the tables of live blocks. The counters can still be read.
func (h *Heap) Close() {
	unmapSlots(h.blocks.slots)
	unmapSlots(h.tracedBlocks.slots)
	h.blocks.slots, h.tracedBlocks.slots = nil, nil
}

// Apply counts an event; stack matters only for an allocation. Events that are
// not about memory or threads, and those at address 0, are ignored.
func (h *Heap) Apply(ev *event.Event, stack StackID) {
	switch ev.Kind {
	case event.Malloc:
		h.allocate(&h.blocks, &h.heap, Malloc, ev, stack)
	case event.Free:
		if len(h.debts.blocks) == 0 || !h.paysDebt(ev) {
			h.free(&h.blocks, &h.heap, Malloc, ev.Addr, ev.TID)
		}
	case event.TracedAlloc:
		h.allocate(&h.tracedBlocks, &h.traced, Traced, ev, stack)
	case event.TracedFree:
		h.free(&h.tracedBlocks, &h.traced, Traced, ev.Addr, ev.TID)
	case event.Mmap:
		h.mmap(Mmap, ev, stack)
	case event.MmapFile:
		h.mmap(FileMap, ev, stack)
	case event.Munmap:
		h.munmap(ev)
	case event.ReleaseBegin:
		t := h.Thread(ev.TID)
		h.forgetRelease(t)
		t.releasing = release{ev.Addr, ev.Size, h.mappings.made + 1}
		h.releasing = append(h.releasing, t)
	case event.ReleaseDone:
		h.completeRelease(h.Thread(ev.TID))
	case event.ReleaseFailed:
		h.forgetRelease(h.Thread(ev.TID))
	case event.ThreadStart:
		h.threads.start(ev.TID)
	case event.ThreadName:
		if t := h.Thread(ev.TID); t.Name != string(ev.Text) {
			t.Name, t.changed = string(ev.Text), true
		}
	}
}

func (h *Heap) allocate(table *blockTable, book *ledger, kind Type, ev *event.Event, stack StackID) {
	addr, size, t := ev.Addr, ev.Size, h.Thread(ev.TID)
	if ev.Completes {
		h.completeRelease(t)
	}
	if addr == 0 {
		return
	}
	i := table.find(addr)
	if table.slots[i].addr != 0 {
		h.replace(table, book, kind, ev)
		i = table.find(addr)
	}
	site := h.Stacks.nodes[stack].site
	if site == 0 || kind != Malloc {
		site = h.site(stack, kind, ev.Text, size)
	}
	table.put(i, addr, block{size, site, t.ID})

	w := charge{1, size}
	if !h.exact {
		if w = h.charge(kind, size); h.sampled {
			h.sites.raw[site].add(charge{1, h.counted(kind, size)})
		}
	}
	h.sites.touch(site, book.PeakBytes).add(w)
	if kind == Malloc {
		t.savePeak(book.PeakBytes)
		t.add(w)
		t.changed, t.lastBlock = true, addr
		h.histogram[bits.Len64(size)] += w.count
	} else {
		t.lastTraced = addr
	}
	book.add(w)
	if h.Observe != nil {
		h.tell(Change{Type: kind, Site: site, Addr: addr, Size: size})
	}
}

// free releases the block at addr. A tid of 0 is a thread that the wire does not name.
func (h *Heap) free(table *blockTable, book *ledger, kind Type, addr uint64, tid uint32) {
	i := table.find(addr)
	if table.slots[i].addr == 0 {
		h.Health.UnknownFrees += min(addr, 1)
		return
	}
	b := table.at(i)
	table.remove(i)

	w := charge{1, b.size}
	if !h.exact {
		if w = h.charge(kind, b.size); h.sampled {
			h.sites.raw[b.site].subtract(charge{1, h.counted(kind, b.size)}, 0)
		}
	}
	t := h.threads.all[b.thread]
	last := t.lastBlock
	if kind != Malloc {
		last = t.lastTraced
	}
	var temporaries uint64
	// Between two samples lie allocations that we never see, so sampling cannot tell.
	if last == addr && (tid == t.TID || tid == 0) && !h.sampled {
		temporaries = 1
	}
	h.sites.touch(b.site, book.PeakBytes).subtract(w, temporaries)
	if kind == Malloc {
		t.savePeak(book.PeakBytes)
		t.subtract(w, temporaries)
		t.changed = true
	}
	book.subtract(w, temporaries)
	if h.Observe != nil {
		h.tell(Change{Released: true, Type: kind, Site: b.site, Addr: addr, Size: b.size})
	}
}

// noThread frees a block without making it a temporary.
const noThread = ^uint32(0)

// replace releases the live block whose address an allocation has been given.
func (h *Heap) replace(table *blockTable, book *ledger, kind Type, ev *event.Event) {
	if kind == Malloc {
		for _, t := range h.releasing {
			if t.releasing.addr == ev.Addr && t.releasing.size == 0 {
				h.completeRelease(t) // its realloc has moved the block and not yet said so
				return
			}
		}
		if h.options.LateFrees {
			h.debts.owe(ev)
		}
	}
	h.Health.ReplacedBlocks++
	h.free(table, book, kind, ev.Addr, noThread)
}

func (h *Heap) completeRelease(t *Thread) {
	r := t.releasing
	h.forgetRelease(t)
	if r.size != 0 {
		h.releaseRange(r)
	} else if r.addr != 0 {
		h.free(&h.blocks, &h.heap, Malloc, r.addr, t.TID)
	}
}

func (h *Heap) forgetRelease(t *Thread) {
	if i := slices.Index(h.releasing, t); i >= 0 {
		h.releasing = slices.Delete(h.releasing, i, i+1)
	}
	t.releasing = release{}
}

func (h *Heap) tell(c Change) {
	h.change = c
	h.Observe(&h.change)
}

func (h *Heap) ledger(kind Type) *ledger {
	switch kind {
	case Malloc:
		return &h.heap
	case Traced:
		return &h.traced
	}
	return &h.mapped
}

// Totals returns the counters of the ledger that a type belongs to, and the most
// bytes that were live in this interval.
func (h *Heap) Totals(kind Type) (totals Counters, intervalPeak uint64) {
	book := h.ledger(kind)
	return h.whole(book.Counters), book.intervalPeak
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

// EndInterval starts a new interval, in which nothing has changed yet. now is on
// the clock of the events.
func (h *Heap) EndInterval(now int64) {
	clear(h.sites.changed)
	for _, t := range h.threads.all {
		t.changed = false
	}
	for _, book := range []*ledger{&h.heap, &h.mapped, &h.traced} {
		book.intervalPeak = book.LiveBytes
	}
	h.lapseDebts(now)
}

// Live yields every live block and mapping, as the Change that would allocate it.
func (h *Heap) Live() iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for kind, table := range []*blockTable{Malloc: &h.blocks, Traced: &h.tracedBlocks} {
			for i := 0; table != nil && i < len(table.slots); i++ {
				if addr := table.slots[i].addr; addr != 0 {
					if b := table.at(i); !yield(Change{Type: Type(kind), Site: b.site, Addr: addr, Size: b.size}) {
						return
					}
				}
			}
		}
		for _, p := range h.mappings.pieces {
			if !yield(Change{Type: p.of.kind, Site: p.of.site, Addr: p.start, Size: p.end - p.start}) {
				return
			}
		}
	}
}
