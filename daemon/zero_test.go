package daemon

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/record"
	"nativehook/internal/event"
	"nativehook/internal/formats/trace"
	"nativehook/unwind"
)

func TestZeroOptionsWork(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)

	socket := filepath.Join(dir, "control")
	service := must(Serve(ServiceOptions{Socket: socket}))
	if _, err := Call(socket, Request{Verb: "status"}); err != nil {
		t.Error(err)
	}
	if _, err := Call(socket, Request{Verb: "start", Client: "stock", Config: "process_name: 'absent' startup_mode: true"}); err == nil {
		t.Error("a stock session starts with no release")
	}
	if err := service.Close(); err != nil {
		t.Error(err)
	}

	session := must(NewSession(Options{}))
	if err := session.Begin(); err != nil || session.Finish() != nil {
		t.Fatal(err)
	}
	if _, err := trace.Read(session.Paths(), trace.Options{}); err != nil {
		t.Error(err)
	}

	if err := must(OpenHookSocket(HookSocketOptions{Socket: filepath.Join(dir, "hook")})).Close(); err != nil {
		t.Error(err)
	}

	listener := must(net.Listen("unix", filepath.Join(dir, "profilerd")))
	go func() { _ = must(listener.Accept()).Close() }()
	if err := RunPlugin(context.Background(), PluginOptions{Socket: listener.Addr().String()}); err == nil {
		t.Error("the plugin does not notice that hiprofilerd has hung up")
	}
}

func TestAPanicEndsOnlyItsRecording(t *testing.T) {
	rig := newNativeRig(t)
	<-rig.serve(panickingTarget()).ended
	if err := rig.Finish(); err != nil || !strings.Contains(rig.warnings, "nativehook failed: a fault of ours") {
		t.Fatalf("%v, with the warnings %q", err, rig.warnings)
	}
	if p := must(trace.Read(rig.Paths(), trace.Options{})); len(p.Unrecorded) != 1 || int(p.Unrecorded[0].PID) != os.Getpid() {
		t.Errorf("unrecorded are %+v", p.Unrecorded)
	}
}

func panickingTarget() record.Target {
	return record.Target{Process: access.Process{PID: os.Getpid()}, Client: new(panickingClient), Arch: unwind.AMD64, Info: record.Describe(os.Getpid(), "native", "launch")}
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
