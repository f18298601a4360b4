package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"nativehook/internal/linux/procfs"
	"nativehook/internal/testing/testkit"
)

const (
	startCode, stopPIDCode, stopNameCode, startFileCode, shortTableCode = 0, 1, 2, 3, 4
	pingCode                                                            = 0x5f504e47

	succeeded, refused = "status 0\n", "status -1\n"
)

// A parcel is built here with none of the service's own code.
type parcel struct {
	data   []byte
	file   *os.File
	fileAt int
}

func newRequest(values ...any) *parcel {
	const descriptor = "OHOS.NativeMemory.INativeMemoryProfilerSa"
	p := new(parcel).put(0x100, 0, len(descriptor))
	for _, letter := range descriptor + "\x00" {
		p.data = append(p.data, byte(letter), 0)
	}
	return p.put(values...)
}

func (p *parcel) put(values ...any) *parcel {
	for _, value := range values {
		switch value := value.(type) {
		case int:
			p.data = littleEndian.AppendUint32(p.data, uint32(value))
		case string:
			p.data = append(p.put(len(value)).data, value...)
			p.data = append(p.data, make([]byte, 4-len(value)%4)...)
		case *os.File:
			p.file, p.fileAt = value, len(p.data)
			p.data = append(p.data, make([]byte, 24)...)
		}
	}
	return p
}

// An saConfig has the fields that the tests vary. The others ask for every event, with whole stacks.
type saConfig struct {
	pid, seconds, startup int
	path, name            string
	file                  *os.File

	report, onlyReport, reportPID, reportKind int
}

// startRequest lays a config out as the device's release does.
func (d *confinedDevice) startRequest(c saConfig) *parcel {
	p := newRequest()
	since := func(release string, values ...any) {
		if d.release >= release {
			p.put(values...)
		}
	}
	if c.file != nil && d.release == "4.1" {
		p.put(c.file)
	}
	p.put(c.pid, c.path, cmp.Or(c.seconds, 600), 0, 256, c.name, 100)
	p.put(c.onlyReport, c.onlyReport, 0, 0) // what is disabled, and the stacks of frees
	p.put(0, 0)                             // matching
	p.put(1, 0, 1, 1, c.startup, 1)         // compressed, DWARF, blocked, accurate, startup, traced memory
	since("6.1", slices.Repeat([]any{0}, 1+2+60)...)
	p.put(0, 1, 0, 1, 0, 0) // online, compressed, events, the monotonic clock, no sampling, whole stacks
	since("5.0.0", c.report)
	since("5.1.0", c.onlyReport)
	since("6.0", 0, 0)
	since("6.1", 0)
	since("6.0", "")
	since("5.0.0", c.reportPID, c.reportKind, 0, 0, "")
	since("6.0", "")
	since("5.1.0", 0, 0, 0)
	if c.file != nil && d.release != "4.1" {
		p.put(c.file)
	}
	return p.put("what hitrace appends")
}

func binderPeer(t *testing.T, args ...string) *exec.Cmd {
	path := "/tmp/binder" // where other users can run it
	if _, err := os.Stat(path); err != nil {
		testkit.WriteProgram(t, path, []byte(contentsOf(t, buildProgram(t, "binder.c"))))
	}
	return testkit.Command(t, path, args...)
}

func (d *confinedDevice) startManager(t *testing.T, manner ...string) {
	if d.release == "4.1" {
		manner = append(manner, "asks")
	}
	manager := binderPeer(t, append([]string{"manager"}, manner...)...)
	manager.Env = []string{"DOMAIN=u:r:samgr:s0"}
	startUntilCleanup(t, manager)
	waitUntil(t, "the manager waits for requests", func() bool {
		return strings.HasPrefix(contentsOf(t, procfs.Path(manager.Process.Pid, "wchan")), "binder_")
	})
}

func (d *confinedDevice) call(t *testing.T, user uint32, code int, request *parcel, want string) {
	t.Helper()
	cmd := binderPeer(t, strconv.Itoa(code))
	if request.file != nil {
		cmd.Args, cmd.ExtraFiles = append(cmd.Args, strconv.Itoa(request.fileAt)), []*os.File{request.file}
	}
	cmd.Dir, cmd.Stdin = "/", bytes.NewReader(request.data)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
	if got := testkit.Capture(t, cmd); got.Stdout != want {
		t.Fatalf("request %d gave %+v, want %q", code, got, want)
	}
}

// startAbility does as hiview does.
func startAbility(t *testing.T, release string) *confinedDevice {
	d := newConfinedDevice(t, release)
	d.startManager(t)
	d.setParameter(t, "hiviewdfx.hiprofiler.memprofiler.start", "1")
	d.awaitLog(t, "registered as system ability 1205", 1)
	return d
}

func createInScratch(t *testing.T, name, contents string, flags int) *os.File {
	mustSucceed(t, os.WriteFile(scratchDir+name, []byte(contents), 0o600))
	file, err := os.OpenFile(scratchDir+name, flags, 0)
	mustSucceed(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func TestAbilityOfEachRelease(t *testing.T) {
	for _, release := range stockReleases {
		t.Run(release, func(t *testing.T) {
			d := startAbility(t, release)
			app := d.startAppIn(t, "system_basic_hap", uniqueName("leaky"), "all")
			pid := app.Process.Pid
			d.call(t, hiviewUID, startCode, d.startRequest(saConfig{pid: pid}), succeeded)
			app.Expect(t, "done")
			d.call(t, hiviewUID, stopPIDCode, newRequest(pid), succeeded)
			app.Expect(t, "unhooked")
			expectWholeScenario(t, fmt.Sprint(scratchDir, "native_memory_", pid, ".htrace"))

			if release != "4.1" {
				wish := saConfig{report: 1, reportPID: pid, file: createInScratch(t, "report", "earlier\n", os.O_WRONLY)}
				d.call(t, hiviewUID, startFileCode, d.startRequest(wish), succeeded)
			}
			given := createInScratch(t, "given", strings.Repeat("longer than the trace", 50000), os.O_RDWR)
			d.call(t, hiviewUID, startFileCode, d.startRequest(saConfig{pid: pid, file: given}), succeeded)
			app.Expect(t, "done")
			d.call(t, 0, stopNameCode, newRequest(uniqueName("leaky")), succeeded)
			app.Expect(t, "unhooked")
			expectWholeScenario(t, given.Name())
			if release != "4.1" {
				waitUntil(t, "the report is added", func() bool { return d.read(scratchDir+"report") == "earlier\nallocator report\n" })
			}

			want := string(new(parcel).put("size allocated nmalloc ndalloc\n112 1120 10 0\n").data)
			if release < "5.1.0" {
				want = refused
			}
			d.call(t, hiviewUID, shortTableCode, d.startRequest(saConfig{pid: pid, report: 1, onlyReport: 1, reportPID: pid, reportKind: 3}), want)
		})
	}
}

func TestAbilityRefusesAndHarmsNoSession(t *testing.T) {
	d := startAbility(t, "6.0")
	recorded, other := d.startAppAsUser(t, "recorded", "all"), d.startAppAsUser(t, "other", "all")
	d.call(t, 0, startCode, d.startRequest(saConfig{pid: recorded.Process.Pid, path: d.output}), succeeded)
	recorded.Expect(t, "done")

	kept := createInScratch(t, "kept", "the caller's own", os.O_RDWR)
	start := func(c saConfig) *parcel {
		c.pid = cmp.Or(c.pid, other.Process.Pid)
		return d.startRequest(c)
	}
	cut, lookalike, foreign := start(saConfig{}), start(saConfig{file: kept}), newRequest(recorded.Process.Pid)
	cut.data, lookalike.file, foreign.data[12] = cut.data[:150], nil, 'X'
	for _, tc := range []struct {
		user    uint32
		code    int
		request *parcel
		why     string
	}{
		{appUID, stopPIDCode, newRequest(recorded.Process.Pid), "user 20010044: only root and hiview"},
		{shellGID, startFileCode, start(saConfig{file: kept}), "user 2000: only root and hiview"},
		{0, startCode, cut, "a value needs"},
		{0, startFileCode, lookalike, "there is no descriptor"},
		{0, stopPIDCode, foreign, "is for the interface"},
		{0, 9, newRequest(kept), "no such request"},
		{0, startFileCode, start(saConfig{pid: recorded.Process.Pid, file: kept}), "being recorded already"},
		{0, startFileCode, start(saConfig{pid: 1, file: kept}), "process 1"},
		{0, startFileCode, start(saConfig{file: createInScratch(t, "readable", "", os.O_RDONLY)}), "not open for writing"},
		{0, startCode, start(saConfig{path: d.output}), "another session is writing"},
		{0, startCode, start(saConfig{pid: d.startAppAsUser(t, "hiview", "all").Process.Pid}), "hiview cannot be recorded"},
	} {
		d.call(t, tc.user, tc.code, tc.request, refused)
		d.awaitLog(t, tc.why, 1)
	}
	d.call(t, appUID, pingCode, new(parcel), "\x00\x00\x00\x00")
	d.call(t, 0, stopPIDCode, newRequest(other.Process.Pid), succeeded)
	if got := d.read(kept.Name()); got != "the caller's own" {
		t.Errorf("the caller's file holds %.40q", got)
	}
	held := testkit.Run(t, "ls", "-l", procfs.Path(d.init.process("sa").Process.Pid, "fd")).Stdout
	if strings.Count(held, scratchDir) != 1 || strings.Contains(held, "memfd:output") {
		t.Errorf("the service should hold no file but its one trace:\n%s", held)
	}
	d.call(t, 0, stopPIDCode, newRequest(recorded.Process.Pid), succeeded)
	expectWholeScenario(t, d.output)
}

func TestAbilityFromStartToIdleEnd(t *testing.T) {
	d := startAbility(t, "6.0")
	awaited := uniqueName("awaited")
	d.call(t, hiviewUID, startCode, d.startRequest(saConfig{name: awaited, startup: 1, seconds: 2}), succeeded)
	app := d.startAppAsUser(t, awaited, "all", "now")
	app.Expect(t, "done", "unhooked")
	d.awaitLog(t, "session 1: finished", 1)
	expectWholeScenario(t, scratchDir+"native_memory_"+awaited+".htrace")

	// The full report alone, then the one at a recording's end.
	pid := app.Process.Pid
	alone := saConfig{pid: pid, report: 1, onlyReport: 1, reportPID: pid, reportKind: 2, file: createInScratch(t, "reports", "", os.O_WRONLY)}
	d.call(t, hiviewUID, startFileCode, d.startRequest(alone), succeeded)
	app.Expect(t, "done", "unhooked")
	d.awaitLog(t, "session 2: finished", 1)
	d.call(t, hiviewUID, startFileCode, d.startRequest(saConfig{report: 1, reportPID: pid, reportKind: 1, file: alone.file}), succeeded)
	d.call(t, hiviewUID, startCode, d.startRequest(saConfig{pid: pid}), succeeded)
	app.Expect(t, "done")
	d.call(t, hiviewUID, stopPIDCode, newRequest(pid), succeeded)
	waitUntil(t, "both reports are there", func() bool { return d.read(scratchDir+"reports") == "allocator report\nlast allocator report\n" })
	app.Expect(t, "unhooked")

	// A trace through a socket, which cannot be rewritten.
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	mustSucceed(t, err)
	ours, theirs := os.NewFile(uintptr(pair[0]), "ours"), os.NewFile(uintptr(pair[1]), "theirs")
	defer ours.Close()
	d.call(t, hiviewUID, startFileCode, d.startRequest(saConfig{pid: pid, seconds: 1, file: theirs}), succeeded)
	mustSucceed(t, theirs.Close())
	streamed, _ := io.ReadAll(ours)
	reportOn(t, d.write(t, scratchDir+"streamed", string(streamed))).expectScenario(t, exactBlocks)

	mustSucceed(t, app.Process.Kill())
	waitUntil(t, "the ability has had init end it", func() bool {
		return d.parameter("hiviewdfx.hiprofiler.native_memoryd.start") == "0" && d.init.process("sa") == nil
	})
	d.call(t, 0, pingCode, new(parcel), "dead\n")
}

func TestAbilityThatTheManagerRefuses(t *testing.T) {
	d := newConfinedDevice(t, "6.0")
	d.startManager(t, "refuses")
	s := d.startService(t)
	d.awaitLog(t, "only the control socket is served: the manager refuses it with error 22", 1)
	s.ctl(t, 0, "0 sessions", "status")
}
