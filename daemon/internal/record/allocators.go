package record

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"nativehook/internal/formats/pb"
	"nativehook/stats"
	"nativehook/unwind"
)

// This file has the client hook the allocators that its preloading does not reach.

// planDetours answers a Maps event, whose text may be empty.
func (l *Loop) planDetours(text []byte) {
	if l.traits.Detourer == nil {
		return
	}
	detours, failures := l.allocators.Plan(l.frames.Space(), func() []unwind.Mapping {
		if len(text) == 0 {
			text, _ = l.target.ReadMaps()
		}
		mappings, _ := unwind.ParseMaps(text) // without them, the plan finds no room and says so
		return mappings
	})
	if len(detours) > 0 {
		l.traits.Detourer.Detour(detours)
	}
	for _, failure := range failures {
		l.missesAllocator(failure.Error())
	}
}

// listUnhooked lists the process as unrecorded, at its end, if some allocator went unseen.
func (l *Loop) listUnhooked() {
	l.checkDetours()
	l.judgeMappedMemory()
	if len(l.unhooked) > 0 {
		reason := strings.Join(l.unhooked, "; ")
		l.options.Files.ListUnrecorded(&pb.Unrecorded{Pid: int32(l.target.PID), Command: l.target.Info.Command, Reason: reason})
	}
}

// checkDetours looks whether the client has hooked all that it was told to.
func (l *Loop) checkDetours() {
	if l.traits.Detourer == nil {
		return
	}
	pools := l.allocators.PoolFunctions()
	if !l.allocators.HasOtherThanLibc() && len(pools) == 0 {
		return
	}
	failure := l.traits.Detourer.DetourFailure()
	if failure == nil {
		return
	}
	subject := strings.Join(slices.Sorted(maps.Keys(pools)), " and ")
	if l.allocators.HasOtherThanLibc() {
		subject = l.allocators.Names()
	}
	l.missesAllocator(fmt.Sprintf("%s cannot be hooked: %v", subject, failure))
}

func (l *Loop) missesAllocator(reason string) {
	l.notef("%s is recorded only in part: %s", l.title(), reason)
	if !slices.Contains(l.unhooked, reason) { // a library may be loaded again and again
		l.unhooked = append(l.unhooked, reason)
	}
}

// judgeMappedMemory looks for an allocator of which only the mappings are seen.
func (l *Loop) judgeMappedMemory() {
	const worthANote = 1 << 20
	if l.hasUnseenBlocks() || len(l.unhooked) > 0 {
		return
	}
	var mapped uint64 // by the program itself, at the peak of its mappings
	for site := stats.SiteID(1); int(site) <= l.heap.SiteCount(); site++ {
		if l.heap.Site(site).Type == stats.Mmap && !l.isAllocatorsMapping(site) {
			counters := l.heap.Counters(site)
			mapped += max(counters.PeakBytes, counters.LiveBytes)
		}
	}
	heap, _ := l.heap.Totals(stats.Malloc)
	pools, _ := l.heap.Totals(stats.Traced)
	switch {
	case mapped > 0 && heap.Allocations+pools.Allocations == 0:
		l.missesAllocator("it maps anonymous memory and makes no heap call, so it has an allocator that we cannot see")
	case mapped >= max(worthANote, heap.PeakBytes/4):
		l.notef("%s maps memory itself, as a runtime does for its own heap; that counts among the mappings, and the objects in it are not seen", l.title())
	}
}
