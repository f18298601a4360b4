// Package leaks stops a process at its end, and tells its lost blocks from those that it can still reach.
package leaks

import (
	"errors"

	"nativehook/daemon/internal/feature"
	"nativehook/internal/allocators"
	"nativehook/internal/coverage"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/ptrace"
	"nativehook/internal/linux/reach"
	"nativehook/stats"
	"nativehook/writer"
)

// A Client can hold still for a scan.
type Client interface {
	HoldResizes()
	ReleaseResizes()
	// Drained reports that every record which was begun has been read.
	Drained() bool
	HasOlderBlocks() bool
	SavedRegisters(memory []byte) []uint64
}

// Check is the feature.
type Check struct {
	feature.Idle
	feature.Parts
	scanner scanner

	isConcluded bool
	failure     error
	result      *pb.Reachability

	// A signal may end the process with no chance of a scan, so one is made before it is sent.
	lostEarly map[reach.Block]bool // nil unless one was made
}

// New returns the feature. It calls drain while the process is stopped.
func New(parts feature.Parts, client Client, planner *allocators.Planner, drain func() error) *Check {
	return &Check{Parts: parts, scanner: scanner{Parts: parts, client: client, planner: planner, drain: drain}}
}

// Observe implements feature.Feature.
func (c *Check) Observe(ev *event.Event) {
	if ev.Kind == event.Exiting {
		c.scanner.exitRegisters = ev.Addr
	}
}

// Act checks a process that waits to exit.
func (c *Check) Act() {
	if c.scanner.exitRegisters != 0 {
		c.conclude()
	}
}

// Stop implements feature.Feature.
func (c *Check) Stop() { c.conclude() }

// Concluded implements feature.Feature.
func (c *Check) Concluded() bool { return c.isConcluded }

func (c *Check) conclude() {
	if c.isConcluded {
		return
	}
	blocks, err := c.scanner.stopAndScan()
	if errors.Is(err, ptrace.ErrGone) { // what it logged last has yet to be counted
		c.scanner.exitRegisters = 0
		return
	}
	c.isConcluded, c.failure = true, err
	if err == nil {
		c.result = sumBySite(blocks)
	}
}

// CheckEarly makes a scan whose result stands if the process ends without another.
func (c *Check) CheckEarly() {
	blocks, err := c.scanner.stopAndScan()
	c.scanner.client.ReleaseResizes()
	if err != nil {
		return // Finish says that there was none
	}
	c.lostEarly = map[reach.Block]bool{}
	for _, b := range blocks {
		if b.State != reach.Reachable {
			c.lostEarly[b] = true
		}
	}
}

// Finish implements feature.Feature.
func (c *Check) Finish() {
	switch {
	case c.isConcluded:
	case c.lostEarly != nil:
		c.result = sumBySite(c.statesFromEarlyScan())
	default:
		c.failure = errors.New("it ended by _exit, exec or a signal")
	}
	if heap, _ := c.Heap.Totals(stats.Malloc); c.failure != nil && heap.LiveAllocations > 0 {
		c.Subject.Notef("%s has no leak check: %v", c.Subject, c.failure)
		c.Subject.LeavesOut(coverage.Unchecked, c.failure.Error())
	}
}

// statesFromEarlyScan relies on a lost block staying lost. Any newer one counts as reachable.
func (c *Check) statesFromEarlyScan() []reach.Block {
	c.Subject.Notef("%s was checked for leaks just before it was sent a signal; blocks that it lost later count as reachable", c.Subject)
	blocks := liveBlocks(c.Heap)
	for i := range blocks {
		b := &blocks[i]
		b.Addr = reach.Untagged(b.Addr)
		for b.State != reach.Reachable && !c.lostEarly[*b] {
			b.State++
		}
	}
	return blocks
}

// Describe implements feature.Feature.
func (c *Check) Describe(status *writer.Status) {
	if status.Last {
		status.Reachability = c.result
	}
}
