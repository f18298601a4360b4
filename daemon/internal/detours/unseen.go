package detours

import (
	"fmt"
	"path"

	"nativehook/elf"

	"nativehook/daemon/internal/census"
	"nativehook/daemon/internal/feature"
	"nativehook/internal/allocators"
	"nativehook/internal/coverage"
	"nativehook/stats"
)

// Unseen is a feature that looks, at the end, for an allocator of which only the mappings were seen.
type Unseen struct {
	feature.Idle
	feature.Parts
	Mappers *census.Mappers
}

// Finish implements feature.Feature.
func (u *Unseen) Finish() {
	const worthANote = 1 << 20
	u.lookForMarkers()
	covered := u.Subject.Coverage()
	if covered.HasUnknownBlocks() || covered.Has(coverage.SomeMappings, coverage.Unhooked) {
		return
	}
	mapped := u.mappedByProgram()
	heap, _ := u.Heap.Totals(stats.Malloc)
	pools, _ := u.Heap.Totals(stats.Traced)
	switch {
	case mapped > 0 && heap.Allocations+pools.Allocations == 0:
		miss(u.Parts, "it maps anonymous memory and makes no heap call, so it has an allocator that we cannot see")
	case mapped >= max(worthANote, heap.PeakBytes/4):
		u.Subject.Notef("%s maps memory itself, as a runtime does for its own heap; that counts among the mappings, "+
			"and the objects in it are not seen", u.Subject)
	}
}

// lookForMarkers finds an allocator that a stripped library keeps to itself. Only a library that has mapped memory can have one.
func (u *Unseen) lookForMarkers() {
	searched := map[*elf.File]bool{nil: true}
	for site := stats.SiteID(1); int(site) <= u.Heap.SiteCount(); site++ {
		if u.Heap.Site(site).Type != stats.Mmap {
			continue
		}
		caller := u.Mappers.Caller(site)
		if caller == nil || caller.Module == nil || searched[caller.Module.File] || u.Mappers.IsAllocators(site) {
			continue
		}
		searched[caller.Module.File] = true
		if name := allocators.HiddenIn(caller.Module.File); name != "" {
			miss(u.Parts, fmt.Sprintf("%s has its own %s, and no symbol names its functions; run an unstripped build", path.Base(caller.Module.Path), name))
		}
	}
}

// mappedByProgram returns the anonymous memory that was not an allocator's, at the peak of the mappings.
func (u *Unseen) mappedByProgram() (bytes uint64) {
	for site := stats.SiteID(1); int(site) <= u.Heap.SiteCount(); site++ {
		if u.Heap.Site(site).Type == stats.Mmap && !u.Mappers.IsAllocators(site) {
			counters := u.Heap.Counters(site)
			bytes += max(counters.PeakBytes, counters.LiveBytes)
		}
	}
	return bytes
}
