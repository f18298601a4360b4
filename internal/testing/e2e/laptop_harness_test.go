package e2e

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"nativehook/internal/remote/hdc"
	"nativehook/internal/testing/standinhdc"
	"nativehook/internal/testing/testkit"
)

// A laptop has the stand-in hdc, and a working folder with an awkward name.
type laptop struct {
	*standinhdc.Server
	nativehook  []string // how it is started
	dir         string
	environment []string
}

// buildHDC returns a folder with the stand-in hdc for a system.
func buildHDC(t *testing.T, system string) string {
	dir := t.TempDir()
	build := testkit.Command(t, "go", "build", "-ldflags=-s", "-o", dir, "../standinhdc/hdc")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system)
	expectResult(t, build, 0)
	return dir
}

func newLaptop(t *testing.T, server *standinhdc.Server, hdcDir, binary string) *laptop {
	l := &laptop{Server: server, nativehook: []string{binary}, dir: filepath.Join(t.TempDir(), `我的 "app's" traces`)}
	l.environment = append(os.Environ(), "PATH="+hdcDir+":"+os.Getenv("PATH"), server.Variable)
	mustSucceed(t, os.Mkdir(l.dir, 0o755))
	return l
}

func (l *laptop) command(t *testing.T, args ...string) *exec.Cmd {
	cmd := testkit.Command(t, l.nativehook[0], l.nativehook[1:]...)
	cmd.Args, cmd.Dir, cmd.Env = append(cmd.Args, args...), l.dir, l.environment
	return cmd
}

func (l *laptop) path(name string) string { return filepath.Join(l.dir, name) }

// A laptopRun is a command that is still running.
type laptopRun struct {
	*exec.Cmd
	log string
}

// start gives the command a process group, as a terminal's shell does.
func (l *laptop) start(t *testing.T, args ...string) laptopRun {
	cmd := l.command(t, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	run := laptopRun{cmd, logTo(t, cmd)}
	startUntilCleanup(t, cmd)
	return run
}

func (r laptopRun) await(t *testing.T, text string) {
	t.Helper()
	waitUntil(t, "nativehook says "+text, func() bool { return strings.Contains(contentsOf(t, r.log), text) })
}

// expectExit returns what was said.
func (r laptopRun) expectExit(t *testing.T, status int, texts ...string) string {
	t.Helper()
	_ = r.Wait()
	said := contentsOf(t, r.log)
	for _, text := range append(texts, "") {
		if r.ProcessState.ExitCode() != status || !strings.Contains(said, text) {
			t.Fatalf("%q gave %v, want status %d and %q:\n%s", r.Args[1:], r.ProcessState, status, text, said)
		}
	}
	return said
}

// A tetheredDevice is a stand-in device on this machine, with a laptop that reaches it through hdc.
type tetheredDevice struct {
	*stockDevice
	*laptop
	refusesSignals atomic.Bool // as SELinux does between a user build's shell and hiprofiler_cmd
}

func tether(t *testing.T, device *stockDevice, hdcDir string) *tetheredDevice {
	d := &tetheredDevice{stockDevice: device}
	device.write(t, "id", "#!/bin/sh\necho 0\n")
	device.write(t, "const.debuggable", "1\n")
	device.write(t, "const.product.cpu.abilist", map[string]string{"amd64": "x86_64", "arm64": "arm64-v8a", "arm": "default"}[runtime.GOARCH]+"\n")
	local := standinhdc.LocalShell(append(os.Environ(), "PATH="+device.dir+":"+os.Getenv("PATH")))
	shell := func(ctx context.Context, command string, output io.Writer) {
		if d.refusesSignals.Load() {
			command = `kill() { case $1 in -INT) echo "kill: Permission denied" >&2; return 1;; esac; command kill "$@"; }; ` + command
		}
		local(ctx, strings.ReplaceAll(command, "/proc/[", device.dir+"/proc/["), output) // this machine has no apps to list
	}
	d.laptop = newLaptop(t, standinhdc.Start(t, shell, t.TempDir()), hdcDir, testkit.Binary(t))
	dist, scratch := t.TempDir(), filepath.Join(device.dir, "tmp")
	// The whole binary would be hashed at each step, so the one that is sent only leads to it.
	testkit.WriteProgram(t, filepath.Join(dist, "nativehook-linux-"+runtime.GOARCH),
		[]byte("#!/bin/sh\nexec "+testkit.QuickBinary(t)+` "$@"`+"\n#"+strings.Repeat("-", pushedSize)+"\n"))
	mustSucceed(t, os.Mkdir(scratch, 0o755))
	d.laptop.environment = append(d.laptop.environment, "NATIVEHOOK_DIST="+dist, "NATIVEHOOK_DEVICE_DIR="+scratch)
	return d
}

const pushedSize = 100_000

func (d *tetheredDevice) recordArgs(options ...string) []string {
	return append([]string{"record", "--device", "--socket", d.socket}, options...)
}

func (d *tetheredDevice) expect(t *testing.T, status int, args []string, texts ...string) string {
	t.Helper()
	return expectResult(t, d.laptop.command(t, args...), status, texts...)
}

// inTerminal runs nativehook in a terminal of 60 columns. What it shows goes to the run's log.
func (d *tetheredDevice) inTerminal(t *testing.T, args ...string) (laptopRun, *os.File) {
	testkit.Need(t, "script")
	cmd := testkit.Command(t, "script", "-qefc", "stty cols 60 rows 50; exec "+hdc.Quote(append(d.nativehook, args...)...), "/dev/null")
	typed, keys, err := os.Pipe()
	mustSucceed(t, err)
	t.Cleanup(func() { _, _ = typed.Close(), keys.Close() })
	run := laptopRun{cmd, logTo(t, cmd)}
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout = d.laptop.dir, append(d.laptop.environment, "TERM=xterm", "NO_COLOR="), typed, cmd.Stderr
	startUntilCleanup(t, cmd)
	return run, keys
}

// listApp makes the device list a process.
func (d *tetheredDevice) listApp(t *testing.T, pid, domain, name string) {
	mustSucceed(t, os.MkdirAll(filepath.Join(d.stockDevice.dir, "proc", pid, "attr"), 0o755))
	d.write(t, "proc/"+pid+"/attr/current", "u:r:"+domain+":s0\x00")
	d.write(t, "proc/"+pid+"/cmdline", name+strings.Repeat("\x00", 100))
}

func (d *tetheredDevice) expectTidy(t *testing.T) {
	t.Helper()
	for _, left := range d.glob("tmp/*") {
		if filepath.Base(left) != "nativehook-pushed" {
			t.Errorf("%s is left on the device", left)
		}
	}
	if _, forwards := d.Usage(); forwards > 0 {
		t.Error("a port is still forwarded")
	}
}

// pressControlC signals the whole group, as a terminal does.
func (r laptopRun) pressControlC() { _ = syscall.Kill(-r.Process.Pid, syscall.SIGINT) }
