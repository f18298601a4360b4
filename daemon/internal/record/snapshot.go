package record

import (
	"errors"
	"time"

	"nativehook/hook"
	"nativehook/internal/formats/pb"
	"nativehook/stats"
)

// A Snapshot is the state of one process at an instant between two events. The intervals in
// the trace and the status of a session are both read from it, so they cannot disagree.
type Snapshot struct {
	PID       int
	Name      string
	Elapsed   time.Duration // since the session began
	Heap      stats.Counters
	Estimated bool // Heap is scaled up from samples
	Events    uint64
	Health    Health
	Ended     bool
}

// Health counts what was lost, or did not fit what was known.
type Health struct {
	stats.Health
	LostEvents uint64
	// Of a client that walks its own stacks: those that it sent as a copy, and the walks that were checked.
	SlowStacks, CheckedStacks, MismatchedStacks uint64
}

// Snapshot returns the state after the latest drain.
func (l *Loop) Snapshot() Snapshot {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.latest
}

func (l *Loop) takeSnapshot(ended bool) Snapshot {
	heap, _ := l.heap.Totals(stats.Malloc)
	snapshot := Snapshot{
		PID:       l.target.PID,
		Name:      string(l.target.Info.Name),
		Elapsed:   time.Since(l.options.Began),
		Heap:      heap,
		Estimated: l.options.Config.Hook.SampleInterval > 1,
		Events:    l.events,
		Health:    l.health(),
		Ended:     ended,
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.latest = snapshot
	return snapshot
}

func (l *Loop) health() Health {
	health := Health{
		Health:           l.heap.Health,
		LostEvents:       l.client.Lost(),
		CheckedStacks:    l.frames.Health.Checked,
		MismatchedStacks: l.frames.Health.Mismatched,
	}
	if l.traits.Walker != nil {
		health.SlowStacks = l.frames.Health.Copied
	}
	if l.fault != nil && !errors.Is(l.fault, hook.ErrWrongDialect) {
		health.LostEvents++ // at least the one at which the recording ended
	}
	if l.leavesOutBlocks() {
		health.UnknownFrees = 0
	}
	return health
}

// leavesOutBlocks reports whether some blocks are unknown on purpose, or came before an attach.
func (l *Loop) leavesOutBlocks() bool {
	config := l.options.Config.Hook
	return config.SampleInterval > 1 || config.FilterSize > 0 || config.TargetSoName != "" || l.target.Injected != ""
}

func (h Health) message() *pb.Health {
	return &pb.Health{
		LostEvents:       h.LostEvents,
		UnknownFrees:     h.UnknownFrees,
		ReplacedBlocks:   h.ReplacedBlocks,
		LapsedFrees:      h.LapsedFrees,
		SlowStacks:       h.SlowStacks,
		CheckedStacks:    h.CheckedStacks,
		MismatchedStacks: h.MismatchedStacks,
	}
}
