package leaks

import (
	"errors"
	"fmt"

	"nativehook/daemon/internal/feature"
	"nativehook/internal/allocators"
	"nativehook/internal/coverage"
	"nativehook/internal/event"
	"nativehook/internal/linux/glibcheap"
	"nativehook/internal/linux/pages"
	"nativehook/internal/linux/ptrace"
	"nativehook/internal/linux/reach"
	"nativehook/writer"
)

// An Inspection is the feature of a process that has no client. It stops the process once, finds its
// blocks from glibc's own structures, and gives them to the heap as if they had just been allocated.
type Inspection struct {
	feature.Idle
	feature.Parts
	// TakeCensus is given the blocks as soon as the process runs again.
	TakeCensus func(blocks []pages.Span)

	analysis *analysis
	found    *findings
	failure  error
}

// Act makes the inspection.
func (in *Inspection) Act() {
	if in.analysis != nil || in.failure != nil {
		return
	}
	var read *reading
	if read, in.failure = in.stopAndRead(); in.failure != nil {
		reason := "its blocks are not known: " + in.failure.Error()
		in.Subject.LeavesOut(coverage.Earlier, reason)
		in.Subject.LeavesOut(coverage.Unhooked, reason)
		return
	}
	const onlySite = 1 // which Finish makes
	in.analysis = analyse(read, onlySite)
}

// ErrOtherAllocator is wrapped by the failure of an inspection that only a recording could make up for.
var ErrOtherAllocator = errors.New("only glibc's blocks can be found without a recording")

func (in *Inspection) stopAndRead() (*reading, error) {
	if name := in.allocatorName(); name != "" && name != "glibc" {
		return nil, fmt.Errorf("its allocator is %s, and %w", name, ErrOtherAllocator)
	}
	var found *glibcheap.Heap
	s := &scanner{Parts: in.Parts}
	read, err := s.whileStopped(ptrace.PauseByDeputy, func(threads []ptrace.State) (_ *reading, err error) {
		if found, err = s.findUnrecorded(threads); err != nil {
			return nil, err
		}
		return s.read(threads, reach.Allocators{HasFoundBlocks: true}, found.Blocks)
	})
	if found != nil {
		defer found.Close()
		in.TakeCensus(found.Blocks)
	}
	return read, err
}

func (in *Inspection) allocatorName() string {
	var found []allocators.Allocator
	space := in.Frames.Space()
	for _, m := range space.Mappings() {
		if file := space.FileAt(m.Start); file != nil {
			found = append(found, allocators.Find(file))
		}
	}
	return allocators.Describe(found)
}

// Finish implements feature.Feature.
func (in *Inspection) Finish() {
	if in.analysis == nil {
		return
	}
	<-in.analysis.done
	if in.found, in.failure = in.analysis.found, in.analysis.failure; in.failure != nil {
		return
	}
	notePartlyRead(in.Parts, in.found)
	for _, b := range in.found.blocks { // only now, when the graph has given back its memory
		in.Heap.Apply(&event.Event{Kind: event.Malloc, Addr: b.Addr, Size: b.Size, TID: uint32(in.Subject.PID)}, 0)
	}
}

// Failure says, after Finish, why the blocks are not known. It is nil if they are.
func (in *Inspection) Failure() error { return in.failure }

// Describe implements feature.Feature.
func (in *Inspection) Describe(status *writer.Status) {
	if in.found != nil {
		status.Reachability, status.Holders = in.found.message(), in.found.holders
	}
}
