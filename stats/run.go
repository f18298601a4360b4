package stats

import (
	"math"

	"nativehook/internal/event"
	"nativehook/internal/stacks"
)

// ExpectRun asks for the memory that the start of a run will need, which arrives while its stacks are found.
func (h *Heap) ExpectRun(run *event.Run) { h.heap.fetch(run.Ops[:min(len(run.Ops), 3*stride)]) }

// ApplyRun counts a run whose ops have their stacks and sites, as Apply would its events.
func (h *Heap) ApplyRun(run *event.Run) {
	h.unfetched = run.Ops
	for ops := run.Ops; len(ops) > 0; {
		t, taken := h.Thread(ops[0].TID), 0
		if h.exact && t.ID <= wide && (h.Observe == nil || h.ObserveOps != nil) {
			taken = h.applyPlain(t, ops)
		}
		if taken == 0 {
			h.fetchAhead(len(ops))
			taken = min(len(ops), stride)
			h.applyAny(ops[:taken])
		}
		ops = ops[taken:]
	}
}

func (h *Heap) applyAny(ops []event.Op) {
	for i := range ops {
		op := &ops[i]
		h.change.Time = op.Time
		h.change.Thread = h.Thread(op.TID)
		h.change.Stack = 0
		if op.Kept == 0 {
			h.free(&h.heap, op.Addr, op.TID)
			continue
		}
		h.change.Stack = stacks.ID(op.Stack)
		h.allocate(&h.heap, h.change.Thread, op.Addr, op.Size, stacks.ID(op.Stack), nil)
	}
}

// applyPlain is allocate and free for the commonest case: one thread and its own small
// blocks, at sites that exist. The thread's counters then move just as the ledger's do, and
// are brought up to date once. It returns how many ops it could take.
func (h *Heap) applyPlain(t *Thread, ops []event.Op) (taken int) {
	before := h.heap.Counters
	for more := true; more && taken < len(ops); {
		h.fetchAhead(len(ops) - taken)
		part := ops[taken:min(len(ops), taken+stride)]
		done := h.applyStride(t, part)
		taken, more = taken+done, done == len(part)
	}
	if taken > 0 {
		t.follow(before, h.heap.Counters)
		if h.ObserveOps != nil {
			h.ObserveOps(t, ops[:taken])
		}
	}
	return taken
}

func (h *Heap) applyStride(t *Thread, ops []event.Op) (taken int) {
	book := &h.heap
	if book.room <= len(ops) {
		return 0
	}
	for taken := range ops {
		op := &ops[taken]
		addr := op.Addr
		if op.TID != t.TID || addr == 0 {
			return taken
		}
		i := book.home(addr)
		s := &book.slots[i]
		if op.Kept != 0 {
			for ; s.addr != 0; s = &book.slots[i] {
				i = book.after(i)
				if s.addr == addr {
					return taken
				}
			}
			site, size := SiteID(op.Site), op.Size
			if site == 0 || size >= wide {
				return taken
			}
			*s = slot{addr, site, uint16(size), uint16(t.ID)}
			t.lastBlock = addr
			book.room--
			h.sites.touch(site, book.PeakBytes).add(charge{1, size})
			book.add(charge{1, size})
			h.histogram[bitLength(uint16(size))]++
			continue
		}
		for ; s.addr != addr; s = &book.slots[i] {
			i = book.after(i)
			if s.addr == 0 {
				return taken
			}
		}
		if s.size == wide || uint32(s.thread) != t.ID {
			return taken
		}
		var temporaries uint64
		if t.lastBlock == addr {
			temporaries = 1
		}
		w := charge{1, uint64(s.size)}
		h.sites.touch(s.site, book.PeakBytes).subtract(w, temporaries)
		book.subtract(w, temporaries)
		if book.slots[book.after(i)].addr != 0 {
			book.remove(i)
		} else {
			*s, book.room = slot{}, book.room+1
		}
	}
	return len(ops)
}

// bitLength is bits.Len16 from a float's exponent; the instruction for it is slow on AMD processors.
func bitLength(v uint16) uint32 { return (math.Float32bits(float32(2*int32(v)+1))>>23 - 127) & 31 }

// follow moves a thread's counters as the ledger's moved through its events alone.
func (t *Thread) follow(before, after Counters) {
	t.savePeak(before.PeakBytes)
	if after.PeakBytes != before.PeakBytes {
		t.PeakBytes = t.LiveBytes + after.PeakBytes - before.LiveBytes
		t.peakSeen = after.PeakBytes
	}
	t.Allocations += after.Allocations - before.Allocations
	t.AllocatedBytes += after.AllocatedBytes - before.AllocatedBytes
	t.LiveAllocations += after.LiveAllocations - before.LiveAllocations
	t.LiveBytes += after.LiveBytes - before.LiveBytes
	t.Temporaries += after.Temporaries - before.Temporaries
	t.changed = true
}
