package e2e

import (
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"nativehook/internal/linux/procfs"
)

// tracer returns the thread that traces any of the program's, or 0. inCall counts only one that is making it call a function.
func (p *runningProgram) tracer(inCall bool) int {
	for _, tid := range procfs.IDs(procfs.Path(p.pid, "task")) {
		status := procfs.ReadStatus(tid)
		tracer := status.Numbers("TracerPid")
		if len(tracer) == 0 || tracer[0] == 0 {
			continue
		}
		// Nearly all signals are blocked only during a call.
		if blocked := status.Words("SigBlk"); !inCall || len(blocked) > 0 && strings.HasPrefix(blocked[0], "ffff") {
			return tracer[0]
		}
	}
	return 0
}

// awaitTracer looks without a pause. It returns 0 if the recorder ends before a tracer is seen.
func (p *runningProgram) awaitTracer(r recorder, inCall bool) int {
	for !hasEnded(r.Process.Pid) {
		if tracer := p.tracer(inCall); tracer != 0 {
			return tracer
		}
	}
	return 0
}

func hasEnded(pid int) bool {
	state := procfs.Status(pid, "State")
	return len(state) == 0 || state[0] == "Z"
}

// watchDeputies returns a function that waits until the recorder and every process that it starts have ended.
func (r recorder) watchDeputies(t *testing.T) (wait func()) {
	ended, inherited, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	r.ExtraFiles = []*os.File{nil, inherited} // a deputy's descriptor 3 is replaced
	return func() {
		defer ended.Close()
		_ = inherited.Close()
		_, _ = io.ReadAll(ended)
	}
}

// Each kill comes the moment that a thread is seen to be traced, or up to 2 ms later.
func TestProgramSurvivesDeathDuringInjection(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	dawdle := func() {
		wait := time.Duration(random.IntN(2)*random.IntN(2000)) * time.Microsecond
		for began := time.Now(); time.Since(began) < wait; {
		}
	}
	killDaemon := func(p *runningProgram, r recorder) bool {
		tracer := p.awaitTracer(r, false)
		dawdle()
		_ = r.Process.Kill()
		return tracer != 0
	}
	attachBriefly := func(t *testing.T, r recorder) {
		r.Args = append(r.Args, "--duration", "1ms")
		startUntilCleanup(t, r.Cmd)
	}
	killTracerInCall := func(t *testing.T, p *runningProgram, r recorder) bool {
		attachBriefly(t, r)
		tracer := p.awaitTracer(r, true)
		dawdle()
		return tracer != 0 && syscall.Kill(tracer, syscall.SIGKILL) == nil
	}
	for name, death := range map[string]struct {
		scenario string
		kill     func(*testing.T, *runningProgram, recorder) (inTime bool)
	}{
		"of the daemon as it attaches": {"obey", func(t *testing.T, p *runningProgram, r recorder) bool {
			attachBriefly(t, r)
			return killDaemon(p, r)
		}},
		"of the daemon as it checks for leaks": {"obey", func(t *testing.T, p *runningProgram, r recorder) bool {
			r.Args = append(r.Args, "--leak-check")
			r.attach(t)
			_ = r.Process.Signal(syscall.SIGINT)
			return killDaemon(p, r)
		}},
		"of the tracer of a waiting thread":   {"obey", killTracerInCall},
		"of the tracer of a computing thread": {"computes", killTracerInCall},
	} {
		t.Run(name, func(t *testing.T) {
			p := startScenario(t, death.scenario)
			for hits, tries := 0, 0; hits < *attachCycles; tries++ {
				if tries == 50**attachCycles {
					t.Fatalf("only %d of %d kills came in time", hits, tries)
				}
				r := newAttacher(t, p.pid)
				awaitDeputies := r.watchDeputies(t)
				if death.kill(t, p, r) {
					hits++
				}
				_ = r.Wait()
				p.ask(t, "k")
				awaitDeputies()
				waitUntil(t, "no thread is traced", func() bool { return p.tracer(false) == 0 })
			}
			p.expectStillAttachable(t)
		})
	}
}

func (p *runningProgram) expectStillAttachable(t *testing.T) {
	t.Helper()
	r := newAttacher(t, p.pid)
	end := r.attach(t)
	p.ask(t, "k")
	end(syscall.SIGINT)
	r.report(t).expectThrough(t, map[string]blocks{"known_calls": knownCalls})
	p.expectRestored(t)
	p.expectCleanExit(t)
}
