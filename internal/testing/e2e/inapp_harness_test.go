package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"nativehook/internal/linux/procfs"
	"nativehook/internal/openharmony/device"
	"nativehook/internal/testing/ohos"
	"nativehook/internal/testing/testkit"
)

// An appDevice has an appspawn, whose apps load a hook as OpenHarmony's C library does. On the
// virtual device SELinux confines them. Elsewhere it is a root folder in a private mount namespace.
type appDevice struct {
	*ohos.Root
	spawner  *ohos.Spawner
	confined *confinedDevice // nil unless this is the virtual device
	hookMode atomic.Value    // the parameter, on any other machine
	output   string
}

// newAppDevice makes the test parallel where it can be. The environment is appspawn's.
func newAppDevice(t *testing.T, release string, environment ...string) *appDevice {
	d := new(appDevice)
	var console *net.UnixListener
	if testkit.OnVirtualDevice() {
		d.confined = newConfinedDevice(t, release)
		d.Root, d.output = new(ohos.Root), d.confined.output
		console = listenAs(t, "su", "console", "dev_unix_socket")
	} else {
		t.Parallel()
		d.makeRoot(t)
		console = d.listen(t, ohos.Console)
		d.serveHookMode(d.listen(t, device.This.ParamSocket))
	}
	mustSucceed(t, d.Install(ohosFiles(t), release))
	var err error
	d.spawner, err = d.StartSpawner(release, console, environment...)
	mustSucceed(t, err)
	t.Cleanup(func() { mustSucceed(t, d.spawner.Close()) })
	return d
}

func ohosFiles(t *testing.T) map[string]string {
	files, err := ohos.Build(func(name string, args ...string) string { return testkit.Compile(t, "musl-gcc", name, args...) })
	mustSucceed(t, err)
	return files
}

func (d *appDevice) makeRoot(t *testing.T) {
	testkit.NeedRoot(t)
	var err error
	d.output = filepath.Join(t.TempDir(), "out.htrace")
	d.Root, err = ohos.NewRoot(t.TempDir())
	if errors.Is(err, syscall.EPERM) {
		testkit.Skip(t, testkit.NoPrivilege, "it takes a mount namespace")
	}
	mustSucceed(t, err)
	t.Cleanup(d.Close)
}

func (d *appDevice) listen(t *testing.T, path string) *net.UnixListener {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: d.Path(path)})
	mustSucceed(t, err, os.Chmod(d.Path(path), 0o666))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func (d *appDevice) serveHookMode(listener *net.UnixListener) {
	d.hookMode.Store("")
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			request := make([]byte, 512)
			_, _ = io.ReadAtLeast(conn, request, 120)
			value, _, _ := bytes.Cut(request[116:], []byte{0})
			d.hookMode.Store(string(value))
			_, _ = conn.Write(make([]byte, 116))
			_ = conn.Close()
		}
	}()
}

func (d *appDevice) startupParameter() string {
	if d.confined != nil {
		return d.confined.parameter("libc.hook_mode")
	}
	return d.hookMode.Load().(string)
}

// A spawnedApp obeys the commands in ohos/testdata/app.h.
type spawnedApp struct {
	*ohos.App
	name string
}

var appsSpawned atomic.Int32

// newAppName returns one that no other test's app has.
func newAppName() string { return fmt.Sprint(uniqueName("app"), ".", appsSpawned.Add(1)) }

// spawn has appspawn fork an ordinary app, into a mount namespace of its own and under a seccomp filter.
func (d *appDevice) spawn(t *testing.T) *spawnedApp { return d.spawnAs(t, newAppName(), "normal_hap") }

func (d *appDevice) spawnAs(t *testing.T, name, domain string) *spawnedApp {
	t.Helper()
	if d.confined == nil {
		domain = "-"
	}
	app, err := d.spawner.Spawn(name, domain, d.startupParameter())
	mustSucceed(t, err)
	t.Cleanup(func() { _ = app.Close() })
	return &spawnedApp{app, name}
}

func (a *spawnedApp) ask(t *testing.T, command string) bool {
	t.Helper()
	yes, err := a.Ask(command)
	mustSucceed(t, err)
	return yes
}

func (a *spawnedApp) do(t *testing.T, commands ...string) {
	t.Helper()
	for _, command := range commands {
		if !a.ask(t, command) {
			t.Fatalf("the app failed to %s", command)
		}
	}
}

// awaitHook returns once every call of the app reaches a daemon.
func (a *spawnedApp) awaitHook(t *testing.T, daemon int) {
	t.Helper()
	waitUntil(t, "the app has the daemon's ring", func() bool { return a.SharesRingWith(daemon) })
	a.do(t, "settle")
}

// expectUnhooked checks that the client notices that nobody records, and has the C library take its hooks out.
func (a *spawnedApp) expectUnhooked(t *testing.T) {
	t.Helper()
	waitUntil(t, "the app has unhooked", func() bool { return a.ask(t, "churn 20000") && !a.ask(t, "hooked") })
}

// A deviceCommand is nativehook in the device's root shell.
type deviceCommand struct {
	*exec.Cmd
	log string
}

func (d *appDevice) run(t *testing.T, args ...string) deviceCommand {
	t.Helper()
	c := deviceCommand{Cmd: testkit.Command(t, testkit.Binary(t), args...)}
	c.log = logTo(t, c.Cmd)
	c.Stdout = c.Stderr
	mustSucceed(t, d.Start(c.Cmd))
	t.Cleanup(func() { _, _ = c.Process.Kill(), c.Wait() })
	return c
}

// expectExit waits for the command, after a signal unless that is 0.
func (c deviceCommand) expectExit(t *testing.T, signal syscall.Signal, status int, texts ...string) {
	t.Helper()
	_, _ = c.Process.Signal(signal), c.Wait()
	said := contentsOf(t, c.log)
	if c.ProcessState.ExitCode() != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(said, text) }) {
		t.Fatalf("%q gave %v, want status %d and %q:\n%s", c.Args, c.ProcessState, status, texts, said)
	}
}

// startRecord runs `record --client native`. It takes options, and KEY=VALUE for --set.
func (d *appDevice) startRecord(t *testing.T, options ...string) deviceCommand {
	t.Helper()
	args := []string{"record", "--client", "native", "-o", d.output}
	for _, option := range options {
		if strings.Contains(option, "=") {
			args = append(args, "--set")
		}
		args = append(args, option)
	}
	return d.run(t, args...)
}

// hook starts to record a running app, and returns once its calls are seen.
func (d *appDevice) hook(t *testing.T, app *spawnedApp, options ...string) deviceCommand {
	t.Helper()
	recorder := d.startRecord(t, append([]string{"-n", app.name}, options...)...)
	app.awaitHook(t, recorder.Process.Pid)
	return recorder
}

// record returns the report of a recording during which the app obeys some commands.
func (d *appDevice) record(t *testing.T, app *spawnedApp, options []string, commands ...string) *heapReport {
	t.Helper()
	recorder := d.hook(t, app, options...)
	app.do(t, commands...)
	recorder.expectExit(t, syscall.SIGINT, 0)
	return readTraces(t, d.output)
}

// awaitStart returns a recorder once it waits for an app to start.
func (d *appDevice) awaitStart(t *testing.T, name string, options ...string) deviceCommand {
	t.Helper()
	recorder := d.startRecord(t, append([]string{"--startup", name}, options...)...)
	waitUntil(t, "the app is awaited", func() bool { return d.startupParameter() == "startup:"+name })
	return recorder
}

// isLeftAsItWas reports that no process has our client bound, and that no copy of it is left.
func (d *appDevice) isLeftAsItWas(apps ...*spawnedApp) bool {
	pids := []int{d.spawner.Process.Pid}
	for _, app := range apps {
		pids = append(pids, app.PID)
	}
	copies, _ := filepath.Glob(d.Path(device.ScratchDir) + "/nativehook-client*")
	return len(copies) == 0 && !slices.ContainsFunc(pids, func(pid int) bool {
		mounts, _ := os.ReadFile(procfs.Path(pid, "mountinfo"))
		return bytes.Contains(mounts, []byte(device.ClientLibrary))
	})
}

func (d *appDevice) expectLeftAsItWas(t *testing.T, apps ...*spawnedApp) {
	t.Helper()
	if !d.isLeftAsItWas(apps...) {
		t.Error("our client is still bound, or its copy is left")
	}
}

func (a *spawnedApp) pid() string { return strconv.Itoa(a.PID) }

// expectWork checks a recording of the app's command "work".
func (r *heapReport) expectWork(t *testing.T, release string) {
	t.Helper()
	want := map[string]blocks{
		"leak": {10, 1000, 1000}, "spike": {4, 1000000, 0}, "temporaries": {3000, 120000, 0}, "deep": {1, 5000, 5000},
		"grow": {3, 4072, 2048}, "in_thread": {1000, 16000, 0}, "aligned": {1, 640, 640},
	}
	if release == "4.1" { // whose C library does not pass that call on
		want["aligned"] = blocks{}
	}
	r.expectThrough(t, want)
	r.expectOfType(t, "mmap", map[string]blocks{"map_memory": {1, 0x40000, 0x30000}})
	r.expectStack(t, "leak", "leak", "middle", "outer", "work")
	deep := r.expectStack(t, "deep", append(slices.Repeat([]string{"descend"}, 150), "deep", "work")...)
	if !slices.Contains(deep.functions(), "main") {
		t.Errorf("the deep stack ends with %v", deep.functions()[150:])
	}
	spike, temporaries := sumStacks(r.stacksThrough("malloc", "spike")), sumStacks(r.stacksThrough("malloc", "temporaries"))
	if spike.PeakBytes != 1000000 || temporaries.Temporaries != 3000 || r.TracedTotals.Bytes != 2560 || r.TracedTotals.LeakedBytes != 512 {
		t.Errorf("the spike is %+v, the temporaries %+v, traced memory %+v", spike, temporaries, r.TracedTotals)
	}
	if !strings.Contains(fmt.Sprint(r.Threads), " worker}") {
		t.Errorf("the threads are %v", r.Threads)
	}
	r.expectSound(t)
}
