package reach

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"nativehook/internal/linux/procfs"
)

// markMagic is MARK_MAGIC in the client's wire.h.
const markMagic = 0x9d3c6b1fe4a7c285

// A mark is the client's struct mark, which begins memory of its own.
type mark struct {
	region    *region
	at, bytes uint64
	// In the thread-locals of any thread but the first, these are its descriptor and its thread pointer.
	pthread, threadPointer uint64
}

type span struct{ start, end uint64 }

func (s span) holds(address uint64) bool { return s.start <= address && address < s.end }

func (s *scan) roots() (roots []uint32) {
	for _, p := range s.outside {
		roots = append(roots, p.block)
	}
	for _, t := range s.Threads {
		// A thread may run on a stack that is itself a block.
		for _, value := range append([]uint64{t.StackInUse, t.Pointer}, t.Registers...) {
			if block, found := s.find(value); found {
				roots = append(roots, block)
			}
		}
	}
	return roots
}

// withoutUnused drops the pointers that lie in memory which the program cannot be using.
func (s *scan) withoutUnused(pointers []pointer) []pointer {
	unused := s.deadStacks()
	for _, m := range s.marks {
		unused = append(unused, span{m.at, m.at + m.bytes})
	}
	if !s.Incomplete {
		unused = append(unused, s.arenas()...)
	}
	slices.SortFunc(unused, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	kept := pointers[:0]
	for _, p := range pointers {
		for len(unused) > 0 && unused[0].end <= p.at {
			unused = unused[1:]
		}
		if len(unused) == 0 || !unused[0].holds(p.at) {
			kept = append(kept, p)
		}
	}
	return kept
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
		for _, m := range s.marks {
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

// isOfEndedThread reports whether a mark lies in thread-locals that no live thread owns.
func (s *scan) isOfEndedThread(m mark) bool {
	return m.pthread != 0 && !slices.ContainsFunc(s.Threads, func(t Thread) bool { return t.Pointer == m.threadPointer })
}

// threadLocalsAbove returns the thread-locals that hold a mark, if they lie above the thread's
// descriptor, as on ARM. They begin two words after the thread pointer, and end where the stack's mapping does.
func (s *scan) threadLocalsAbove(m mark) span {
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

// arenas returns the memory that glibc cuts its chunks from: the program break, and the heaps of its other arenas.
func (s *scan) arenas() []span {
	arenas := slices.Clone(s.heaps)
	for _, r := range s.regions {
		if r.Path == "[heap]" { // which can include the end of the program's bss
			arenas = append(arenas, span{max(r.Start, s.firstBreak()), r.End})
		}
	}
	return arenas
}

// findHeaps looks for the header of an arena's heap at each aligned address of a written run.
// Reading anywhere else would give the process a page table for each address that is tried.
func (s *scan) findHeaps(r *region, run span) {
	if !r.IsAnonymous() || !r.Writable {
		return
	}
	heapBytes := uint64(64 << 20)
	if s.WordSize == 4 {
		heapBytes = 1 << 20
	}
	for at := (run.start + heapBytes - 1) &^ (heapBytes - 1); at < run.end; at += heapBytes {
		arena := s.wordAt(at, 0)
		previous := s.wordAt(at, 1)
		size := s.wordAt(at, 2)
		usable := s.wordAt(at, 3)
		if arena%heapBytes-1 < 128 && previous%heapBytes == 0 && size-1 < usable && usable <= min(heapBytes, r.End-at) {
			s.heaps = append(s.heaps, span{at, at + usable})
		}
	}
}

func (s *scan) firstBreak() uint64 {
	const field = 47 - 3 // start_brk, counting from the field after the name
	text, _ := os.ReadFile(procfs.Path(s.PID, "stat"))
	fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
	if len(fields) <= field {
		return 0
	}
	address, _ := strconv.ParseUint(fields[field], 10, 64)
	return address
}

// isNextChunk reports whether an address is that of glibc's header for the chunk after a
// block. Its first word is the block's last, so the allocator's lists point into blocks.
func (s *scan) isNextChunk(address uint64, b *Block) bool {
	word := uint64(s.WordSize)
	return address > b.Addr && (address-b.Addr)%(2*word) == 0 && address+word >= b.end()
}
