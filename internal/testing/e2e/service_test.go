package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"nativehook/daemon"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/testing/testkit"
)

// A service is `nativehook serve`, with its sockets and its working directory on a stand-in device.
type service struct {
	*exec.Cmd
	device  *stockDevice
	control string
}

func (d *stockDevice) command(t *testing.T, program string, args ...string) *exec.Cmd {
	cmd := testkit.Command(t, program, args...)
	cmd.Dir, cmd.Env = d.dir, append(os.Environ(), "PATH="+d.dir+":"+os.Getenv("PATH"))
	return cmd
}

func (d *stockDevice) serve(t *testing.T, args ...string) *service {
	s := d.newService(t, append([]string{"sa", "--binder=", "--hook-socket", d.socket}, args...)...)
	s.start(t)
	return s
}

func (d *stockDevice) newService(t *testing.T, args ...string) *service {
	control := filepath.Join(d.dir, "control")
	return &service{d.command(t, testkit.Binary(t), append(args, "--socket", control)...), d, control}
}

func (s *service) start(t *testing.T) {
	t.Helper()
	log, _ := os.Create(filepath.Join(s.device.dir, "log"))
	defer log.Close()
	s.Stderr = log
	startUntilCleanup(t, s.Cmd)
	t.Cleanup(func() {
		if log := s.device.read("log"); t.Failed() {
			t.Log(log[max(0, len(log)-4000):])
		}
	})
	s.awaitLog(t, "listening on", 1)
}

func (s *service) awaitLog(t *testing.T, text string, times int) {
	t.Helper()
	waitUntil(t, "the service says "+text, func() bool { return strings.Count(s.device.read("log"), text) >= times })
}

func (s *service) ctlCommand(t *testing.T, args ...string) *exec.Cmd {
	return s.device.command(t, testkit.Binary(t), append([]string{"ctl", "--socket", s.control}, args...)...)
}

func expectResult(t *testing.T, cmd *exec.Cmd, status int, texts ...string) string {
	t.Helper()
	r := testkit.Capture(t, cmd)
	if r.Status != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(r.Stdout+r.Stderr, text) }) {
		t.Fatalf("%q gave %+v, want status %d and %q", cmd.Args[1:], r, status, texts)
	}
	return r.Stdout
}

func (s *service) ctl(t *testing.T, status int, text string, args ...string) string {
	t.Helper()
	return expectResult(t, s.ctlCommand(t, args...), status, text)
}

func (s *service) terminate(t *testing.T) {
	t.Helper()
	if _, err := s.Process.Signal(syscall.SIGTERM), s.Wait(); err != nil {
		t.Fatal(err)
	}
}

func (d *stockDevice) glob(pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(d.dir, pattern))
	return paths
}

func uniqueName(name string) string { return fmt.Sprint("com.example.", name, os.Getpid()) }

func TestService(t *testing.T) {
	t.Parallel()
	first := newStockDevice(t, testkit.Native, "4.1")
	for name, test := range map[string]func(*testing.T, *stockDevice){
		"eight sessions": testEightSessions, "cycles leave nothing": testServiceCycles, "rights": testCallersRights,
		"a config directory": testConfigDirectory, "after SIGKILL": testServiceKilled, "the native client": testServiceAttaches,
		"init": testStartedByInit, "plugin": testPlugin, "doctor": testDoctor,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, first.another(t, "4.1"))
		})
	}
}

func testEightSessions(t *testing.T, d *stockDevice) {
	s := d.serve(t)
	if len(d.glob("hook")) > 0 {
		t.Error("the hook socket is bound before any session")
	}
	var apps []*testkit.Talker
	for i := range 8 {
		apps = append(apps, d.startApp(t, fmt.Sprint(uniqueName("eight"), "_", i), "all"))
		s.ctl(t, 0, "is recording", "start", "-p", pidOf(apps[i]), "-o", fmt.Sprint(i, ".htrace"), fmt.Sprint("--events=", i%2 == 1))
	}
	for _, app := range apps {
		app.Expect(t, "done")
	}
	s.ctl(t, 0, "8 sessions", "status")
	s.ctl(t, 1, "being recorded already", "start", "-p", pidOf(apps[0]))
	s.ctl(t, 1, "another session is writing", "start", "-p", pidOf(d.startApp(t, "ninth", "all")), "-o", "1.htrace")
	s.ctl(t, 1, "no session of yours", "stop", "-n", "nobody")
	s.ctl(t, 2, "smb_pages is -1", "start", "-p", pidOf(apps[0]), "--set", "smb_pages=-1")
	s.ctl(t, 2, "speaks the wire of 4.1", "start", "-p", pidOf(apps[0]), "--dialect", "6.0")
	s.ctl(t, 2, "does not take", "stop", "-p", "1", "--events")
	_ = apps[2].Process.Kill()
	s.awaitLog(t, "session 3: finished", 1)
	s.ctl(t, 0, "222 allocations", "stop", "-n", uniqueName("eight")+"_5")
	readTraces(t, filepath.Join(d.dir, "5.htrace")).expectScenario(t, exactBlocks)
	s.ctl(t, 0, "6 sessions", "status")
	s.terminate(t)
	for i, app := range apps {
		readTraces(t, filepath.Join(d.dir, fmt.Sprint(i, ".htrace"))).expectScenario(t, []map[string]blocks{roundedBlocks, exactBlocks}[i%2])
		if i != 2 {
			app.Expect(t, "unhooked")
		}
	}
	if left := slices.Concat(d.glob("hook"), d.glob("control"), d.glob(".nativehook*")); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
	s.ctl(t, 1, "no service answers", "status")
}

// holdings are the service's descriptors, its mappings of files, and its goroutines.
func (s *service) holdings(t *testing.T) [3]int {
	conn, err := net.Dial("unix", s.control)
	mustSucceed(t, err)
	defer conn.Close()
	mustSucceed(t, json.NewEncoder(conn).Encode(daemon.Request{Verb: "status"}))
	text, _ := io.ReadAll(conn) // to its end, so that the service has closed this connection
	var reply daemon.Reply
	mustSucceed(t, json.Unmarshal(text, &reply))
	maps, _ := os.ReadFile(procfs.Path(s.Process.Pid, "maps"))
	return [3]int{len(procfs.IDs(procfs.Path(s.Process.Pid, "fd"))), strings.Count(string(maps), " /"), reply.Goroutines}
}

func testServiceCycles(t *testing.T, d *stockDevice) {
	const lanes, rounds = 10, 50
	s := d.serve(t)
	var apps []*testkit.Talker
	for range lanes {
		apps = append(apps, d.startApp(t, "app", "few"))
	}
	cycle := func(t *testing.T, app *testkit.Talker) {
		request := daemon.Request{Verb: "start", Dir: d.dir, Config: "expand_pids: " + pidOf(app) + " blocked: true smb_pages: 16"}
		if _, err := daemon.Call(s.control, request); err != nil {
			t.Error(err)
		}
		app.Expect(t, "done")
		request.Verb = "stop"
		if reply, err := daemon.Call(s.control, request); err != nil || reply.Sessions[0].Processes[0].Heap.Allocations != 10 {
			t.Errorf("%v: %+v", err, reply)
		}
		app.Expect(t, "unhooked")
	}
	cycle(t, apps[0])
	before := s.holdings(t)
	done := make(chan bool)
	for _, app := range apps {
		go func() {
			defer func() { done <- true }()
			for i := 0; i < rounds && !t.Failed(); i++ {
				cycle(t, app)
			}
		}()
	}
	for range apps {
		<-done
	}
	waitUntil(t, fmt.Sprint("descriptors, mappings and goroutines are back at ", before), func() bool {
		now := s.holdings(t)
		return now[0] <= before[0] && now[1] <= before[1] && now[2] <= before[2]
	})
	// Tables outside Go's heap are anonymous mappings, which would add up by the hundred.
	if maps, _ := os.ReadFile(procfs.Path(s.Process.Pid, "maps")); strings.Count(string(maps), "\n") > 200 {
		t.Errorf("the mappings are:\n%s", maps)
	}
	t.Logf("holdings %v, resident %d KiB", before, procfs.Resident(s.Process.Pid)>>10)
	readTraces(t, d.glob("app.*.htrace")...).expectThrough(t, map[string]blocks{"leak": {100, 10000, 10000}})
}

func testCallersRights(t *testing.T, d *stockDevice) {
	testkit.NeedRoot(t)
	const user, group = 61001, 61002
	as := func(cmd *exec.Cmd, uid uint32) *exec.Cmd {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid, Groups: []uint32{group}}}
		return cmd
	}
	testkit.MustRun(t, "sh", "-c", `cd "$1" && chmod 755 . && cp "$2" app && mkdir -m 770 ours && chgrp "$3" ours && echo older > ours/roots && mkfifo -m 666 ours/pipe`,
		"sh", d.dir, newStockDevice(t, testkit.Native, "6.0").app, strconv.Itoa(group))
	d.app = filepath.Join(d.dir, "app")
	s, roots := d.serve(t, "--dialect", "6.0"), d.startApp(t, "app", "few")
	mine := testkit.StartTalker(t, as(testkit.Command(t, d.app, d.socket, "all"), user))
	mine.Expect(t, "ready")
	s.ctl(t, 0, "is recording", "start", "-p", pidOf(roots))
	for args, want := range map[string]string{
		"start -o ours/a -p " + pidOf(d.startApp(t, "app", "few")): "may not record",
		"start -o ours/a --startup x":                              "only root may wait",
		"start -o a -p " + pidOf(mine):                             "permission denied",
		"start -o ours/roots -p " + pidOf(mine):                    "permission denied",
		"start -o ours/pipe -p " + pidOf(mine):                     "not a regular file",
		"start -o /dev/stderr -p " + pidOf(mine):                   "not a regular file",
		"stop -p " + pidOf(roots):                                  "no session of yours",
	} {
		expectResult(t, as(s.ctlCommand(t, strings.Fields(args)...), user), 1, want)
	}
	expectResult(t, as(s.ctlCommand(t, "status"), user), 0, " 0 sessions")
	expectResult(t, as(s.ctlCommand(t, "start", "-p", pidOf(mine), "-o", "ours/a.htrace", "--events", "--set", "max_file_size=16K", "--set", "dump_nmd=true"), user), 0)
	mine.Expect(t, "done")
	expectResult(t, as(s.ctlCommand(t, "stop", "-p", pidOf(mine)), user+5), 1, "no session of yours")
	expectResult(t, as(s.ctlCommand(t, "stop", "-p", pidOf(mine)), user), 0, "222 allocations")
	parts, nmd := d.glob("ours/a*"), d.glob("ours/nmd*")
	if len(parts) < 2 || len(nmd) != 1 || d.read("ours/roots") != "older\n" {
		t.Errorf("the files are %q", d.glob("ours/*"))
	}
	for _, path := range append(nmd, parts...) {
		if info, _ := os.Stat(path); info.Sys().(*syscall.Stat_t).Uid != user {
			t.Errorf("%s is not the caller's", path)
		}
	}
	readTraces(t, parts...).expectThrough(t, exactBlocks)
}

func expectAttached(t *testing.T, path, want string) {
	t.Helper()
	if text := testkit.MustRun(t, testkit.QuickBinary(t), "report", "--format", "json", path); !regexp.MustCompile(`"attached": ?"` + want + `"`).MatchString(text) {
		t.Errorf("%s does not say that it was attached by %s", path, want)
	}
}

func testConfigDirectory(t *testing.T, d *stockDevice) {
	const settings = "blocked = true\nfp_unwind = true\nmax_stack_depth = 100\nsmb_pages = 64\nmemtrace_enable = true\n"
	early, late, added := uniqueName("early"), uniqueName("late"), uniqueName("added")
	_ = os.Mkdir(filepath.Join(d.dir, "apps"), 0o755)
	d.write(t, "apps/a.toml", settings+fmt.Sprintf("process_name = %q", late))
	d.write(t, "apps/b.toml", "smb_pagez = 1")
	d.write(t, "apps/"+early+".toml", settings+"startup_mode = true\nmax_files = 1")
	s := d.serve(t, "--config-dir", "apps")
	s.awaitLog(t, `skipping apps/b.toml: line 1: unknown key "smb_pagez"`, 1)
	s.awaitLog(t, early+" is recorded from its start", 1)
	s.ctl(t, 1, "only one name", "start", "--startup", "other")
	for run := range 3 {
		d.startApp(t, early, "all", "now", "exit").Expect(t, "done")
		s.awaitLog(t, "finished", run+1)
		waitUntil(t, "the session has gone", func() bool { return strings.Contains(s.ctl(t, 0, "", "status"), " 0 sessions") })
	}
	lateApp, addedApp := d.startApp(t, late, "all"), d.startApp(t, added, "all")
	lateApp.Expect(t, "done")
	d.write(t, "apps/"+added, settings)
	_, _ = os.Remove(filepath.Join(d.dir, "apps/a.toml")), s.Process.Signal(syscall.SIGHUP)
	lateApp.Expect(t, "unhooked")
	addedApp.Expect(t, "done")
	s.terminate(t)
	for name, want := range map[string][]string{early: {"startup", "startup"}, late: {"signal"}, added: {"signal"}} {
		paths := d.glob(name + ".*.htrace")
		if len(paths) != len(want) {
			t.Fatalf("%s has the files %q, want %d", name, paths, len(want))
		}
		for i, path := range paths {
			readTraces(t, path).expectScenario(t, exactBlocks)
			expectAttached(t, path, want[i])
		}
	}
	if got, want := d.read("libc.hook_mode"), "startup:"+early+"\nstartup:disabled\n"; got != want {
		t.Errorf("the parameter was %q, want %q", got, want)
	}
}

func testServiceKilled(t *testing.T, d *stockDevice) {
	s, app := d.serve(t), d.startApp(t, "app", "all")
	s.ctl(t, 0, "", "start", "-p", pidOf(app), "-o", d.output)
	s.ctl(t, 0, "", "start", "--startup", uniqueName("unborn"))
	s.ctl(t, 0, "waiting", "status")
	expectResult(t, d.newService(t, "serve", "--hook-socket", d.socket).Cmd, 1, "another daemon is listening")
	app.Expect(t, "done")
	waitUntil(t, "the events are in the file", func() bool {
		return strings.Contains(testkit.Run(t, testkit.Binary(t), "report", "--format", "folded", d.output).Stdout, "from_script")
	})
	_, _ = s.Process.Kill(), s.Wait()
	if r := readTraces(t, d.output); !r.Incomplete || r.Totals.Allocations != 222 {
		t.Errorf("incomplete is %v, with %+v", r.Incomplete, r.Totals)
	}
	s = d.serve(t)
	if got := d.read("libc.hook_mode"); got != "startup:"+uniqueName("unborn")+"\nstartup:disabled\n" || len(d.glob("hook")) > 0 {
		t.Errorf("the parameter was %q, and the sockets are %q", got, d.glob("hook"))
	}
	for range 2 { // the second time, the socket has been taken away
		app = d.startApp(t, "app", "all")
		s.ctl(t, 0, "", "start", "-p", pidOf(app), "-o", d.output)
		app.Expect(t, "done")
		s.ctl(t, 0, "222 allocations", "stop", "-p", pidOf(app))
		_ = os.Remove(d.socket)
	}
	s.terminate(t)
}

func testServiceAttaches(t *testing.T, d *stockDevice) {
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); len(scope) > 0 && scope[0] != '0' && os.Geteuid() != 0 {
		testkit.Skip(t, testkit.NoPrivilege, "Yama forbids attaching")
	}
	_, _ = os.Remove(filepath.Join(d.dir, "param")), os.Mkdir(filepath.Join(d.dir, "apps"), 0o755)
	name, program := uniqueName("linux"), buildProgram(t, "lifetime.c")
	d.write(t, "apps/"+name, "statistics_interval = 1")
	s := d.newService(t, "serve", "--config-dir", "apps")
	s.start(t)
	for i, name := range []string{"chosen", name} {
		cmd := testkit.Command(t, program, "obeys")
		cmd.Args[0] = name
		input, _ := cmd.StdinPipe()
		output, _ := cmd.StdoutPipe()
		startUntilCleanup(t, cmd)
		var pid, answer string
		if _, _ = fmt.Fscan(output, &pid); i == 0 {
			expectResult(t, d.command(t, testkit.Binary(t), "doctor", "-p", pid, "--", program), 0, "ok    client library", "chosen can be recorded", "ok    program")
			s.ctl(t, 0, "is recording", "start", "-p", pid)
		}
		s.awaitLog(t, ": recording "+name, 1)
		_, _ = fmt.Fprintln(input, 1000)
		_, _ = fmt.Fscan(output, &answer)
		s.ctl(t, 0, "next: nativehook report", "stop", "-p", pid)
		if got := sumStacks(readTraces(t, d.glob(name+".*.htrace")...).stacksThrough("malloc", "in_parent")); got.Allocations != 1000 {
			t.Errorf("%s: %+v", name, got)
		}
	}
	static := d.startApp(t, "app", "all")
	s.ctl(t, 1, "statically linked", "start", "-p", pidOf(static))
	expectResult(t, d.command(t, testkit.Binary(t), "doctor", "-p", pidOf(static), "--", d.app), 1, "FAIL  process", "FAIL  program", "statically linked")
	s.terminate(t)
}
