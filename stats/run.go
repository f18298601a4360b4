package stats

import (
	"math/bits"

	"nativehook/internal/event"
)

// ApplyRun counts a run, as Apply would its events. It finds all the stacks first.
func (h *Heap) ApplyRun(run *event.Run) {
	h.fingerprintStacks(run)
	h.heap.fetch(run.Ops[:min(len(run.Ops), 3*stride)])
	h.resolveStacks(run)
	for ops := run.Ops; len(ops) > 0; {
		t, taken := h.Thread(ops[0].TID), 0
		if h.exact && t.ID <= wide {
			taken = h.applyPlain(t, ops)
		}
		if taken == 0 {
			h.fetchAhead(ops)
			taken = h.applyAny(ops[:min(len(ops), stride)])
		}
		ops = ops[taken:]
	}
}

func (h *Heap) fingerprintStacks(run *event.Run) {
	whole, t := &h.Stacks.whole, h.Thread(run.Ops[0].TID)
	fingerprints := h.fingerprints[:0]
	for i := range run.Ops {
		if op := &run.Ops[i]; op.Kept != 0 && op.Kept != event.Remembered {
			if op.TID != t.TID {
				t = h.Thread(op.TID)
			}
			fingerprints = append(fingerprints, whole.fingerprint(&t.path, int(op.Kept), run.Frames[op.At:][:op.Fresh]))
			if len(fingerprints)%4 == 0 {
				whole.fetch((*[4]uint64)(fingerprints[len(fingerprints)-4:]))
			}
		}
	}
	h.fingerprints = fingerprints
}

// resolveStacks gives each allocation its stack, and its site unless that depends on more.
func (h *Heap) resolveStacks(run *event.Run) {
	t, fingerprints := h.Thread(run.Ops[0].TID), h.fingerprints
	for i := range run.Ops {
		op := &run.Ops[i]
		if op.Kept == 0 {
			continue
		}
		if op.TID != t.TID {
			t = h.Thread(op.TID)
		}
		if op.Kept == event.Remembered {
			stack := t.remembered(uint32(op.Fresh))
			op.At, op.Site = uint32(stack), uint32(h.plainSite(stack, op))
			continue
		}
		found := h.Stacks.settle(&t.path, int(op.Kept), run.Frames[op.At:][:op.Fresh], fingerprints[0])
		if fingerprints = fingerprints[1:]; found.site == 0 {
			found.site = h.plainSite(found.stack, op)
		}
		op.At, op.Site = uint32(found.stack), uint32(found.site)
	}
}

func (h *Heap) plainSite(stack StackID, op *event.Op) SiteID {
	if site := h.Stacks.nodes[stack].site; site != 0 || op.Addr == 0 || h.options.SitesBySize {
		return site
	}
	return h.site(stack, Malloc, nil, 0)
}

func (h *Heap) applyAny(ops []event.Op) (taken int) {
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
	return len(ops)
}

// applyPlain is allocate and free for the commonest case: one thread and its own small
// blocks, at sites that exist. The thread's counters then move just as the ledger's do, and
// are brought up to date once. It returns how many ops it could take.
func (h *Heap) applyPlain(t *Thread, ops []event.Op) (taken int) {
	book, tellsEach := &h.heap, h.Observe != nil && h.ObserveOps == nil
	before := book.Counters
	h.change.Thread = t
	for ; taken < len(ops); taken++ {
		if taken%stride == 0 {
			h.fetchAhead(ops[taken:])
		}
		op := &ops[taken]
		i := book.find(op.Addr)
		s, fate, stack := &book.slots[i], Allocated, StackID(0)
		var b slot
		if op.Kept != 0 {
			stack = StackID(op.At)
			b = slot{op.Addr, SiteID(op.Site), uint16(op.Size), uint16(t.ID)}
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
		if tellsEach {
			h.change.Time, h.change.Stack = op.Time, stack
			h.tell(Block{Malloc, b.site, b.addr, uint64(b.size)}, fate)
		}
	}
	if taken > 0 {
		if t.follow(before, book.Counters); h.ObserveOps != nil {
			h.ObserveOps(t, ops[:taken])
		}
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
