package stacks

import (
	"slices"

	"nativehook/internal/event"
)

// A walked op is an allocation whose stack has yet to be looked up.
type walked struct {
	fingerprint uint64 // 0 for a stack that is broken
	op, frames  uint32 // indexes into the run
}

// A Labeler returns an op's Site once that has its Stack. Unless it is 0, it is used for that stack from then on.
type Labeler func(*event.Op) uint32

// ResolveRun gives each allocation its Stack and its Site. Each pass asks for the memory that a later one will read.
func (s *Table) ResolveRun(run *event.Run, label Labeler) {
	rest := s.fingerprintStacks(run)
	s.recallStacks(run, label)
	for len(rest) > 0 {
		t := s.threads.get(run.Ops[rest[0].op].TID)
		rest = rest[s.lookUpStacks(t, run, rest, label):]
	}
}

func (s *Table) recallStacks(run *event.Run, label Labeler) {
	t := s.threads.get(run.Ops[0].TID)
	for _, i := range run.Remembered {
		op := &run.Ops[i]
		if op.TID != t.tid {
			t = s.threads.get(op.TID)
		}
		s.recall(t, uint32(op.Fresh)).giveTo(op, label)
	}
}

func (l *labeled) giveTo(op *event.Op, label Labeler) {
	op.Stack = uint32(l.stack)
	if l.label == 0 {
		l.label = label(op)
	}
	op.Site = l.label
}

func (s *Table) fingerprintStacks(run *event.Run) []walked {
	whole := &s.whole
	all := s.walked[:len(run.Walked)]
	t := s.threads.get(run.Ops[0].TID)
	for i, index := range run.Walked {
		op := &run.Ops[index]
		if op.TID != t.tid {
			t = s.threads.get(op.TID)
		}
		all[i] = walked{whole.fingerprint(&t.path, int(op.Kept), run.Frames[op.FramesAt:][:op.Fresh]), uint32(index), op.FramesAt}
		if i%4 == 3 {
			whole.fetch((*[4]walked)(all[i-3:]))
		}
	}
	return all
}

// lookUpStacks takes the first ops that are one thread's, and returns how many they are.
func (s *Table) lookUpStacks(t *thread, run *event.Run, rest []walked, label Labeler) (taken int) {
	p, followed := &t.path, 0
	for ; taken < len(rest) && run.Ops[rest[taken].op].TID == t.tid; taken++ {
		u := rest[taken]
		op := &run.Ops[u.op]
		if u.fingerprint == 0 {
			s.broken.giveTo(op, label)
			p.stack = Broken
			continue
		}
		found := s.whole.find(u.fingerprint)
		if found.fingerprint == 0 {
			p.catchUp(run, rest[followed:taken+1])
			found = s.learn(p, u.fingerprint)
			followed = taken + 1
		}
		found.giveTo(op, label)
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
