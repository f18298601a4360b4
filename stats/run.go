package stats

import "nativehook/internal/event"

// BrokenStack is the root given to a delta whose base is unknown, since it was lost.
// It is simpleperf's code for an invalid parameter.
const BrokenStack StackID = 13

// ApplyDelta returns the stack that keeps so many outer frames of the thread's previous
// one and adds these, outermost first. With none kept, it starts from the root.
func (h *Heap) ApplyDelta(t *Thread, root StackID, kept int, frames []uint32) StackID {
	if kept == event.Remembered {
		return t.remembered(frames[0])
	} else if kept == 0 {
		t.path = append(t.path[:0], root)
	} else if kept >= len(t.path) {
		t.path = t.path[:0]
		return BrokenStack
	}
	t.path = h.Stacks.Extend(t.path[:kept+1], frames)
	return t.path[len(t.path)-1]
}

// maxRemembered is far more stacks than a client's thread remembers.
const maxRemembered = 1024

func (t *Thread) remembered(number uint32) StackID {
	if uint(number) < uint(len(t.known)) {
		return t.known[number]
	}
	return BrokenStack
}

// remember numbers the thread's previous delta.
func (t *Thread) remember(number uint64) {
	if number >= maxRemembered {
		return
	}
	for len(t.known) <= int(number) {
		t.known = append(t.known, BrokenStack)
	}
	if t.known[number] = BrokenStack; len(t.path) > 0 {
		t.known[number] = t.path[len(t.path)-1]
	}
}

// cachedSlots is about how many of the table's slots stay in the processor's cache.
const cachedSlots = 1 << 14

// ApplyRun counts a run, as Apply would its events.
func (h *Heap) ApplyRun(run *event.Run) {
	ops, t := run.Ops, h.Thread(run.Ops[0].TID)
	fetched := len(ops)
	if len(h.heap.slots) > cachedSlots {
		fetched = 0
	}
	for i := range ops {
		for ; fetched < i+lookAhead && fetched+4 <= len(ops); fetched += 4 {
			h.heap.fetch((*[4]event.Op)(ops[fetched:]))
		}
		op := &ops[i]
		if op.TID != t.TID {
			t = h.Thread(op.TID)
		}
		var stack StackID
		if op.Kept == event.Remembered {
			stack = t.remembered(uint32(op.Fresh))
		} else if op.Kept != 0 {
			stack = h.ApplyDelta(t, 0, int(op.Kept), run.Frames[op.At:][:op.Fresh])
		}
		if h.Observe != nil {
			h.change.Time, h.change.Thread, h.change.Stack = op.Time, t, stack
		}
		if op.Kept != 0 {
			h.allocate(&h.heap, t, op.Addr, op.Size, stack, nil)
		} else {
			h.free(&h.heap, op.Addr, op.TID)
		}
	}
}

// lookAhead is how many ops are counted in the time that a slot takes to come from memory.
const lookAhead = 16

func (t *blockTable) fetch(ops *[4]event.Op) {
	prefetch(&t.slots[t.home(ops[0].Addr)], &t.slots[t.home(ops[1].Addr)], &t.slots[t.home(ops[2].Addr)], &t.slots[t.home(ops[3].Addr)])
}
