// Package glibcheap lists the blocks that glibc's allocator has handed out, from the memory of a process.
//
// That memory is untrusted, and the allocator's structures change between releases. So each is found by its
// shape and checked against another, and a heap that does not add up is refused. It knows glibc 2.26 to 2.43.
//
// A chunk begins two words before its block: the size of the chunk below if that is free, and its own size,
// whose lowest bit says that the chunk below is not. A chunk that waits in a cache is still marked as in use.
package glibcheap

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"

	"nativehook/internal/linux/pages"
	"nativehook/internal/tables"
)

// A Process is one whose threads stand still. Of any other, a heap is either refused or a little out of date.
type Process struct {
	Memory   io.ReaderAt
	WordSize int
	PageSize uint64
	Regions  []pages.Region
	// Written returns the runs of pages that may hold anything.
	Written func(*pages.Region) ([]pages.Span, error)
}

// ErrBusy says that a thread holds one of the allocator's locks.
var ErrBusy = errors.New("a thread is inside the allocator")

// A Heap is what is in use. It must be closed.
type Heap struct {
	// Blocks ascend. Each has its usable size, which may be above what was asked for.
	Blocks []pages.Span
}

// Close gives back the memory.
func (h *Heap) Close() { tables.Discard(&h.Blocks) }

// A reading is one Read under way.
type reading struct {
	Process
	*Heap
	words
	isCached []bool // by block
}

// Read finds the blocks in every arena, and those that are mapped by themselves.
func Read(process Process) (*Heap, error) {
	r := &reading{Process: process, Heap: &Heap{tables.New[pages.Span](1024)[:0]}, words: newWords(process.Memory, process.WordSize)}
	if err := r.run(); err != nil {
		r.Close()
		return nil, err
	}
	return r.Heap, nil
}

func (r *reading) run() error {
	arenas, err := r.findArenas()
	if err != nil {
		return err
	}
	var stretches []stretch
	for _, a := range arenas {
		own, err := r.stretchesOf(a)
		if err != nil {
			return fmt.Errorf("the arena at %#x: %w", a.start, err)
		}
		stretches = append(stretches, own...)
	}
	mapped, err := r.findMapped(arenas[0], stretches)
	if err != nil {
		return err
	}
	stretches = append(stretches, mapped...)
	slices.SortFunc(stretches, func(a, b stretch) int { return cmp.Compare(a.Start, b.Start) })
	for i, s := range stretches {
		if i > 0 && s.Start < stretches[i-1].End {
			return fmt.Errorf("two of the allocator's heaps share the address %#x", s.Start)
		}
		if err := r.walk(s); err != nil {
			return err
		}
	}
	return r.dropCached(arenas)
}

// blockAt returns the number of the block that begins at an address.
func (r *reading) blockAt(address uint64) (int, bool) {
	return slices.BinarySearchFunc(r.Blocks, address, func(b pages.Span, address uint64) int { return cmp.Compare(b.Start, address) })
}

// isCovered reports whether all of some memory is in regions of a kind.
func (r *reading) isCovered(memory pages.Span, isOfKind func(*pages.Region) bool) bool {
	i := sort.Search(len(r.Regions), func(i int) bool { return r.Regions[i].End > memory.Start })
	at := memory.Start
	for ; at < memory.End && i < len(r.Regions) && r.Regions[i].Start <= at && isOfKind(&r.Regions[i]); i++ {
		at = r.Regions[i].End
	}
	return memory.Start < memory.End && at >= memory.End
}

// isPrivate allows for a program that has protected a part of a block.
func (r *reading) isPrivate(memory pages.Span) bool {
	return r.isCovered(memory, func(region *pages.Region) bool { return !region.Shared && !region.HasFile() })
}
