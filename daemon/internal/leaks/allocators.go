package leaks

import (
	"nativehook/daemon/internal/census"
	"nativehook/daemon/internal/feature"
	"nativehook/internal/allocators"
	"nativehook/internal/coverage"
	"nativehook/internal/heapgraph"
	"nativehook/internal/linux/pages"
	"nativehook/internal/linux/reach"
	"nativehook/internal/mapped"
	"nativehook/stats"
)

// Allocators are what other features have learned of a process's allocators.
type Allocators struct {
	Planner *allocators.Planner
	Mappers *census.Mappers
}

func (a Allocators) describe(parts feature.Parts) reach.Allocators {
	covered := parts.Subject.Coverage()
	described := reach.Allocators{
		UnknownBlocks:   covered.HasUnknownBlocks(),
		UnknownMappings: covered.HasUnknownBlocks() || covered.Has(coverage.SomeMappings),
		HasOther:        a.Planner.HasOtherThanLibc(),
		IsMusl:          a.Planner.Names() == "musl",
		Variables:       a.Planner.Variables(),
	}
	for b := range parts.Heap.LiveMappings() {
		if b.Type == stats.Mmap {
			span := pages.Span{Start: b.Addr, End: b.Addr + b.Size}
			described.Mappings = append(described.Mappings, reach.Mapping{Span: span, IsAllocators: a.Mappers.IsAllocators(b.Site)})
		}
	}
	return described
}

// liveBlocks gives the blocks that an allocator has made for itself their state beforehand: they are no leaks.
// It adds those that were never recorded.
func (a Allocators) liveBlocks(heap *stats.Heap, unrecorded []pages.Span) []heapgraph.Block {
	states := make([]heapgraph.State, heap.SiteCount()+1)
	for site := 1; site < len(states) && a.Planner.HasOtherThanLibc(); site++ {
		if caller := a.Mappers.Caller(stats.SiteID(site)); caller != nil && a.Planner.IsAllocatorCode(caller) {
			states[site] = heapgraph.OfAllocator
		}
	}
	totals, _ := heap.Totals(stats.Malloc)
	blocks := mapped.Reserve[heapgraph.Block](nil, int(totals.LiveAllocations)+len(unrecorded))
	for _, b := range unrecorded {
		blocks = append(blocks, heapgraph.Block{Addr: b.Start, Size: b.End - b.Start})
	}
	for b := range heap.Live() {
		if b.Type == stats.Malloc {
			blocks = append(blocks, heapgraph.Block{Addr: reach.Untagged(b.Addr), Size: b.Size, Owner: uint32(b.Site), State: states[b.Site]})
		}
	}
	heapgraph.Sort(blocks)
	return blocks
}
