package stats

import (
	"math"

	"nativehook/internal/event"
)

// ApplyRun counts a run, as Apply would its events. It finds all the stacks first.
func (h *Heap) ApplyRun(run *event.Run) {
	h.heap.fetch(run.Ops[:min(len(run.Ops), 3*stride)])
	h.resolveStacks(run)
	for ops := run.Ops; len(ops) > 0; {
		t, taken := h.Thread(ops[0].TID), 0
		if h.exact && t.ID <= wide && (h.Observe == nil || h.ObserveOps != nil) {
			taken = h.applyPlain(t, ops)
		}
		if taken == 0 {
			h.fetchAhead(ops)
			taken = h.applyAny(ops[:min(len(ops), stride)])
		}
		ops = ops[taken:]
	}
}

// An unresolved op is an allocation whose site is not found at a glance.
type unresolved struct {
	op, thread  uint32
	fingerprint uint64
}

// glanceAtStacks resolves the remembered stacks, and starts to look up the rest.
func (h *Heap) glanceAtStacks(run *event.Run) []unresolved {
	whole, t, rest := &h.Stacks.whole, h.Thread(run.Ops[0].TID), h.unresolved[:0]
	for i := range run.Ops {
		op := &run.Ops[i]
		if op.Kept == 0 {
			continue
		} else if op.TID != t.TID {
			t = h.Thread(op.TID)
		}
		var fingerprint uint64
		if op.Kept == event.Remembered {
			op.At = uint32(t.remembered(uint32(op.Fresh)))
			if op.Site = uint32(h.Stacks.nodes[op.At].site); op.Site != 0 {
				continue
			}
		} else {
			fingerprint = whole.fingerprint(&t.path, int(op.Kept), run.Frames[op.At:][:op.Fresh])
		}
		if rest = append(rest, unresolved{uint32(i), t.ID, fingerprint}); len(rest)%4 == 0 {
			whole.fetch((*[4]unresolved)(rest[len(rest)-4:]))
		}
	}
	h.unresolved = rest
	return rest
}

// resolveStacks gives each allocation its stack, and its site unless that depends on more.
func (h *Heap) resolveStacks(run *event.Run) {
	for _, u := range h.glanceAtStacks(run) {
		op := &run.Ops[u.op]
		if op.Kept == event.Remembered {
			op.Site = uint32(h.plainSite(StackID(op.At), op))
			continue
		}
		found := h.Stacks.settle(&h.threads.all[u.thread].path, int(op.Kept), run.Frames[op.At:][:op.Fresh], u.fingerprint)
		if found.site == 0 {
			found.site = h.plainSite(found.stack, op)
		}
		op.At, op.Site = uint32(found.stack), uint32(found.site)
	}
}

func (h *Heap) plainSite(stack StackID, op *event.Op) SiteID {
	if op.Addr == 0 || h.options.SitesBySize {
		return 0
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
	before := h.heap.Counters
	for more := true; more && taken < len(ops); {
		h.fetchAhead(ops[taken:])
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
