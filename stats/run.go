package stats

import (
	"math"

	"nativehook/internal/event"
)

// ApplyRun counts a run, as Apply would its events. It finds all the stacks first.
func (h *Heap) ApplyRun(run *event.Run) {
	h.heap.fetch(run.Ops[:min(len(run.Ops), 3*stride)])
	h.resolveStacks(run)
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
		h.change.Time, h.change.Thread, h.change.Stack = op.Time, h.Thread(op.TID), 0
		if op.Kept == 0 {
			h.free(&h.heap, op.Addr, op.TID)
			continue
		}
		h.change.Stack = StackID(op.At)
		h.allocate(&h.heap, h.change.Thread, op.Addr, op.Size, StackID(op.At), nil)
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
		if t.follow(before, h.heap.Counters); h.ObserveOps != nil {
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
		i := book.find(op.Addr)
		s := &book.slots[i]
		if op.TID != t.TID || op.Addr == 0 {
			return taken
		}
		if op.Kept != 0 {
			if s.addr != 0 || op.Site == 0 || op.Size >= wide {
				return taken
			}
			*s, t.lastBlock = slot{op.Addr, SiteID(op.Site), uint16(op.Size), uint16(t.ID)}, op.Addr
			book.room--
			h.histogram[bitLength(uint16(op.Size))]++
			h.sites.touch(SiteID(op.Site), book.PeakBytes).add(charge{1, op.Size})
			book.add(charge{1, op.Size})
			continue
		}
		if s.addr == 0 || s.size == wide || uint32(s.thread) != t.ID {
			return taken
		}
		var temporaries uint64
		if t.lastBlock == op.Addr {
			temporaries = 1
		}
		h.sites.touch(s.site, book.PeakBytes).subtract(charge{1, uint64(s.size)}, temporaries)
		book.subtract(charge{1, uint64(s.size)}, temporaries)
		if book.slots[(i+1)&(len(book.slots)-1)].addr != 0 {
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
	if t.savePeak(before.PeakBytes); after.PeakBytes != before.PeakBytes {
		t.PeakBytes, t.peakSeen = t.LiveBytes+after.PeakBytes-before.LiveBytes, after.PeakBytes
	}
	t.Allocations += after.Allocations - before.Allocations
	t.AllocatedBytes += after.AllocatedBytes - before.AllocatedBytes
	t.LiveAllocations += after.LiveAllocations - before.LiveAllocations
	t.LiveBytes += after.LiveBytes - before.LiveBytes
	t.Temporaries += after.Temporaries - before.Temporaries
	t.changed = true
}
