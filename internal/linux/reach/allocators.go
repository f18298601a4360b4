package reach

import (
	"os"
	"slices"
	"sort"
	"strings"

	"nativehook/internal/linux/pages"
)

// An allocator's free memory still holds the pointers of its former owners, and its own tables point
// at blocks. Neither is a root. But where some blocks are not known, such memory may be one of those.

// Allocators is what is known of a process's allocators.
type Allocators struct {
	// UnknownBlocks says that some live blocks are not among those given.
	UnknownBlocks bool
	// HasFoundBlocks says that some were found from glibc's structures, and not recorded.
	HasFoundBlocks bool
	// HasOther says that there is one besides the C library's.
	HasOther bool
	IsMusl   bool
	// Variables are the globals of the others.
	Variables []pages.Span
	// Mappings are the anonymous ones that were seen being made, and the pieces of the break.
	Mappings []Mapping
	// UnknownMappings says that there may be more of those, and UnknownBreak that there are more pieces.
	UnknownMappings, UnknownBreak bool
}

// A Mapping is an allocator's if that is said, or if a block lies in it.
type Mapping struct {
	pages.Span
	IsAllocators bool
}

// allocatorMemory returns the memory that, outside the known blocks, is surely not the program's, and that which may not be.
func (s *scan) allocatorMemory() (unused, inDoubt []span) {
	var mapped, ofProgram []span
	for _, m := range s.Mappings {
		if whole := (span{m.Start, m.End}); m.IsAllocators || s.hasBlockIn(whole) {
			mapped = append(mapped, whole)
		} else {
			ofProgram = append(ofProgram, whole)
		}
	}
	for _, r := range s.regions {
		if strings.HasPrefix(r.Path, "[anon:native_heap:jemalloc") { // as OpenHarmony's C library names its own
			mapped = append(mapped, span{r.Start, r.End})
		}
	}
	programs := newSpanSet(ofProgram)
	arenas := programs.outside(s.arenas()...)
	if s.UnknownBlocks || s.UnknownBreak {
		unused, inDoubt = s.walkArenas(arenas)
		inDoubt = append(inDoubt, mapped...)
	} else {
		unused = slices.Concat(arenas, mapped)
	}
	for _, v := range s.Variables {
		unused = append(unused, span{v.Start, v.End})
	}
	switch {
	case s.IsMusl:
		unused = append(unused, s.freeSlotsOfMusl()...)
	case s.HasOther && s.UnknownMappings:
		inDoubt = append(inDoubt, programs.outside(s.unclaimedMemory()...)...)
	case s.HasOther:
		inDoubt = append(inDoubt, s.aroundStrayBlocks(newSpanSet(slices.Concat(arenas, mapped)))...)
	}
	return unused, inDoubt
}

func (s *scan) hasBlockIn(memory span) bool {
	i := sort.Search(len(s.blocks), func(i int) bool { return s.blocks[i].Addr >= memory.start })
	return i < len(s.blocks) && s.blocks[i].Addr < memory.end
}

// unclaimedMemory returns the anonymous memory that is no stack, no module's bss, and no thread's thread-locals.
func (s *scan) unclaimedMemory() []span {
	const threadLocals = 64 << 10 // on either side of the thread pointer
	var anonymous, locals []span
	for i := range s.regions {
		r := &s.regions[i]
		isBSS := i > 0 && s.regions[i-1].End == r.Start && s.regions[i-1].HasFile() && s.regions[i-1].Writable
		if r.IsAnonymous() && (!isBSS && r.GuardBytes == 0 || s.hasBlockIn(span{r.Start, r.End})) {
			anonymous = append(anonymous, span{r.Start, r.End})
		}
	}
	for _, t := range s.Threads {
		locals = append(locals, span{t.Pointer - threadLocals, t.Pointer + threadLocals})
		if t.StackInUse < t.Pointer && s.regionAt(t.StackInUse) == s.regionAt(t.Pointer) {
			locals = append(locals, span{t.StackInUse, t.Pointer})
		}
	}
	return newSpanSet(locals).outside(anonymous...)
}

// aroundStrayBlocks returns, for each region, what lies between the blocks that came from no memory of which we know.
func (s *scan) aroundStrayBlocks(known spanSet) (around []span) {
	var previous *region
	for i := range s.blocks {
		b := &s.blocks[i]
		isMappedByGlibc := b.Addr%uint64(os.Getpagesize()) == 2*uint64(s.WordSize) && b.Size >= smallestMappedChunk
		if known.holds(b.Addr) || isMappedByGlibc {
			continue
		}
		if r := s.regionAt(b.Addr); r != previous || len(around) == 0 {
			previous = r
			around = append(around, span{start: b.Addr})
		}
		around[len(around)-1].end = b.End()
	}
	return around
}

// regionAt returns nil if nothing is mapped there.
func (s *scan) regionAt(address uint64) *region {
	i := sort.Search(len(s.regions), func(i int) bool { return s.regions[i].End > address })
	if i == len(s.regions) || s.regions[i].Start > address {
		return nil
	}
	return &s.regions[i]
}
