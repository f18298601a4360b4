package stats

import "nativehook/internal/event"

// BrokenStack is the root given to a delta whose base is unknown, since it was lost.
// It is simpleperf's code for an invalid parameter.
const BrokenStack StackID = 13

// ApplyDelta returns the stack that keeps so many outer frames of the thread's previous
// one and adds these, outermost first. With none kept, it starts from the root.
func (h *Heap) ApplyDelta(t *Thread, root StackID, kept int, frames []uint32) StackID {
	if kept == 0 {
		t.path = append(t.path[:0], root)
	} else if kept >= len(t.path) {
		t.path = t.path[:0]
		return BrokenStack
	}
	t.path = h.Stacks.Extend(t.path[:kept+1], frames)
	return t.path[len(t.path)-1]
}

// ApplyRun counts a run, as Apply would its events. It goes over it several times, in
// loops short enough for the processor to wait for many cache lines at once.
func (h *Heap) ApplyRun(run *event.Run) {
	ops, t := run.Ops, h.Thread(run.Ops[0].TID)
	h.warmed = h.heap.warm(ops)
	for i := range ops {
		if op := &ops[i]; op.Kept != 0 {
			if op.TID != t.TID {
				t = h.Thread(op.TID)
			}
			op.Stack = uint32(h.ApplyDelta(t, 0, int(op.Kept), run.Frames[op.At:][:op.Fresh]))
		}
	}
	for i := range ops {
		op := &ops[i]
		if op.TID != t.TID {
			t = h.Thread(op.TID)
		}
		if h.Observe != nil {
			h.change.Time, h.change.Thread, h.change.Stack = op.Time, t, StackID(op.Stack)
		}
		if op.Kept != 0 {
			h.allocate(&h.heap, t, op.Addr, op.Size, StackID(op.Stack), nil)
		} else {
			h.free(&h.heap, op.Addr, op.TID)
		}
	}
}

// warm loads the slots that the ops will need. The result only keeps the loads from being optimized away.
func (t *blockTable) warm(ops []event.Op) (sum uint64) {
	for i := range ops {
		sum += t.slots[t.home(ops[i].Addr)].addr
	}
	return sum
}
