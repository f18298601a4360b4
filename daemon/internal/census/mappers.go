package census

import (
	"regexp"

	"nativehook/internal/frames"
	"nativehook/internal/stacks"
	"nativehook/stats"
)

// Mappers tell an allocator's mappings from the program's own, by the code that made them.
type Mappers struct {
	heap *stats.Heap
	code *frames.Table
	// heldBlocks are the callers of mmap whose memory has held a heap block.
	heldBlocks map[uint32]bool
}

// NewMappers returns those of one process.
func NewMappers(heap *stats.Heap, code *frames.Table) *Mappers {
	return &Mappers{heap: heap, code: code, heldBlocks: map[uint32]bool{}}
}

var allocatorLibrary = regexp.MustCompile(`/lib(jemalloc|tcmalloc|mimalloc)[^/]*$`)

// of returns the frame that called mmap, or 0.
func (m *Mappers) of(site stats.SiteID) uint32 {
	stack := m.heap.Site(site).Stack
	if stack < stacks.Roots {
		return 0
	}
	frame, _ := m.code.Stacks.Node(stack)
	return frame
}

// IsAllocators reports whether a site's mappings are known to be an allocator's.
func (m *Mappers) IsAllocators(site stats.SiteID) bool {
	frame := m.of(site)
	if frame == 0 {
		return false
	}
	module := m.code.Frames[frame].Module
	return m.heldBlocks[frame] || module != nil && allocatorLibrary.MatchString(module.Path)
}

// HeldBlock says that one of a site's mappings has held a heap block.
func (m *Mappers) HeldBlock(site stats.SiteID) { m.heldBlocks[m.of(site)] = true }
