package detours

import (
	"nativehook/daemon/internal/census"
	"nativehook/daemon/internal/feature"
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
