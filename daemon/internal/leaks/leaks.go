// Package leaks stops a process, tells its lost blocks from those that it can still reach, and says what holds each.
//
// A Check does so for a recorded process, and an Inspection for one that never was.
package leaks

import (
	"errors"
	"time"

	"nativehook/daemon/internal/feature"
	"nativehook/internal/coverage"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/procfs"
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
	// Stop lets the process run on unrecorded.
	Stop()
	HasHiddenBreak() bool
	SavedRegisters(memory []byte) []uint64
}

// Options are what a Check needs besides the parts.
type Options struct {
	Client     Client
	Allocators Allocators
	// AtResident, unless 0, asks for a check when the resident size first passes it.
	AtResident uint64

	Drain       func() error // is called while the process is stopped
	EndInterval func()
	// BeforeLastResume is called after the last scan, while the process is still stopped.
	BeforeLastResume func()
}

const (
	// staysRecent is how long a scan stands for the end of a process that then ends without another.
	staysRecent = time.Second
	pollPeriod  = 10 * time.Millisecond
)

// Check is the feature.
type Check struct {
	feature.Idle
	feature.Parts
	options Options
	scanner scanner

	waitsFor event.Kind // Exiting or Leaving, while a thread waits for a scan
	polledAt time.Time

	analysis    *analysis // of the latest scan, until its findings are taken
	isUrgent    bool      // they are to be written at once, since the process may be killed, and we with it
	latest      *findings
	failure     error
	isConcluded bool

	// What the file lacks.
	result  *pb.Reachability
	holders *pb.Holders
}

// New returns the feature.
func New(parts feature.Parts, options Options) *Check {
	return &Check{Parts: parts, options: options, scanner: scanner{Parts: parts, client: options.Client, allocators: options.Allocators, drain: options.Drain}}
}

// Observe implements feature.Feature.
func (c *Check) Observe(ev *event.Event) {
	isWaiting := (ev.Kind == event.Exiting || ev.Kind == event.Leaving) && ev.Addr != 0
	if isWaiting && c.waitsFor != event.Exiting {
		c.waitsFor = ev.Kind
		c.scanner.exitRegisters = ev.Addr
	}
}

// Act checks a process that waits to end, or that has grown too large.
func (c *Check) Act() {
	if c.waitsFor == event.Leaving {
		c.CheckEarly(func() {})
	}
	if c.waitsFor == event.Exiting {
		c.conclude()
	} else if c.hasPassedResident() {
		c.options.AtResident = 0
		c.CheckEarly(func() {})
		c.isUrgent = true
	}
	if c.isUrgent && c.analysis != nil && c.analysis.isDone() {
		c.takeFindings()
		if c.latest != nil {
			c.result, c.holders = c.latest.message(), c.latest.holders
			c.options.EndInterval()
		}
	}
}

func (c *Check) hasPassedResident() bool {
	if c.options.AtResident == 0 || c.isConcluded || time.Since(c.polledAt) < pollPeriod {
		return false
	}
	c.polledAt = time.Now()
	return procfs.Resident(c.Subject.PID) > c.options.AtResident
}

// Stop implements feature.Feature.
func (c *Check) Stop() { c.conclude() }

// Concluded implements feature.Feature.
func (c *Check) Concluded() bool { return c.isConcluded }

func (c *Check) conclude() {
	if c.isConcluded {
		return
	}
	err := c.scan(c.options.BeforeLastResume)
	c.waitsFor = 0
	if !errors.Is(err, ptrace.ErrGone) { // or what it logged last has yet to be counted
		c.isConcluded, c.latest = true, nil
	}
}

// CheckEarly makes a scan whose result stands if the process ends without another, as by a signal or an exec.
func (c *Check) CheckEarly(whileStopped func()) {
	_ = c.scan(whileStopped) // Finish reports a failure
	c.options.Client.ReleaseResizes()
	if c.waitsFor != event.Exiting { // another thread may have got there meanwhile
		c.waitsFor, c.scanner.exitRegisters = 0, 0
		c.options.Client.Resume()
	}
}

// scan starts the analysis of what it has read.
func (c *Check) scan(whileStopped func()) error {
	c.takeFindings() // there may be no room for two
	read, err := c.scanner.stopAndScan(whileStopped)
	if err == nil {
		c.analysis = analyse(read, 0)
	} else if !errors.Is(err, ptrace.ErrGone) {
		c.failure = err
	}
	return err
}

// takeFindings waits for the analysis that is under way.
func (c *Check) takeFindings() {
	if c.analysis == nil {
		return
	}
	<-c.analysis.done
	c.latest, c.failure = c.analysis.found, c.analysis.failure
	c.analysis, c.isUrgent = nil, false
}

// Finish implements feature.Feature.
func (c *Check) Finish() {
	c.options.Client.Stop() // so that the process does not wait for the analysis
	endedAt := time.Now()
	c.takeFindings()
	if c.latest == nil {
		c.reportNone()
		return
	}
	reason := "only memory that may be free, or may be a block that was never seen, leads to them"
	if !c.isConcluded {
		c.latest.bringUpTo(c.scanner.allocators.liveBlocks(c.Heap, nil), endedAt.Sub(c.latest.at) < staysRecent)
		reason = "the process ran on after its last check"
	}
	if c.latest.hasUnchecked() {
		c.Subject.LeavesOut(coverage.Unchecked, reason)
	}
	notePartlyRead(c.Parts, c.latest)
	c.result, c.holders = c.latest.message(), c.latest.holders
}

func notePartlyRead(parts feature.Parts, found *findings) {
	if partly := found.partlyRead; len(partly) > 0 {
		parts.Subject.Notef("the leak check of %s read only the resident pages of %q, so a block that only their other pages point to counts as lost", parts.Subject, partly)
	}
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
	status.Reachability, status.Holders = c.result, c.holders
}

// Written implements feature.Feature.
func (c *Check) Written(*writer.Status) { c.result, c.holders = nil, nil }
