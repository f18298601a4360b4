// Package reach reads the pointers to the heap blocks of a stopped process.
//
// It is conservative: any aligned word whose value lies in a block counts as a pointer
// to it, whatever tag its top bits hold. Memory is read once, in order of address, to list the pointers in each block
// and those outside all blocks. The latter are the roots, less those in memory that is
// not the program's or is no longer in use.
package reach

import (
	"errors"
	"fmt"
	"os"

	"nativehook/internal/heapgraph"
	"nativehook/internal/linux/pages"
	"nativehook/unwind"
)

// A Thread is a stopped thread.
type Thread struct {
	ID         int
	StackInUse uint64 // the lowest address of its stack that matters
	Pointer    uint64 // the thread pointer
	Registers  []uint64
}

// A Process is what is to be scanned.
type Process struct {
	PID      int // or the id of any of its threads
	WordSize int
	Threads  []Thread
	Allocators
	// IsAllocator picks the file whose globals point at the allocator's chunks.
	IsAllocator func(path string) bool
	// OpenMapped opens the file of a shared mapping.
	OpenMapped func(unwind.Mapping) (*os.File, error)
	// NameVtable returns the class of a vtable that has no run-time type information, or "". It may be nil.
	NameVtable func(address uint64) string
}

// Untagged clears the top byte of an address, where arm64's allocators keep a tag.
func Untagged(address uint64) uint64 { return address & (1<<56 - 1) }

// A Result is the pointers of a process. Its graph must be closed.
type Result struct {
	*heapgraph.Graph
	// Classes has the C++ class that each block's Class stands for. Entry 0 is none.
	Classes []string
	Regions []pages.Region
	// PartlyRead names the shared mappings that were too large to read beyond their resident pages.
	PartlyRead []string
}

var errTooMany = errors.New("it has more than two billion blocks or pointers")

// Read takes blocks in order of their untagged addresses. One with no Owner has its usable size from glibc.
func Read(process Process, blocks []heapgraph.Block) (*Result, error) {
	if len(blocks) > heapgraph.MostBlocks {
		return nil, errTooMany
	}
	s := &scan{Process: process, graph: heapgraph.New(blocks), index: newIndex(blocks), classes: newClasses()}
	defer s.close()
	if len(blocks) > 0 {
		if err := s.run(); err != nil {
			s.graph.Close()
			return nil, fmt.Errorf("reading its memory: %w", err)
		}
	}
	s.graph.Seal()
	s.graph.Roots, s.graph.Doubtful = s.roots(), s.doubtful
	result := &Result{Graph: s.graph, Classes: s.classes.names, PartlyRead: s.partlyRead}
	for _, r := range s.regions {
		result.Regions = append(result.Regions, r.Region)
	}
	return result, nil
}
