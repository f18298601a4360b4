package stats

import (
	"slices"

	"nativehook/internal/event"
)

// A run's stacks are found in three passes. The first, which has to look at every op, does
// not branch on their kinds, since those come in no order. The second asks for the memory
// that the third will read.

// An unresolved op is an allocation whose site is not found at a glance.
type unresolved struct {
	fingerprint uint64 // 0 for a stack that is remembered or broken
	op, frames  uint32 // indexes into the run
}

// resolveStacks gives each allocation its stack, and its site unless that depends on more.
func (h *Heap) resolveStacks(run *event.Run) {
	rest := h.glanceAtStacks(run.Ops)
	h.fingerprintStacks(run, rest)
	for len(rest) > 0 {
		rest = rest[h.lookUpStacks(h.Thread(run.Ops[rest[0].op].TID), run, rest):]
	}
}

func oneIf(condition bool) uint32 {
	if condition {
		return 1
	}
	return 0
}

// glanceAtStacks resolves the remembered stacks, and lists the other allocations.
func (h *Heap) glanceAtStacks(ops []event.Op) []unresolved {
	h.unresolved = slices.Grow(h.unresolved[:0], len(ops))
	rest, count := h.unresolved[:len(ops)], uint32(0)
	for i := 0; i < len(ops); {
		t := h.Thread(ops[i].TID)
		for tid := t.TID; i < len(ops) && ops[i].TID == tid; i++ {
			op := &ops[i]
			isRemembered := -oneIf(op.Kept == event.Remembered)
			found := t.remembered(uint32(op.Fresh) & isRemembered)
			rest[count].op = uint32(i)
			op.At, op.Site = op.At&^isRemembered|uint32(found.stack)&isRemembered, uint32(found.site)&isRemembered
			count += oneIf(op.Kept != 0) & oneIf(op.Site == 0)
		}
	}
	return rest[:count]
}

func (h *Heap) fingerprintStacks(run *event.Run, rest []unresolved) {
	whole := &h.Stacks.whole
	for i := range rest {
		u := &rest[i]
		op := &run.Ops[u.op]
		if u.fingerprint, u.frames = 0, op.At; op.Kept != event.Remembered {
			u.fingerprint = whole.fingerprint(&h.Thread(op.TID).path, int(op.Kept), run.Frames[op.At:][:op.Fresh])
		}
		if i%4 == 3 {
			whole.fetch((*[4]unresolved)(rest[i-3:]))
		}
	}
}

// lookUpStacks takes the first ops that are one thread's, and returns how many they are.
func (h *Heap) lookUpStacks(t *Thread, run *event.Run, rest []unresolved) (taken int) {
	p, followed := &t.path, 0
	for ; taken < len(rest) && run.Ops[rest[taken].op].TID == t.TID; taken++ {
		u := rest[taken]
		op := &run.Ops[u.op]
		if u.fingerprint == 0 {
			if op.Kept != event.Remembered {
				op.At, p.stack = uint32(BrokenStack), BrokenStack
			}
			op.Site = uint32(h.plainSite(StackID(op.At), op))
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
		op.At, op.Site, p.stack = uint32(found.stack), uint32(found.site), found.stack
	}
	p.catchUp(run, rest[followed:taken])
	return taken
}

// catchUp gives the path the frames that it has after these moves. Going backwards, it
// copies none that a later move replaced.
func (p *path) catchUp(run *event.Run, moves []unresolved) {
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
