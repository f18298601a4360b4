package endings

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"nativehook/daemon/internal/feature/featuretest"
	"nativehook/internal/coverage"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
)

func TestHowAProcessEnded(t *testing.T) {
	exec := event.Event{Kind: event.Leaving, Size: 1}
	for name, tc := range map[string]struct {
		events []event.Event
		want   *pb.Ending
	}{
		"exit(3)":                     {[]event.Event{{Kind: event.Exiting, Size: 4}}, &pb.Ending{How: "exit", Status: proto.Int32(3)}},
		"exec":                        {[]event.Event{exec}, &pb.Ending{How: "exec"}},
		"a failed exec, then nothing": {[]event.Event{exec, {Kind: event.Staying}}, &pb.Ending{How: "unknown"}},
	} {
		parts := featuretest.Parts(t, os.Getpid(), new(featuretest.Connection))
		e := New(parts, NewLedger(nil))
		for i := range tc.events {
			e.Observe(&tc.events[i])
		}
		e.Finish()
		status := featuretest.Status(true, e)
		mayBeHigher := parts.Subject.Coverage().Has(coverage.HighestRSS)
		if !proto.Equal(status.Ending, tc.want) || status.HighestRSS == 0 || mayBeHigher != (tc.want.How == "unknown") {
			t.Errorf("%s: it ended as %v, at most %d resident, with %v", name, status.Ending, status.HighestRSS, parts.Subject.Coverage())
		}
	}
}

// What wait4 gives is the highest size of the process and of all its children.
func TestAParentsFigureIsExactOnlyIfNoChildCanHaveSetIt(t *testing.T) {
	const parent, child, megabyte = 10, 11, 1 << 20
	for reported, isExact := range map[uint64]bool{50 * megabyte: false, 60 * megabyte: true} {
		var last *pb.Reaped
		ledger := NewLedger(func(reaped *pb.Reaped) { last = reaped })
		ledger.begin(parent, 1, "PPid:\t9\n", true)
		ledger.raise(ledger.begin(child, 2, "Name:\tx\nPPid:\t10\n", true), 50*megabyte)
		ledger.Reaped(parent, unix.WaitStatus(unix.SIGSEGV), reported)
		if last.HighestIsExact != isExact || last.Ending.Signal != "SIGSEGV" || last.StartedNs != 1 {
			t.Errorf("with %d: %v", reported, last)
		}
	}
}

func TestAProcessThatHasExitedIsForgotten(t *testing.T) {
	ledger := NewLedger(func(reaped *pb.Reaped) { t.Errorf("listed %v", reaped) })
	ledger.end(ledger.begin(10, 1, "", true), &pb.Ending{How: "exit", Status: proto.Int32(0)})
	ledger.Reaped(10, 0, 0)
	if len(ledger.lives) != 0 {
		t.Errorf("%d processes are kept", len(ledger.lives))
	}
}
