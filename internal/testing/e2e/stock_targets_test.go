package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"nativehook/internal/testing/testkit"
)

func TestStockTargets(t *testing.T) {
	t.Parallel()
	first := newStockDevice(t, testkit.Native, "4.1")
	unique := func(name string) string { return fmt.Sprint("com.example.", name, os.Getpid()) }
	for name, test := range map[string]func(*testing.T, *stockDevice){
		"every way to stop unhooks, and the app can be recorded again": func(t *testing.T, d *stockDevice) {
			app := d.startApp(t, "app", "all", "fork")
			for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, 0} {
				daemon := d.startRecord(t, "-p", pidOf(app), "--duration", map[bool]string{true: "1s", false: "1h"}[signal == 0])
				app.Expect(t, "done")
				daemon.expectExit(t, signal, 0)
				app.Expect(t, "unhooked")
				readTraces(t, d.output).expectScenario(t, roundedBlocks)
			}
			if _, err := os.Lstat(d.socket); err == nil {
				t.Error("the socket is left behind")
			}
		},
		"a failed output unhooks": func(t *testing.T, d *stockDevice) {
			app := d.startApp(t, "app", "all")
			d.start(t, "record", "-p", pidOf(app), "--format", "text", "-o", "/dev/full").expectExit(t, 0, 1, "no space left")
			app.Expect(t, "done", "unhooked")
		},
		"all targets of a config are served, and a liar ends only itself": func(t *testing.T, d *stockDevice) {
			liar, byPID := d.startApp(t, "liar", "lie"), d.startApp(t, "app", "all", "exit", "fork")
			d.startApp(t, "/bin/"+unique("named"), "few", "exit")
			config := d.write(t, "config", fmt.Sprintf("expand_pids: [%s, %s] process_name: %q blocked: true max_stack_depth: 100 smb_pages: 4 statistics_interval: 5",
				pidOf(liar), pidOf(byPID), unique("named")))
			d.startRecord(t, "-c", config).expectExit(t, 0, 0, "(liar) broke the protocol", "record type 999", "3 processes")
			liar.Expect(t, "done", "unhooked")
			r := readTraces(t, d.output)
			if r.expectThrough(t, map[string]blocks{"leak": {30, 3360, 3360}, "churn": {200, 9600, 0}}); r.Health.Lost == 0 {
				t.Error("the report does not show that events were lost")
			}
		},
		"at startup": func(t *testing.T, d *stockDevice) {
			daemon := d.startRecord(t, "--startup", unique("starts"))
			waitUntil(t, "the parameter is set", func() bool { return d.read("libc.hook_mode") != "" })
			d.startApp(t, unique("starts")+":longer", "all", "now").Expect(t, "no ring", "unhooked")
			d.startApp(t, unique("starts"), "all", "now", "exit")
			daemon.expectExit(t, 0, 0, "no recording has chosen it")
			readTraces(t, d.output).expectScenario(t, roundedBlocks)
			if got, want := d.read("libc.hook_mode"), "startup:"+unique("starts")+"\nstartup:disabled\n"; got != want {
				t.Errorf("the parameter was %q, want %q", got, want)
			}
		},
		"a path that exists only in the app's sandbox": func(t *testing.T, d *stockDevice) {
			if testkit.Need(t, "unshare"); testkit.Run(t, "unshare", "-m", "true").Status != 0 {
				testkit.Skip(t, testkit.NoPrivilege, "make a mount namespace")
			}
			inside := t.TempDir()
			app := testkit.StartTalker(t, testkit.Command(t, "unshare", "-m", "sh", "-c",
				`mount -t tmpfs none "$1" && cp "$2" "$1" && exec "$1/app" "$3" all`, "sh", inside, d.app, d.socket))
			app.Expect(t, "ready")
			daemon := d.startRecord(t, "-p", pidOf(app))
			app.Expect(t, "done")
			daemon.expectExit(t, syscall.SIGINT, 0)
			if s := readTraces(t, d.output).expectStack(t, "leak", "leak", "middle"); s.Frames[0].Module != inside+"/app" {
				t.Errorf("the module is %s", s.Frames[0].Module)
			}
		},
		"a name that never starts": func(t *testing.T, d *stockDevice) {
			daemon := d.startRecord(t, "-n", unique("never"))
			waitUntil(t, "the parameter is set", func() bool { return d.read("libc.hook_mode") != "" })
			if daemon.expectExit(t, syscall.SIGINT, 1, "did not start"); !strings.HasSuffix(d.read("libc.hook_mode"), "startup:disabled\n") {
				t.Errorf("the parameter was left as %q", d.read("libc.hook_mode"))
			}
		},
		"a process without the handler gets no signal": func(t *testing.T, d *stockDevice) {
			plain := testkit.StartTalker(t, testkit.Command(t, "sh", "-c", "echo ready; read line"))
			plain.Expect(t, "ready")
			d.write(t, "out.htrace", "older")
			d.startRecord(t, "-p", pidOf(plain)).expectExit(t, 0, 1, "does not catch signal 36")
			_, _ = plain.Process.Signal(syscall.SIGKILL), plain.Wait()
			if plain.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL || d.read("out.htrace") != "older" {
				t.Errorf("the process ended with %v, and the output is %.20q", plain.ProcessState, d.read("out.htrace"))
			}
		},
		"an unknown release is refused, and a wrong one noticed": func(t *testing.T, d *stockDevice) {
			app := d.startApp(t, "app", "all")
			d.write(t, "const.ohos.fullname", "OpenHarmony-5.0.1.115\n")
			d.startRecord(t, "-p", pidOf(app)).expectExit(t, 0, 1, "OpenHarmony-5.0.1.115")
			d.startRecord(t, "-p", pidOf(app), "--dialect", "5.1.0").expectExit(t, 0, 1, "does not speak the wire of 5.1.0")
			app.Expect(t, "no ring", "unhooked")
		},
		"the standalone flags": func(t *testing.T, d *stockDevice) {
			app, out := d.startApp(t, "app", "all"), filepath.Join(d.dir, "data.txt")
			for flags, want := range map[string]string{"-u fp -f 50": ";0x10000;100\n", "-u fp -r true": "alloc_event", "-u fp -S 5 -L 1": "statistics_event"} {
				daemon := d.start(t, append([]string{"-o", out, "-s", "4194304", "-p", pidOf(app) + ",4194305"}, strings.Fields(flags)...)...)
				app.Expect(t, "done")
				daemon.expectExit(t, syscall.SIGINT, 0, "set unwind mode:fp\n", "process does not exist 4194305\n", "depth greater than 100 will not display\n",
					"Record file = "+out+", apply sharememory size = 4194304\nhook target process "+strconv.Itoa(app.Process.Pid)+" start\n")
				if app.Expect(t, "unhooked"); !strings.Contains(d.read("data.txt"), want) {
					t.Errorf("with %s the file lacks %q:\n%.500s", flags, want, d.read("data.txt"))
				}
			}
			for _, bad := range []string{"-d x -n a", "-s 1000 -n a", "-u arm -n a", "-n a -z 1", "-d 5"} {
				d.start(t, strings.Fields(bad)...).expectExit(t, 0, 2, "Usage: native_daemon")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, first.another(t, "4.1"))
		})
	}
}
