package stacks

import "nativehook/internal/event"

// A client that walks its own stacks sends each as a change to the thread's previous one, or as
// the number of one that it has had us remember.

// Broken is the root given to a delta whose base is unknown, since it was lost.
// It is simpleperf's code for an invalid parameter.
const Broken ID = 13

// maxRemembered is far more stacks than a client's thread remembers.
const maxRemembered = 1024

type thread struct {
	tid   uint32
	path  path      // its previous delta
	known []labeled // the stacks that it has numbered
}

type threads struct {
	byTID  map[uint32]*thread
	recent [256]*thread
}

func (all *threads) get(tid uint32) *thread {
	if t := all.recent[uint8(tid)]; t != nil && t.tid == tid {
		return t
	}
	return all.lookUp(tid)
}

func (all *threads) lookUp(tid uint32) *thread {
	t := all.byTID[tid]
	if t == nil {
		t = &thread{tid: tid}
		all.byTID[tid] = t
	}
	all.recent[uint8(tid)] = t
	return t
}

// ForgetThread is for a thread that has ended, or whose number starts a new life.
func (s *Table) ForgetThread(tid uint32) {
	delete(s.threads.byTID, tid)
	s.threads.recent[uint8(tid)] = nil
}

// ApplyDelta returns the stack that keeps so many outer frames of the thread's previous
// one and adds these, outermost first. With none kept, it starts from the root.
func (s *Table) ApplyDelta(tid uint32, root ID, kept int, frames []uint32) ID {
	t := s.threads.get(tid)
	switch kept {
	case event.Remembered:
		return s.recall(t, frames[0]).stack
	case 0:
		s.restart(&t.path, root)
	}
	return s.move(&t.path, kept, frames)
}

func (s *Table) recall(t *thread, number uint32) *labeled {
	if uint(number) < uint(len(t.known)) {
		return &t.known[number]
	}
	return &s.broken
}

// Remember numbers the thread's previous delta.
func (s *Table) Remember(tid uint32, number uint64) {
	if number >= maxRemembered {
		return
	}
	t := s.threads.get(tid)
	for len(t.known) <= int(number) {
		t.known = append(t.known, labeled{stack: Broken})
	}
	t.known[number] = labeled{stack: Broken}
	if len(t.path.sums) > 0 {
		t.known[number].stack = t.path.stack
	}
}
