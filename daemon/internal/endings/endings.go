// Package endings says how each process ended, and how high its resident size had been by then.
//
// A process that exits or execs says so itself, and waits while its size is read. Of one that a
// signal ends only its parent hears, later: the session's Ledger takes that in.
package endings

import (
	"time"

	"google.golang.org/protobuf/proto"

	"nativehook/daemon/internal/feature"
	"nativehook/internal/coverage"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/procfs"
	"nativehook/writer"
)

const pollPeriod = 50 * time.Millisecond

// Ending is the feature.
type Ending struct {
	feature.Idle
	feature.Parts
	ledger   *Ledger
	life     *life
	stranger *stranger  // nil for a process whose parent is ours, or is us
	how      *pb.Ending // nil while it runs

	polledAt    time.Time
	highestRSS  uint64
	earlierHigh uint64 // the kernel's mark from before the recording
}

// New returns the feature. Call it while the process waits for us.
func New(parts feature.Parts, ledger *Ledger) *Ending {
	s := parts.Subject
	status := procfs.ReadStatus(s.PID)
	e := &Ending{Parts: parts, ledger: ledger, life: ledger.begin(s.PID, s.Info.StartedNs, status, s.IsForked)}
	if s.Coverage().Has(coverage.Earlier) && !s.IsForked {
		e.stranger = watchStranger(s.PID)
		e.earlierHigh = status.Bytes("VmHWM")
	}
	return e
}

// Observe implements feature.Feature.
func (e *Ending) Observe(ev *event.Event) {
	switch ev.Kind {
	case event.Exiting:
		e.how = &pb.Ending{How: "exit"}
		if ev.Size != 0 {
			e.how.Status = proto.Int32(int32(uint8(ev.Size - 1)))
		}
	case event.Leaving:
		e.how = &pb.Ending{How: "exit", Status: proto.Int32(0)}
		if ev.Size == 1 {
			e.how = &pb.Ending{How: "exec"}
		}
	case event.Staying:
		e.how = nil
		return
	default:
		return
	}
	e.Poll()
}

// Act implements feature.Feature.
func (e *Ending) Act() {
	if time.Since(e.polledAt) >= pollPeriod {
		e.Poll()
	}
}

// Stop implements feature.Feature.
func (e *Ending) Stop() {
	e.Poll()
	if e.how == nil && !e.Subject.Gone() {
		e.how = &pb.Ending{How: "stop"}
	}
}

// Poll reads the highest resident size now.
func (e *Ending) Poll() {
	e.polledAt = time.Now()
	status := procfs.ReadStatus(procfs.WithMemory(e.Subject.PID))
	if e.Subject.Gone() {
		return
	}
	e.highestRSS = max(e.highestRSS, status.Bytes("VmRSS"))
	if mark := status.Bytes("VmHWM"); mark > e.earlierHigh { // it misses no spike, but counts from the start of the program
		e.highestRSS = max(e.highestRSS, mark)
	}
	e.ledger.raise(e.life, e.highestRSS)
}

// Finish implements feature.Feature.
func (e *Ending) Finish() {
	if e.stranger != nil {
		defer e.stranger.close()
	}
	if e.how != nil {
		e.ledger.end(e.life, e.how)
		return
	}
	e.Subject.LeavesOut(coverage.HighestRSS, "it ended without notice, so its last rise in resident size may have been missed")
	e.how = &pb.Ending{How: "unknown"}
	if e.stranger != nil && e.Subject.Gone() {
		e.how = e.stranger.ending()
	}
}

// Describe implements feature.Feature.
func (e *Ending) Describe(status *writer.Status) {
	status.HighestRSS = e.highestRSS
	if status.Last {
		status.Ending = e.how
	}
}
