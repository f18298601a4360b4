package stats

import "nativehook/internal/event"

// BrokenStack is the root given to a delta whose base is unknown, since it was lost.
// It is simpleperf's code for an invalid parameter.
const BrokenStack StackID = 13

// ApplyDelta returns the stack that keeps so many outer frames of the thread's previous
// one and adds these, outermost first. With none kept, it starts from the root.
func (h *Heap) ApplyDelta(t *Thread, root StackID, kept int, frames []uint32) StackID {
	switch kept {
	case event.Remembered:
		return t.remembered(frames[0]).stack
	case 0:
		h.Stacks.restart(&t.path, root)
	}
	return h.Stacks.move(&t.path, kept, frames)
}

// maxRemembered is far more stacks than a client's thread remembers.
const maxRemembered = 1024

type rememberedStack struct {
	stack StackID
	site  SiteID // a copy of its node's, which spares a cache miss
}

func (t *Thread) remembered(number uint32) rememberedStack {
	if uint(number) < uint(len(t.known)) {
		return t.known[number]
	}
	return rememberedStack{stack: BrokenStack}
}

// remember numbers the thread's previous delta.
func (h *Heap) remember(t *Thread, number uint64) {
	if number >= maxRemembered {
		return
	}
	for len(t.known) <= int(number) {
		t.known = append(t.known, rememberedStack{stack: BrokenStack})
	}
	t.known[number] = (rememberedStack{stack: BrokenStack})
	if len(t.path.sums) > 0 {
		t.known[number] = rememberedStack{t.path.stack, h.Stacks.nodes[t.path.stack].site}
	}
}
