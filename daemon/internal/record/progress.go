package record

import (
	"errors"

	"nativehook/hook"
	"nativehook/internal/coverage"
	"nativehook/internal/formats/pb"
	"nativehook/stats"
)

// Progress is one process at a glance, at an instant between two events.
type Progress struct {
	PID            int
	Name           string
	Heap           stats.Counters
	Mapped, Traced uint64 // how many mappings, and how many traced blocks, there have been
	Events, Lost   uint64
	Estimated      bool // Heap is scaled up from samples
	Ended          bool
	Others         int // how many more processes have been added to this one
}

// Add counts another process in. The peak is then the highest of any one.
func (p *Progress) Add(other Progress) {
	p.Others += other.Others + 1
	p.Events += other.Events
	p.Lost += other.Lost
	p.Mapped += other.Mapped
	p.Traced += other.Traced
	p.Estimated = p.Estimated || other.Estimated
	p.Heap.Allocations += other.Heap.Allocations
	p.Heap.AllocatedBytes += other.Heap.AllocatedBytes
	p.Heap.LiveAllocations += other.Heap.LiveAllocations
	p.Heap.LiveBytes += other.Heap.LiveBytes
	p.Heap.PeakBytes = max(p.Heap.PeakBytes, other.Heap.PeakBytes)
}

func (p *pipeline) progress(fault error, ended bool) *Progress {
	heap, _ := p.Heap.Totals(stats.Malloc)
	mapped, _ := p.Heap.Totals(stats.Mmap)
	traced, _ := p.Heap.Totals(stats.Traced)
	return &Progress{
		PID:       p.Subject.PID,
		Name:      string(p.Subject.Info.Name),
		Heap:      heap,
		Mapped:    mapped.Allocations,
		Traced:    traced.Allocations,
		Events:    p.events,
		Lost:      p.lostEvents(fault),
		Estimated: p.Subject.Coverage().Has(coverage.Sampled),
		Ended:     ended,
	}
}

func (p *pipeline) lostEvents(fault error) uint64 {
	if fault != nil && !errors.Is(fault, hook.ErrNoRing) {
		return p.client.Lost() + 1 // at least the one at which the recording ended
	}
	return p.client.Lost()
}

// health counts what was lost, or did not fit what was known.
func (p *pipeline) health(fault error) *pb.Health {
	health := &pb.Health{
		LostEvents:       p.lostEvents(fault),
		ReplacedBlocks:   p.Heap.Health.ReplacedBlocks,
		LapsedFrees:      p.Heap.Health.LapsedFrees,
		SlowStacks:       p.Frames.Health.Slow,
		CheckedStacks:    p.Frames.Health.Checked,
		MismatchedStacks: p.Frames.Health.Mismatched,
	}
	if !p.Subject.Coverage().SkipsBlocks() {
		health.UnknownFrees = p.Heap.Health.UnknownFrees
	}
	return health
}
