package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"nativehook/internal/testing/testkit"
)

func TestProgramThatDiesWhileThreadsLog(t *testing.T) {
	program := buildProgram(t, "lifetime.c")
	for _, signal := range []syscall.Signal{0, syscall.SIGKILL, syscall.SIGTERM} {
		for range 3 {
			report, _ := recordAsBare(t, nil, program, "dies", fmt.Sprint(int(signal)))
			report.expectThrough(t, map[string]blocks{"in_parent": {1000, 100000, 100000}})
			if busy := sumStacks(report.stacksThrough("malloc", "busy")); busy.Leaked > 8 || report.Health.Lost > 8 || report.Incomplete {
				t.Errorf("signal %d: eight threads left %+v, with %+v", signal, busy, report.Health)
			}
		}
	}
}

// An obedient is a recorded program that allocates when told to.
type obedient struct {
	recorder
	t      *testing.T
	pid    int
	input  io.WriteCloser
	output *bufio.Reader
	stderr string // a file, since the program may outlive the recorder
}

func startObedient(t *testing.T, r recorder) *obedient {
	o := &obedient{recorder: r, t: t, stderr: filepath.Join(t.TempDir(), "stderr")}
	stdin, input, _ := os.Pipe()
	output, stdout, _ := os.Pipe()
	stderr, _ := os.Create(o.stderr)
	r.Stdin, r.Stdout, r.Stderr, r.SysProcAttr = stdin, stdout, stderr, &syscall.SysProcAttr{Setsid: true}
	if err := r.Start(); err != nil {
		t.Fatal(err)
	}
	for _, theirs := range []*os.File{stdin, stdout, stderr} {
		theirs.Close()
	}
	t.Cleanup(func() { input.Close(); output.Close() })
	o.input, o.output = input, bufio.NewReader(output)
	if _, err := fmt.Fscanln(o.output, &o.pid); err != nil {
		t.Fatal(err, o.messages())
	}
	return o
}

func (o *obedient) messages() string {
	text, _ := os.ReadFile(o.stderr)
	return string(text)
}

func (o *obedient) allocate(count int) {
	o.t.Helper()
	fmt.Fprintln(o.input, count)
	if line, err := o.output.ReadString('\n'); line != "done\n" {
		o.t.Fatalf("the program answered %q, %v; %s", line, err, o.messages())
	}
}

func (o *obedient) signal(signal syscall.Signal) {
	if err := o.Process.Signal(signal); err != nil {
		o.t.Fatal(err)
	}
}

// finish lets the program exit, and returns how the recorder ended.
func (o *obedient) finish() string {
	o.input.Close()
	_ = o.Wait()
	return o.ProcessState.String()
}

func (o *obedient) recorded() uint64 {
	return sumStacks(o.report(o.t).stacksThrough("malloc", "in_parent")).Allocations
}

func TestDaemonKilled(t *testing.T) {
	program := buildProgram(t, "lifetime.c")
	for _, options := range [][]string{nil, {"--events"}} {
		o := startObedient(t, newRecorder(t, options, program, "obeys"))
		o.allocate(7)
		waitUntil(t, "the growing file holds a few events", func() bool { return o.recorded() == 7 })
		o.signal(syscall.SIGKILL)
		_ = o.Wait()
		o.allocate(300000)
		if report := o.report(t); !report.Incomplete || o.recorded() != 7 {
			t.Errorf("%v: the cut file has %+v, incomplete %v", options, report.Totals, report.Incomplete)
		}
	}
}

func TestDaemonStopped(t *testing.T) {
	t.Parallel() // it waits out the client's patience
	for _, options := range [][]string{nil, {"--events"}, {"--set", "blocked=false"}} {
		o := startObedient(t, newRecorder(t, options, buildProgram(t, "lifetime.c"), "obeys"))
		o.allocate(10)
		o.signal(syscall.SIGSTOP)
		o.allocate(300000)
		o.signal(syscall.SIGCONT)
		waitUntil(t, "the daemon has caught up", func() bool { return o.recorded() > 10 })
		o.allocate(90)
		status, report := o.finish(), o.report(t)
		needsDaemon := options != nil // or it counts them itself
		if lost := report.Health.Lost; status != "exit status 0" || (lost > 0) != needsDaemon || o.recorded()+lost != 300100 || !strings.Contains(o.messages(), fmt.Sprint(lost, " events lost")) {
			t.Errorf("%q: %s, %d recorded and %d lost; %s", options, status, o.recorded(), lost, o.messages())
		}
	}
}

func TestSignalsReachTheProgram(t *testing.T) {
	program := buildProgram(t, "lifetime.c")
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGUSR1} {
		o := startObedient(t, newRecorder(t, nil, program, "obeys"))
		o.allocate(5)
		o.signal(signal)
		if _ = o.Wait(); o.ProcessState.Sys().(syscall.WaitStatus).Signal() != signal || o.recorded() != 5 || o.report(t).Incomplete {
			t.Errorf("%v: %v, %d recorded", signal, o.ProcessState, o.recorded())
		}
	}
}

func TestSecondInterruptEndsOnlyTheRecording(t *testing.T) {
	o := startObedient(t, newRecorder(t, nil, buildProgram(t, "lifetime.c"), "obeys", "ignore interrupts"))
	o.allocate(5)
	waitUntil(t, "the recording ends", func() bool {
		_ = o.Process.Signal(syscall.SIGINT)
		return strings.Contains(o.messages(), "next: nativehook report")
	})
	_ = o.Wait()
	o.allocate(300000)
	if !strings.Contains(o.messages(), "interrupted twice") || o.recorded() != 5 || o.report(t).Incomplete {
		t.Errorf("%d recorded; %s", o.recorded(), o.messages())
	}
}

func TestDurationEndsOnlyTheRecording(t *testing.T) {
	o := startObedient(t, newRecorder(t, []string{"--duration", "1s"}, buildProgram(t, "lifetime.c"), "obeys"))
	waitUntil(t, "the recording ends", func() bool { return strings.Contains(o.messages(), "the program runs on") })
	o.allocate(300000)
	if status := o.finish(); status != "exit status 0" || o.recorded() != 0 || o.report(t).Incomplete {
		t.Errorf("%s, %d recorded", status, o.recorded())
	}
}

func TestFullDisk(t *testing.T) {
	r := newRecorder(t, []string{"--events"}, buildProgram(t, "lifetime.c"), "obeys")
	o := startObedient(t, r)
	o.allocate(7)
	waitUntil(t, "the file holds a few events", func() bool { return o.recorded() == 7 })
	if err := unix.Prlimit(o.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 100000, Max: 100000}, nil); err != nil {
		t.Fatal(err)
	}
	o.allocate(300000)
	if status := o.finish(); status != "exit status 1" || !strings.Contains(o.messages(), r.trace+": file too large") || o.recorded() < 7 || !o.report(t).Incomplete {
		t.Errorf("%s, %d recorded; %s", status, o.recorded(), o.messages())
	}
}

func TestFailedStartsNameTheCauseAndLoseNothing(t *testing.T) {
	dir := t.TempDir()
	kept := putFile(t, dir, "kept.htrace", "an older recording")
	cases := map[string][]string{
		"program not found":         {"-o", kept, "--", "no-such-program"},
		"statically linked":         {"-o", kept, "--", buildProgram(t, "counting.c", "-static")},
		"permission denied":         {"-o", kept, "--", kept},
		"no such file or directory": {"-o", filepath.Join(dir, "missing", "out"), "--", "true"},
		"is a directory":            {"-o", dir, "--", "true"},
		"no space left on device":   {"-o", "/dev/full", "--", "true"},
		"max_stack_depth":           {"-o", kept, "--set", "max_stack_dept=3", "--", "true"},
		"say what to record":        {"-o", kept},
	}
	if setuid := buildProgram(t, "counting.c"); os.Chown(setuid, 65534, 65534) == nil && os.Chmod(setuid, 0o755|os.ModeSetuid) == nil {
		cases["setuid"] = []string{"-o", kept, "--", setuid}
	}
	for cause, args := range cases {
		result := testkit.Run(t, testkit.Binary(t), append([]string{"record"}, args...)...)
		entries, _ := os.ReadDir(dir)
		if result.Status < 1 || !strings.Contains(result.Stderr, cause) || contentsOf(t, kept) != "an older recording" || len(entries) != 1 {
			t.Errorf("%s: %+v, leaving %v", cause, result, entries)
		}
	}
}

func TestTraceIsPrivateAndFollowsNoLink(t *testing.T) {
	r := newRecorder(t, nil, "cat")
	victim := putFile(t, t.TempDir(), "victim", "untouched")
	if err := os.Symlink(victim, r.trace); err != nil {
		t.Fatal(err)
	}
	r.Stdin = bytes.NewBufferString("through\n")
	result := testkit.Capture(t, r.Cmd)
	if info, err := os.Lstat(r.trace); err != nil || info.Mode() != 0o600 || contentsOf(t, victim) != "untouched" || result.Stdout != "through\n" {
		t.Errorf("the trace is %v, %v; %+v", info, err, result)
	}
}

func TestStatusLineOnlyOnATerminal(t *testing.T) {
	testkit.Need(t, "script")
	t.Setenv("TERM", "xterm")
	t.Setenv("NATIVEHOOK", testkit.Binary(t))
	const command = `"$NATIVEHOOK" record -o /dev/null -- sleep 2`
	if onTerminal := testkit.MustRun(t, "script", "-qec", command, "/dev/null"); !strings.Contains(onTerminal, "events/s, live heap") {
		t.Errorf("the terminal shows %q", onTerminal)
	}
	if piped := testkit.Run(t, "sh", "-c", command); strings.Contains(piped.Stderr, "events/s") || piped.Stdout != "" {
		t.Errorf("a pipe gets %+v", piped)
	}
}
