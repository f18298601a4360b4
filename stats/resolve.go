package stats

import (
	"slices"

	"nativehook/internal/event"
)

// A walked op is an allocation whose stack has yet to be looked up.
type walked struct {
	fingerprint uint64 // 0 for a stack that is broken
	op, frames  uint32 // indexes into the run
}

// resolveStacks gives each allocation its stack, and its site unless that depends on more.
// Each pass asks for the memory that a later one will read.
func (h *Heap) resolveStacks(run *event.Run) {
	rest := h.fingerprintStacks(run)
	h.recallStacks(run)
	for len(rest) > 0 {
		rest = rest[h.lookUpStacks(h.Thread(run.Ops[rest[0].op].TID), run, rest):]
	}
}

func (h *Heap) recallStacks(run *event.Run) {
	t := h.Thread(run.Ops[0].TID)
	for _, i := range run.Remembered {
		op := &run.Ops[i]
		if op.TID != t.TID {
			t = h.Thread(op.TID)
		}
		found := t.remembered(uint32(op.Fresh))
		op.Stack, op.Site = uint32(found.stack), uint32(found.site)
		if found.site == 0 {
			op.Site = uint32(h.plainSite(found.stack, op))
		}
	}
}

func (h *Heap) fingerprintStacks(run *event.Run) []walked {
	whole := &h.Stacks.whole
	all := h.walked[:len(run.Walked)]
	t := h.Thread(run.Ops[0].TID)
	for i, index := range run.Walked {
		op := &run.Ops[index]
		if op.TID != t.TID {
			t = h.Thread(op.TID)
		}
		all[i] = walked{whole.fingerprint(&t.path, int(op.Kept), run.Frames[op.FramesAt:][:op.Fresh]), uint32(index), op.FramesAt}
		if i%4 == 3 {
			whole.fetch((*[4]walked)(all[i-3:]))
		}
	}
	return all
}

// lookUpStacks takes the first ops that are one thread's, and returns how many they are.
func (h *Heap) lookUpStacks(t *Thread, run *event.Run, rest []walked) (taken int) {
	p, followed := &t.path, 0
	for ; taken < len(rest) && run.Ops[rest[taken].op].TID == t.TID; taken++ {
		u := rest[taken]
		op := &run.Ops[u.op]
		if u.fingerprint == 0 {
			op.Stack = uint32(BrokenStack)
			op.Site = uint32(h.plainSite(BrokenStack, op))
			p.stack = BrokenStack
			continue
		}
		found := h.Stacks.whole.find(u.fingerprint)
		if found.site == 0 {
			if found.fingerprint == 0 {
				p.catchUp(run, rest[followed:taken+1])
				found, followed = h.Stacks.learn(p, u.fingerprint), taken+1
			}
			found.site = h.plainSite(found.stack, op)
		}
		op.Stack = uint32(found.stack)
		op.Site = uint32(found.site)
		p.stack = found.stack
	}
	p.catchUp(run, rest[followed:taken])
	return taken
}

// catchUp gives the path the frames that it has after these moves. Going backwards, it
// copies none that a later move replaced.
func (p *path) catchUp(run *event.Run, moves []walked) {
	const none = 1 << 20
	wanted := none // the frames from this depth on are in place
	for i := len(moves) - 1; i >= 0; i-- {
		op := &run.Ops[moves[i].op]
		kept := int(op.Kept)
		if kept >= wanted || moves[i].fingerprint == 0 {
			continue
		}
		if wanted == none {
			wanted = kept + int(op.Fresh)
			p.frames = slices.Grow(p.frames, max(0, wanted-len(p.frames)))[:wanted]
		}
		copy(p.frames[kept:wanted], run.Frames[moves[i].frames:])
		wanted = kept
	}
	p.nodes = p.nodes[:min(len(p.nodes), wanted+1)]
}

func (h *Heap) plainSite(stack StackID, op *event.Op) SiteID {
	if op.Addr == 0 || h.options.SitesBySize {
		return 0
	}
	return h.site(stack, Malloc, nil, 0)
}
