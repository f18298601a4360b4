package census

import (
	"slices"

	"nativehook/internal/frames"
	"nativehook/internal/stacks"
	"nativehook/stats"
)

// Mappers tell an allocator's mappings from the program's own, by the code that made them.
type Mappers struct {
	heap            *stats.Heap
	code            *frames.Table
	isAllocatorCode func(*frames.Frame) bool
	known           map[stats.SiteID]bool // whether its stack is an allocator's
	// heldBlocks are the callers of mmap whose memory has held a heap block.
	heldBlocks map[uint32]bool
}

// NewMappers returns those of one process.
func NewMappers(heap *stats.Heap, code *frames.Table, isAllocatorCode func(*frames.Frame) bool) *Mappers {
	return &Mappers{heap: heap, code: code, isAllocatorCode: isAllocatorCode, known: map[stats.SiteID]bool{}, heldBlocks: map[uint32]bool{}}
}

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
	isAllocators, isKnown := m.known[site]
	if !isKnown {
		isAllocators = m.isCalledByAllocator(site)
		m.known[site] = isAllocators
	}
	return isAllocators || m.heldBlocks[frame]
}

// isCalledByAllocator looks past the innermost frames, since an allocator's static functions have names like any other.
func (m *Mappers) isCalledByAllocator(site stats.SiteID) bool {
	const framesOfAMapper = 4
	ids, _ := m.code.Stacks.Frames(m.heap.Site(site).Stack, nil)
	return slices.ContainsFunc(ids[:min(len(ids), framesOfAMapper)], func(id uint32) bool { return m.isAllocatorCode(&m.code.Frames[id]) })
}

// Caller returns the frame that made a site's call, or nil.
func (m *Mappers) Caller(site stats.SiteID) *frames.Frame {
	if frame := m.of(site); frame != 0 {
		return &m.code.Frames[frame]
	}
	return nil
}

// HeldBlock says that one of a site's mappings has held a heap block.
func (m *Mappers) HeldBlock(site stats.SiteID) { m.heldBlocks[m.of(site)] = true }
