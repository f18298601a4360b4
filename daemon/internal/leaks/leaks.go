// Package leaks stops a process at its end, and tells its lost blocks from those that it can still reach.
package leaks

import (
	"errors"
	"time"

	"nativehook/daemon/internal/feature"
	"nativehook/internal/coverage"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/ptrace"
	"nativehook/stats"
	"nativehook/writer"
)

// A Client can hold still for a scan.
type Client interface {
	HoldResizes()
	ReleaseResizes()
	// Drained reports that every record which was begun has been read.
	Drained() bool
	// Resume lets a thread go on that waits for the check.
	Resume()
	HasHiddenBreak() bool
	SavedRegisters(memory []byte) []uint64
}

// staysRecent is how long a scan stands for the end of a process that then ends without another.
const staysRecent = time.Second

// Check is the feature.
type Check struct {
	feature.Idle
	feature.Parts
	scanner scanner

	waitsFor    event.Kind // Exiting or Leaving, while a thread waits for a scan
	latest      *findings
	failure     error
	isConcluded bool
	result      *pb.Reachability
}

// New returns the feature. It calls drain while the process is stopped.
func New(parts feature.Parts, client Client, allocators Allocators, drain func() error) *Check {
	return &Check{Parts: parts, scanner: scanner{Parts: parts, client: client, allocators: allocators, drain: drain}}
}

// Observe implements feature.Feature.
func (c *Check) Observe(ev *event.Event) {
	isWaiting := (ev.Kind == event.Exiting || ev.Kind == event.Leaving) && ev.Addr != 0
	if isWaiting && c.waitsFor != event.Exiting {
		c.waitsFor = ev.Kind
		c.scanner.exitRegisters = ev.Addr
	}
}

// Act checks a process that waits to end.
func (c *Check) Act() {
	if c.waitsFor == event.Leaving {
		c.CheckEarly(func() {})
	}
	if c.waitsFor == event.Exiting {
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
	found, err := c.scanner.stopAndScan(func() {})
	c.waitsFor = 0
	if !errors.Is(err, ptrace.ErrGone) { // or what it logged last has yet to be counted
		c.isConcluded = true
		c.latest, c.failure = found, err
	}
}

// CheckEarly makes a scan whose result stands if the process ends without another, as by a signal or an exec.
func (c *Check) CheckEarly(whileStopped func()) {
	found, err := c.scanner.stopAndScan(whileStopped)
	if err == nil {
		c.latest = found
	} else if !errors.Is(err, ptrace.ErrGone) {
		c.failure = err
	}
	c.scanner.client.ReleaseResizes()
	if c.waitsFor != event.Exiting { // another thread may have got there meanwhile
		c.waitsFor, c.scanner.exitRegisters = 0, 0
		c.scanner.client.Resume()
	}
}

// Finish implements feature.Feature.
func (c *Check) Finish() {
	if c.latest == nil {
		c.reportNone()
		return
	}
	reason := "only memory that may be free, or may be a block that was never seen, leads to them"
	if !c.isConcluded {
		c.latest.bringUpTo(c.scanner.allocators.liveBlocks(c.Heap), time.Since(c.latest.at) < staysRecent)
		reason = "the process ran on after its last check"
	}
	if c.latest.hasUnchecked() {
		c.Subject.LeavesOut(coverage.Unchecked, reason)
	}
	if partly := c.latest.PartlyRead; len(partly) > 0 {
		c.Subject.Notef("the leak check of %s read only the resident pages of %q, so a block that only their other pages point to counts as lost", c.Subject, partly)
	}
	c.result = c.latest.message()
}

func (c *Check) reportNone() {
	heap, _ := c.Heap.Totals(stats.Malloc)
	if heap.LiveAllocations == 0 {
		return
	}
	reason := "it ended without notice, as by a signal"
	if c.failure != nil {
		reason = c.failure.Error()
	}
	c.Subject.Notef("%s has no leak check: %s", c.Subject, reason)
	c.Subject.LeavesOut(coverage.Unchecked, reason)
}

// Describe implements feature.Feature.
func (c *Check) Describe(status *writer.Status) {
	if status.Last {
		status.Reachability = c.result
	}
}
