package daemon

import (
	"os"
	"strings"
	"testing"
	"time"

	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/record"
	"nativehook/daemon/internal/subject"
	"nativehook/hook"
	"nativehook/internal/event"
	"nativehook/internal/formats/trace"
	"nativehook/unwind"
)

func TestAPanicEndsOnlyItsRecording(t *testing.T) {
	rig := newNativeRig(t)
	<-rig.serve(panickingTarget(), rig.equipStock(new(hook.Stock))).ended
	if err := rig.Finish(); err != nil || !strings.Contains(rig.warnings, "nativehook failed: a fault of ours") {
		t.Fatalf("%v, with the warnings %q", err, rig.warnings)
	}
	if p := must(trace.Read(rig.Paths(), trace.Options{})); len(p.Unrecorded) != 1 || int(p.Unrecorded[0].PID) != os.Getpid() {
		t.Errorf("unrecorded are %+v", p.Unrecorded)
	}
}

func panickingTarget() record.Target {
	return record.Target{Client: new(panickingClient), Facts: subject.Facts{
		Process: access.Process{PID: os.Getpid()}, Arch: unwind.AMD64, Info: subject.Describe(os.Getpid(), "native", "launch"),
	}}
}

type panickingClient struct{ stopped bool }

func (*panickingClient) Traits() event.Traits           { return event.Traits{} }
func (*panickingClient) Drain(func(*event.Event)) error { panic("a fault of ours") }
func (*panickingClient) Wait(time.Duration)             {}
func (*panickingClient) Wake()                          {}
func (c *panickingClient) Stop()                        { c.stopped = true }
func (c *panickingClient) Ended() bool                  { return c.stopped }
func (*panickingClient) Lost() uint64                   { return 0 }
func (*panickingClient) Close() error                   { return nil }
func (*panickingClient) SendRunsTo(func(*event.Run))    {}
func (*panickingClient) IsHeldUp() bool                 { return false }
