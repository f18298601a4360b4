package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"nativehook/internal/testing/testkit"
)

var stockReleases = []string{"4.1", "5.0.0", "5.0.3", "5.1.0", "6.0", "6.1"}

// armMachines are both kinds under qemu-user, or the one that the virtual device is.
func armMachines() []testkit.Machine {
	if testkit.OnVirtualDevice() {
		return []testkit.Machine{testkit.Native}
	}
	return []testkit.Machine{testkit.ARM64, testkit.ARM}
}

// A stockDevice is a machine with a stock app, a hook socket and a `param` command of its own.
type stockDevice struct {
	testkit.Machine
	app, dir, socket, output string
	environment              []string // of the apps
}

const standInParam = `#!/bin/sh
file="$(dirname "$0")/$2"
case $1 in
get) if [ -f "$file" ]; then echo "$(tail -n 1 "$file") "; else echo "Get parameter \"$2\" fail! errNum is:106!"; fi ;;
set) echo "$3" >> "$file"; echo "Set parameter $2 $3 success" ;;
esac
`

func newStockDevice(t *testing.T, m testkit.Machine, release string) *stockDevice {
	return (&stockDevice{Machine: m, app: m.StockApp(t, release)}).another(t, release)
}

// another returns a new device with the same app.
func (d *stockDevice) another(t *testing.T, release string) *stockDevice {
	dir, err := os.MkdirTemp("", "device") // the test's own is too long for a socket's name
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	d = &stockDevice{Machine: d.Machine, app: d.app, dir: dir, socket: filepath.Join(dir, "hook"), output: filepath.Join(dir, "out.htrace")}
	d.write(t, "param", standInParam)
	d.write(t, "const.ohos.fullname", fullNameOf(release)+"\n")
	return d
}

func fullNameOf(release string) string {
	return "OpenHarmony-" + strings.Join(append(strings.Split(release, "."), "0")[:3], ".") + ".71"
}

func (d *stockDevice) write(t *testing.T, name, text string) string {
	t.Helper()
	testkit.WriteProgram(t, filepath.Join(d.dir, name), []byte(text))
	return filepath.Join(d.dir, name)
}

func (d *stockDevice) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(d.dir, name))
	return string(text)
}

// startApp runs the app under a process name.
func (d *stockDevice) startApp(t *testing.T, name string, args ...string) *testkit.Talker {
	t.Helper()
	cmd := d.Command(t, d.app, append([]string{d.socket}, args...)...)
	cmd.Args[0], cmd.Env = name, d.environment
	app := testkit.StartTalker(t, cmd)
	app.Expect(t, "ready")
	return app
}

func pidOf(app *testkit.Talker) string { return strconv.Itoa(app.Process.Pid) }

type stockDaemon struct {
	*exec.Cmd
	messages bytes.Buffer
}

// start runs the machine's own build of nativehook.
func (d *stockDevice) start(t *testing.T, args ...string) *stockDaemon {
	t.Helper()
	daemon := &stockDaemon{Cmd: d.Command(t, testkit.BinaryFor(t, d.Arch), append(args, "--socket", d.socket)...)}
	daemon.Env, daemon.Stdout, daemon.Stderr = append(os.Environ(), "PATH="+d.dir+":"+os.Getenv("PATH")), &daemon.messages, &daemon.messages
	if err := daemon.Start(); err != nil {
		t.Fatal(err)
	}
	return daemon
}

// startRecord takes options, and KEY=VALUE for --set.
func (d *stockDevice) startRecord(t *testing.T, options ...string) *stockDaemon {
	t.Helper()
	args := []string{"record", "-o", d.output}
	for _, option := range options {
		if strings.Contains(option, "=") {
			args = append(args, "--set")
		}
		args = append(args, option)
	}
	return d.start(t, args...)
}

// expectExit waits for the daemon, after a signal unless that is 0.
func (d *stockDaemon) expectExit(t *testing.T, signal syscall.Signal, status int, messages ...string) {
	t.Helper()
	_, _ = d.Process.Signal(signal), d.Wait()
	if d.ProcessState.ExitCode() != status || slices.ContainsFunc(messages, func(m string) bool { return !strings.Contains(d.messages.String(), m) }) {
		t.Fatalf("%v, want status %d and %q:\n%s", d.ProcessState, status, messages, &d.messages)
	}
}

// record records the app's whole scenario, and checks that it is unhooked in the proper order.
func (d *stockDevice) record(t *testing.T, options ...string) {
	t.Helper()
	app := d.startApp(t, "app", "all")
	daemon := d.startRecord(t, append([]string{"-p", pidOf(app)}, options...)...)
	app.Expect(t, "done")
	daemon.expectExit(t, syscall.SIGINT, 0)
	app.Expect(t, "unhooked")
}

// The heap blocks of the whole scenario, as they are asked for and in size classes.
var (
	exactBlocks = map[string]blocks{
		"leak": {10, 1000, 1000}, "tiny": {5, 35, 35}, "deep": {1, 5000, 5000}, "churn": {200, 8000, 0}, "first_owner": {1, 64, 0},
		"second_owner": {1, 96, 96}, "grow": {3, 4072, 2048}, "failures": {}, "from_script": {1, 320, 320},
	}
	roundedBlocks = map[string]blocks{
		"leak": {10, 1120, 1120}, "tiny": {5, 40, 40}, "deep": {1, 5120, 5120}, "churn": {200, 9600, 0}, "first_owner": {1, 64, 0},
		"second_owner": {1, 96, 96}, "grow": {3, 4096, 2048}, "failures": {}, "from_script": {1, 320, 320},
	}
)

// expectScenario checks a recording that has every event of the scenario, with whole stacks.
func (r *heapReport) expectScenario(t *testing.T, heap map[string]blocks) {
	t.Helper()
	r.expectThrough(t, heap)
	r.expectOfType(t, "mmap", map[string]blocks{"map_memory": {1, 65536, 49152}, "failures": {}})
	r.expectStack(t, "leak", "leak", "middle", "outer", "run", "main")
	r.expectStack(t, "deep", append(slices.Repeat([]string{"descend"}, 40), "deep", "run", "main")...)
	if r.Totals.Allocations != 222 || r.MappingTotals.LeakedBytes != 49152+8192 || r.TracedTotals.Bytes != 2560 || r.TracedTotals.LeakedBytes != 512 {
		t.Errorf("totals are %+v, mappings %+v, traced %+v", r.Totals, r.MappingTotals, r.TracedTotals)
	}
	for function, tag := range map[string]string{"map_memory": "font.ttf", "use_pool": "napi_buffer"} {
		if !slices.ContainsFunc(r.Stacks, func(s heapStack) bool { return s.Tag == tag && slices.Contains(s.functions(), function) }) {
			t.Errorf("no stack through %s has the tag %s", function, tag)
		}
	}
	var threads []string
	for _, thread := range r.Threads {
		threads = append(threads, thread.Name)
	}
	if slices.Sort(threads); !slices.Equal(threads, []string{"app main", "worker"}) {
		t.Errorf("threads are %q", threads)
	}
	if h := r.Health; h.Lost != 0 || h.Unknown != 0 || h.Slow != 0 || r.Incomplete {
		t.Errorf("health is %+v, incomplete %v", h, r.Incomplete)
	}
}

// expectStack checks the innermost frames of the one heap stack through a function.
func (r *heapReport) expectStack(t *testing.T, through string, want ...string) heapStack {
	t.Helper()
	stacks := r.stacksThrough("malloc", through)
	if len(stacks) != 1 {
		t.Fatalf("%d stacks go through %s, want 1", len(stacks), through)
	}
	if got := stacks[0].functions(); !slices.Equal(got[:min(len(got), len(want))], want) {
		t.Errorf("the stack through %s is %v, want it to start with %v", through, got, want)
	}
	return stacks[0]
}
