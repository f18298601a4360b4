package e2e

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/procfs"
	"nativehook/internal/testing/testkit"
)

var attachCycles = flag.Int("attach-cycles", 10, "how often to attach to each busy program")

// A runningProgram is a scenario of running.c.
type runningProgram struct {
	*exec.Cmd
	pid    int
	input  io.WriteCloser
	output *bufio.Reader
}

func startRunning(t *testing.T, cmd *exec.Cmd) *runningProgram {
	t.Helper()
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	cmd.Stderr = os.Stderr
	startUntilCleanup(t, cmd)
	p := &runningProgram{cmd, cmd.Process.Pid, input, bufio.NewReader(output)}
	if line, _ := p.output.ReadString('\n'); line != "ready\n" {
		t.Fatalf("%v says %q", cmd.Args, line)
	}
	return p
}

func startUntilCleanup(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
}

func startScenario(t *testing.T, scenario string, flags ...string) *runningProgram {
	t.Helper()
	plugin := buildProgram(t, "plugin.c", "-shared", "-fPIC", "-DNAME=in_plugin", "-DFRAME_BYTES=64")
	return startRunning(t, exec.Command(buildProgram(t, "running.c", flags...), scenario, plugin))
}

// ask sends commands of one letter, and returns the last answer.
func (p *runningProgram) ask(t *testing.T, commands string) (answer string) {
	t.Helper()
	for _, command := range commands {
		_, err := fmt.Fprintf(p.input, "%c\n", command)
		if err == nil {
			answer, err = p.output.ReadString('\n')
		}
		if err != nil {
			t.Fatalf("the program does not answer: %v, %v", err, p.Wait())
		}
	}
	return strings.TrimSpace(answer)
}

func (p *runningProgram) expectRestored(t *testing.T) {
	t.Helper()
	maps, _ := os.ReadFile(procfs.Path(p.pid, "maps"))
	if answer := p.ask(t, "b"); answer != "restored" || strings.Contains(string(maps), "/memfd:nativehook") {
		t.Errorf("the program is %s, and maps:\n%s", answer, maps)
	}
}

func (p *runningProgram) expectCleanExit(t *testing.T) {
	t.Helper()
	_ = p.input.Close()
	if err := p.Wait(); err != nil {
		t.Errorf("the program ended with %v", err)
	}
}

func newAttacher(t *testing.T, pid int, options ...string) recorder {
	trace := filepath.Join(t.TempDir(), "out.htrace")
	return recorder{testkit.Command(t, testkit.Binary(t), append([]string{"record", "-o", trace, "-p", strconv.Itoa(pid)}, options...)...), trace}
}

// attach returns once recording has begun. The function that it returns sends a signal, if not 0, and waits for the end.
func (r recorder) attach(t *testing.T) (end func(syscall.Signal) string) {
	t.Helper()
	pipe, _ := r.StderrPipe()
	startUntilCleanup(t, r.Cmd)
	messages := bufio.NewReader(pipe)
	if line, _ := messages.ReadString('\n'); !strings.Contains(line, "attached") {
		t.Fatalf("attaching: %s", line)
	}
	return func(signal syscall.Signal) string {
		t.Helper()
		_ = r.Process.Signal(signal)
		rest, _ := io.ReadAll(messages)
		if err := r.Wait(); err != nil && signal != syscall.SIGKILL || strings.Contains(string(rest), "keeps our hooks") {
			t.Fatalf("record ended with %v: %s", err, rest)
		}
		return string(rest)
	}
}

var knownCalls = blocks{1005, 100000 + 100 + 300 + 50 + 10 + 640, 300 + 50 + 10 + 640}

func TestAttachCountsExactly(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"lazy": {"-Wl,-z,lazy"}, "read-only GOT": {"-fno-plt", "-Wl,-z,now,-z,relro"}, "fixed address": {"-fno-pie", "-no-pie"},
	} {
		t.Run(name, func(t *testing.T) {
			p := startScenario(t, "obey", flags...)
			sampled := newAttacher(t, p.pid, "--sample", "1M")
			for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
				r := newAttacher(t, p.pid, "--check-walks")
				end := r.attach(t)
				p.ask(t, "kpf")
				end(signal)
				report := r.report(t)
				report.expectSound(t)
				if len(report.Processes) != 2 {
					t.Errorf("recorded %+v, want the process and the child that it forked", report.Processes)
				}
				for _, process := range report.Processes {
					report.only(process.PID).expectThrough(t, map[string]blocks{"known_calls": knownCalls})
				}
				if own := slices.DeleteFunc(report.stacksThrough("malloc", "in_plugin"), func(s heapStack) bool { return s.Bytes != 777 }); len(own) != 1 || report.Health.Unknown != 0 {
					t.Errorf("the plugin's stacks are %v, health %+v", own, report.Health)
				}
				if signal == syscall.SIGINT { // what a sampled recording leaves behind must not affect the next
					end = sampled.attach(t)
					p.ask(t, "k")
					end(signal)
				}
			}
			if name != "fixed address" { // where malloc's address is in the program
				p.expectRestored(t)
			}
			p.expectCleanExit(t)
		})
	}
}

func TestAttachKeepsASleepAndEndsWithTheProcess(t *testing.T) {
	p := startScenario(t, "sleeps")
	r := newAttacher(t, p.pid)
	r.attach(t)(0)
	p.expectCleanExit(t)
	r.report(t).expectThrough(t, map[string]blocks{"known_calls": knownCalls})
}

func TestAttachWithLeakCheck(t *testing.T) {
	p := startScenario(t, "obey")
	r := newAttacher(t, p.pid, "--leak-check")
	end := r.attach(t)
	p.ask(t, "l")
	end(syscall.SIGINT)
	if got, want := r.leakSums(t), (leakSums{4321, 0, 1234}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	p.expectRestored(t)
}

func TestAttachAcrossNamespaces(t *testing.T) {
	unshare := []string{"--user", "--map-root-user", "--pid", "--mount", "--net", "--fork", "--kill-child", "--mount-proc"}
	if err := exec.Command("unshare", append(unshare, "true")...).Run(); err != nil {
		testkit.Skip(t, testkit.NoPrivilege, "make namespaces:", err)
	}
	// The program is then at a path that exists only for it.
	const script = `exec 3<"$0" && mount -t tmpfs none /tmp && cat <&3 >/tmp/inside && chmod +x /tmp/inside && exec /tmp/inside obey`
	p := startRunning(t, exec.Command("unshare", append(unshare, "sh", "-c", script, buildProgram(t, "running.c"))...))
	for _, pid := range procfs.IDs("/proc") {
		if slices.Equal(procfs.Numbers(pid, "PPid"), []int{p.Process.Pid}) {
			p.pid = pid
		}
	}
	r := newAttacher(t, p.pid)
	end := r.attach(t)
	p.ask(t, "k")
	end(syscall.SIGINT)
	report := r.report(t)
	report.expectThrough(t, map[string]blocks{"known_calls": knownCalls})
	if len(report.Threads) != 1 || report.Threads[0].TID != p.pid || report.Processes[0].PID != p.pid {
		t.Errorf("process %d is reported as %+v, with threads %+v", p.pid, report.Processes, report.Threads)
	}
	p.expectRestored(t)
}

// asNobody makes a command run as another user, from a copy that the user can reach.
func asNobody(t *testing.T, cmd *exec.Cmd) (home string) {
	testkit.NeedRoot(t)
	home, _ = os.MkdirTemp("", "nativehook-nobody-")
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	testkit.MustRun(t, "cp", cmd.Path, home)
	testkit.MustRun(t, "chown", "-R", "65534", home)
	cmd.Path, cmd.Dir, cmd.Env = filepath.Join(home, filepath.Base(cmd.Path)), home, []string{"XDG_CACHE_HOME=" + home, "PATH=/usr/bin:/bin", "CC=" + os.Getenv("CC")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	return home
}

func TestAttachAsAndToAnotherUser(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(buildProgram(t, "running.c"), "obey")
	asNobody(t, cmd)
	p := startRunning(t, cmd)
	own := newAttacher(t, p.pid, "-o", "own.htrace")
	own.trace = filepath.Join(asNobody(t, own.Cmd), "own.htrace")
	for _, r := range []recorder{newAttacher(t, p.pid), own} {
		end := r.attach(t)
		p.ask(t, "k")
		end(syscall.SIGINT)
		r.report(t).expectThrough(t, map[string]blocks{"known_calls": knownCalls})
	}
	refused := newAttacher(t, startScenario(t, "obey").pid, "-o", "refused.htrace")
	asNobody(t, refused.Cmd)
	refused.expectRefusal(t, "belongs to user 0, and you are user 65534")
}

func (r recorder) expectRefusal(t *testing.T, reason string) {
	t.Helper()
	result := testkit.Capture(t, r.Cmd)
	if _, err := os.Stat(r.trace); err == nil || r.ProcessState.Success() || !strings.Contains(result.Stderr, reason) {
		t.Errorf("want a failure, no file and %q; got %v, %+v", reason, err, result)
	}
}

func TestAttachRefusals(t *testing.T) {
	start := func(t *testing.T, compiler string, flags ...string) *runningProgram {
		return startRunning(t, exec.Command(buildProgramWith(t, compiler, "running.c", flags...), "obey"))
	}
	for reason, prepare := range map[string]func(*testing.T) *runningProgram{
		"statically linked": func(t *testing.T) *runningProgram { return start(t, "cc", "-static") },
		"uses musl":         func(t *testing.T) *runningProgram { return start(t, "musl-gcc") },
		"another nativehook": func(t *testing.T) *runningProgram {
			p := start(t, "cc")
			newAttacher(t, p.pid).attach(t)
			return p
		},
		"already traced": func(t *testing.T) *runningProgram {
			p, seized, done := start(t, "cc"), make(chan error), make(chan struct{})
			t.Cleanup(func() { close(done) })
			go func() {
				runtime.LockOSThread()
				seized <- unix.PtraceSeize(p.pid)
				<-done
			}()
			if err := <-seized; err != nil {
				t.Fatal(err)
			}
			return p
		},
	} {
		t.Run(reason, func(t *testing.T) {
			p := prepare(t)
			newAttacher(t, p.pid).expectRefusal(t, reason)
			p.ask(t, "k")
		})
	}
}

func TestProgramUndoesAnAttachWhoseDaemonDied(t *testing.T) {
	p := startScenario(t, "obey")
	end := newAttacher(t, p.pid).attach(t)
	if answer := p.ask(t, "b"); answer != "hooked" {
		t.Errorf("while attached, the program is %s", answer)
	}
	end(syscall.SIGKILL)
	p.ask(t, "m")
	p.expectRestored(t)
}

// cycle attaches again and again. Every recording has to be sound, and some must have allocations.
func cycle(t *testing.T, pid int) {
	var allocations uint64
	for i := range *attachCycles {
		r := newAttacher(t, pid, "--duration", "40ms")
		r.attach(t)(0)
		if i%50 == 49 {
			t.Logf("%d cycles", i+1)
		}
		report := r.report(t)
		report.expectSound(t)
		if allocations += report.Totals.Allocations; t.Failed() {
			t.Fatalf("in cycle %d: %v", i, report.Notes)
		}
	}
	if t.Logf("%d allocations in %d cycles", allocations, *attachCycles); allocations == 0 {
		t.Error("nothing was recorded")
	}
}

func TestAttachCyclesOnABusyProgram(t *testing.T) {
	p := startScenario(t, "busy")
	before, resident := p.ask(t, "s"), procfs.Resident(p.pid)
	cycle(t, p.pid)
	t.Logf("malloc and free took %s before, %s after; resident %d KiB, then %d KiB", before, p.ask(t, "s"), resident>>10, procfs.Resident(p.pid)>>10)
	p.expectRestored(t)
	p.expectCleanExit(t)
}

func TestAttachCyclesOnRedis(t *testing.T) {
	testkit.Need(t, "redis-server", "redis-benchmark", "redis-cli")
	dir := t.TempDir()
	socket := filepath.Join(dir, "s")
	server := exec.Command("redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", dir)
	startUntilCleanup(t, server)
	waitUntil(t, "redis listens", func() bool { return exec.Command("redis-cli", "-s", socket, "ping").Run() == nil })
	const requests = 20000
	load := func(tests string) ([]byte, error) {
		return exec.Command("redis-benchmark", "-s", socket, "-n", strconv.Itoa(requests), "-c", "10", "--csv", "-t", tests).CombinedOutput()
	}
	before, _ := load("set")
	rounds, loaded := 0, make(chan error, 1)
	cycling, stop := context.WithCancel(t.Context())
	go func() {
		var err error
		for ; err == nil && cycling.Err() == nil; rounds++ {
			_, err = load("set,get,incr,lpush,lpop")
		}
		loaded <- err
	}()
	cycle(t, server.Process.Pid)
	stop()
	if err := <-loaded; err != nil {
		t.Fatal(err)
	}
	after, _ := load("set")
	t.Logf("%d requests; before:\n%safter:\n%s", 5*requests*rounds, before, after)
	for query, want := range map[string]int{"get counter:__rand_int__": requests * rounds, "llen mylist": 0, "strlen key:__rand_int__": 3} {
		if got := testkit.MustRun(t, "redis-cli", append([]string{"-s", socket}, strings.Fields(query)...)...); strings.TrimSpace(got) != strconv.Itoa(want) {
			t.Errorf("%s gives %s, want %d", query, got, want)
		}
	}
}
