package reach

import (
	"os"
	"slices"

	"nativehook/internal/heapgraph"
)

// signpostMagic is SIGNPOST_MAGIC in the client's wire.h.
const signpostMagic = 0x9d3c6b1fe4a7c285

// A signpost is the client's struct signpost, which begins memory of its own.
type signpost struct {
	region    *region
	at, bytes uint64
	// In the thread-locals of any thread but the first, these are its descriptor and its thread pointer.
	pthread, threadPointer uint64
}

// sortOutside drops the pointers that lie in memory which the program cannot be using, and sets apart those where that is in doubt.
func (s *scan) sortOutside() {
	unused, inDoubt := s.allocatorMemory()
	unused = append(unused, s.deadStacks()...)
	for _, m := range s.signposts {
		unused = append(unused, span{m.at, m.at + m.bytes})
	}
	unusedSet, doubtfulSet := newSpanSet(unused), newSpanSet(inDoubt)
	all := s.outside
	s.outside = s.outside[:0]
	for _, p := range all {
		switch {
		case unusedSet.holds(p.At):
		case doubtfulSet.holds(p.At):
			s.doubtful = append(s.doubtful, p)
		default:
			s.outside = append(s.outside, p)
		}
	}
}

func (s *scan) roots() []heapgraph.Root {
	roots := s.outside
	for _, t := range s.Threads {
		// A thread may run on a stack that is itself a block.
		for _, value := range append([]uint64{t.StackInUse, t.Pointer}, t.Registers...) {
			if target, found := s.find(value); found {
				roots = append(roots, heapgraph.Root{At: t.StackInUse, To: target})
			}
		}
	}
	return roots
}

// deadStacks returns what lies below each stack pointer, and the stacks of ended threads
// that libc keeps for reuse. Where a stack's lower end is in doubt, as for a coroutine,
// it returns nothing.
func (s *scan) deadStacks() (dead []span) {
	for i := range s.regions {
		r := &s.regions[i]
		isMain := r.Path == "[stack]"
		if !isMain && (r.GuardBytes == 0 || !r.IsAnonymous() || !r.Writable) {
			continue
		}
		// Only the lowest stack in a region is known to begin where the region does.
		whole := span{r.Start, r.End}
		end := r.End
		known := false
		lower := func(address uint64, isOwnStack bool) {
			if whole.holds(address) && address < end {
				end, known = address, isOwnStack
			}
		}
		for _, t := range s.Threads {
			lower(t.Pointer, false)
			lower(t.StackInUse, isMain || span{t.StackInUse, r.End}.holds(t.Pointer))
		}
		for _, m := range s.signposts {
			if m.region == r && s.isOfEndedThread(m) {
				lower(m.pthread, true)
				dead = append(dead, s.threadLocalsAbove(m))
			}
		}
		if known {
			dead = append(dead, span{r.Start, end})
		}
	}
	return dead
}

// isOfEndedThread reports whether a signpost lies in thread-locals that no live thread owns.
func (s *scan) isOfEndedThread(m signpost) bool {
	return m.pthread != 0 && !slices.ContainsFunc(s.Threads, func(t Thread) bool { return t.Pointer == m.threadPointer })
}

// threadLocalsAbove returns the thread-locals that hold a signpost, if they lie above the thread's
// descriptor, as on ARM. They begin two words after the thread pointer, and end where the stack's mapping does.
func (s *scan) threadLocalsAbove(m signpost) span {
	if m.at < m.threadPointer {
		return span{}
	}
	word := uint64(s.WordSize)
	locals := span{m.threadPointer + 2*word, m.at}
	// The kernel may have joined the next mapping to the region. But the descriptor has the stack's own address and size.
	const largestDescriptor = 4096
	stack := m.region.Start - m.region.GuardBytes
	for at := m.pthread; at < min(m.threadPointer, m.pthread+largestDescriptor); at += word {
		start := s.wordAt(at, 0)
		if start < stack || start > m.region.Start {
			continue
		}
		end := start + s.wordAt(at, 1)
		if end%uint64(os.Getpagesize()) == 0 && m.at < end && end <= m.region.End {
			return span{locals.start, end}
		}
	}
	return locals
}
