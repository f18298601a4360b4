package stats

import (
	"math/bits"

	"nativehook/internal/event"
)

const (
	// cachedSlots is about how many of the table's slots stay in the processor's cache.
	cachedSlots = 1 << 14
	// stride is how many ops are counted in the time that the next ones' slots come from memory.
	stride = 16
)

// ApplyRun counts a run, as Apply would its events.
func (h *Heap) ApplyRun(run *event.Run) {
	ops, t := run.Ops, h.Thread(run.Ops[0].TID)
	for i := range ops {
		if op := &ops[i]; op.Kept != 0 {
			if op.TID != t.TID {
				t = h.Thread(op.TID)
			}
			if op.Kept == event.Remembered {
				op.At = uint32(t.remembered(uint32(op.Fresh)))
			} else {
				op.At = uint32(h.ApplyDelta(t, 0, int(op.Kept), run.Frames[op.At:][:op.Fresh]))
			}
		}
	}
	for len(ops) > 0 {
		part := ops
		if len(h.heap.slots) > cachedSlots {
			part = ops[:min(stride, len(ops))]
			h.heap.fetch(ops[len(part):min(2*stride, len(ops))])
		}
		ops = ops[len(part):]
		if h.exact {
			part = part[h.applyPlain(part):]
		}
		for i := range part {
			op := &part[i]
			if op.TID != t.TID {
				t = h.Thread(op.TID)
			}
			if op.Kept != 0 {
				h.change.Time, h.change.Thread, h.change.Stack = op.Time, t, StackID(op.At)
				h.allocate(&h.heap, t, op.Addr, op.Size, StackID(op.At), nil)
			} else {
				h.change.Time, h.change.Thread, h.change.Stack = op.Time, t, 0
				h.free(&h.heap, op.Addr, op.TID)
			}
		}
	}
}

func (t *blockTable) fetch(ops []event.Op) {
	for ; len(ops) >= 4; ops = ops[4:] {
		prefetch(&t.slots[t.home(ops[0].Addr)], &t.slots[t.home(ops[1].Addr)], &t.slots[t.home(ops[2].Addr)], &t.slots[t.home(ops[3].Addr)])
	}
}

// applyPlain is allocate and free for the commonest case: one thread and its own small
// blocks, at sites that exist. The thread's counters then move just as the ledger's do, and
// are brought up to date once. It returns how many ops it could take.
func (h *Heap) applyPlain(ops []event.Op) (taken int) {
	book, t := &h.heap, h.Thread(ops[0].TID)
	if t.ID > wide {
		return 0
	}
	before := book.Counters
	h.change.Thread = t
	for ; taken < len(ops); taken++ {
		op := &ops[taken]
		i := book.find(op.Addr)
		s, fate, stack := &book.slots[i], Allocated, StackID(0)
		var b slot
		if op.Kept != 0 {
			stack = StackID(op.At)
			b = slot{op.Addr, h.Stacks.nodes[stack].site, uint16(op.Size), uint16(t.ID)}
			if op.TID != t.TID || s.addr != 0 || b.addr == 0 || b.site == 0 || op.Size >= wide || book.room == 1 {
				break
			}
			*s, t.lastBlock = b, b.addr
			book.room--
			h.histogram[bits.Len16(b.size)]++
			h.sites.touch(b.site, book.PeakBytes).add(charge{1, op.Size})
			book.add(charge{1, op.Size})
		} else {
			if b, fate = *s, Released; op.TID != t.TID || b.addr == 0 || b.size == wide || uint32(b.thread) != t.ID {
				break
			}
			if book.slots[(i+1)&(len(book.slots)-1)].addr == 0 {
				*s = slot{}
				book.room++
			} else {
				book.remove(i)
			}
			var temporaries uint64
			if t.lastBlock == b.addr {
				temporaries = 1
			}
			h.sites.touch(b.site, book.PeakBytes).subtract(charge{1, uint64(b.size)}, temporaries)
			book.subtract(charge{1, uint64(b.size)}, temporaries)
		}
		if h.Observe != nil {
			h.change.Time, h.change.Stack = op.Time, stack
			h.tell(Block{Malloc, b.site, b.addr, uint64(b.size)}, fate)
		}
	}
	if taken > 0 {
		t.follow(before, book.Counters)
	}
	return taken
}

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
