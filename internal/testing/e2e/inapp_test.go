package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"nativehook/hook/client"
	"nativehook/internal/testing/ohos"
	"nativehook/internal/testing/testkit"
)

// appReleases have each way of the loader. No stock wire is known for 5.0.1 and 7.0.
var appReleases = []string{"4.1", "5.0.1", "6.1", "7.0"}

func TestOwnClientInApp(t *testing.T) {
	for _, release := range appReleases {
		t.Run(release, func(t *testing.T) {
			d := newAppDevice(t, release)
			name := newAppName()
			recorder := d.awaitStart(t, name)
			bystander := d.spawn(t) // it inherits the bind too
			app := d.spawnAs(t, name, "normal_hap")
			recorder.expectExit(t, syscall.SIGINT, 0)
			report := readTraces(t, d.output)
			report.expectWork(t, release)
			d.expectLeftAsItWas(t, app, bystander)

			// Again, before the client has noticed the stop, and with another size of ring.
			report = d.record(t, app, []string{"--events", "--check-walks", "smb_pages=256"}, "work", "fork")
			report.expectWork(t, release)
			report.expectThrough(t, map[string]blocks{"in_child": {}})
			if report.Health.Checked == 0 {
				t.Error("no walk was checked")
			}
			app.expectUnhooked(t)

			d.record(t, bystander, nil, "work").expectWork(t, release)
			d.expectLeftAsItWas(t, app, bystander)
		})
	}
}

func TestAppOutlivesAKilledDaemon(t *testing.T) {
	for _, release := range []string{"4.1", "7.0"} {
		t.Run(release, func(t *testing.T) {
			d := newAppDevice(t, release)
			app := d.spawn(t)
			app.do(t, "idle 1")
			recorder := d.startRecord(t, "-n", app.name)
			waitUntil(t, "the app is signalled", func() bool { return app.ask(t, "hooked") })
			if d.isLeftAsItWas(app) {
				t.Fatal("nothing is bound for the app")
			}
			recorder.expectExit(t, syscall.SIGKILL, -1)
			waitUntil(t, "the bind is removed", func() bool { return d.isLeftAsItWas(app) })

			app = d.spawn(t)
			app.do(t, "spin 1000")
			d.hook(t, app, "smb_pages=16").expectExit(t, syscall.SIGKILL, -1)
			app.expectUnhooked(t)
			d.hook(t, app).expectExit(t, syscall.SIGKILL, -1) // and the next comes before the client has noticed
			d.record(t, app, nil, "work").expectWork(t, release)
		})
	}
}

func TestAppKeepsItsFirstClient(t *testing.T) {
	d := newAppDevice(t, "6.1")
	withStock, withOwn := d.spawn(t), d.spawn(t)
	mustSucceed(t, syscall.Kill(withStock.PID, 36))
	waitUntil(t, "the stock client is loaded", func() bool {
		return strings.Contains(contentsOf(t, "/proc/"+withStock.pid()+"/maps"), "libnative_hook.z.so")
	})
	d.startRecord(t, "-n", withStock.name).expectExit(t, 0, 1, "has loaded the stock client, and keeps it: restart the app")
	d.run(t, "doctor", "-n", withStock.name).expectExit(t, 0, 0, "--client native: it should work", "needs a restart")

	d.hook(t, withOwn).expectExit(t, syscall.SIGINT, 0)
	d.run(t, "record", "-n", withOwn.name, "-o", d.output).expectExit(t, 0, 1, "has loaded nativehook's client, and keeps it: restart the app")
	withOwn.do(t, "work")
}

func TestRefusedLoadHarmsNoApp(t *testing.T) {
	d := newAppDevice(t, "7.0", "CODE_SIGNING=1")
	app := d.spawn(t)
	d.run(t, "record", "-n", app.name, "-o", d.output).expectExit(t, 0, 1, "`--client native` needs no stock wire")
	d.startRecord(t, "-n", app.name).expectExit(t, 0, 1, "refused our client", "The app is unharmed")
	app.do(t, "work")

	name := newAppName()
	recorder := d.awaitStart(t, name)
	started := d.spawnAs(t, name, "normal_hap")
	recorder.expectExit(t, 0, 1, "refused our client")
	started.do(t, "work")
	d.expectLeftAsItWas(t, app, started)

	mustSucceed(t, os.Remove(d.Path(ohos.Library)))
	d.run(t, "doctor").expectExit(t, 0, 1, "it will not work: there is no "+ohos.Library)
}

func TestStopSignalFromElsewhereIsReported(t *testing.T) {
	d := newAppDevice(t, "6.1")
	app := d.spawn(t)
	recorder := d.hook(t, app)
	mustSucceed(t, syscall.Kill(app.PID, 37))
	recorder.expectExit(t, 0, 0, "it got signal 37 from elsewhere")
	d.record(t, app, nil, "work").expectWork(t, "6.1") // though its only thread has taken that signal
}

var pluginBlocks = map[string]blocks{"from_first": {500, 12000, 12000}, "from_second": {500, 12000, 12000}}

func TestPreloadedOnAMuslThatUnmaps(t *testing.T) {
	t.Parallel()
	libraries := t.TempDir()
	for name, path := range ohosFiles(t) {
		testkit.WriteProgram(t, filepath.Join(libraries, name), []byte(contentsOf(t, path)))
	}
	report, _ := recordAsBare(t, nil, "LD_LIBRARY_PATH="+libraries, filepath.Join(libraries, "appspawn"), "plugins", "0")
	report.expectThrough(t, pluginBlocks)
}

func TestWhatOnlyAnAppHas(t *testing.T) {
	d := newAppDevice(t, "6.1")
	app := d.spawn(t)
	options := []string{
		"js_stack_report=2", "filter_napi_name=console", "dump_nmd=true", "restrace_tag=RES_FD_ALL,RES_THREAD_ALL,RES_ARKTS_HEAP_MASK",
	}
	report := d.record(t, app, options, "script", "resources", "plugins", "work")
	report.expectThrough(t, pluginBlocks)

	report.expectThrough(t, map[string]blocks{
		"makeBuffer": {200, 44400, 44400}, "callback": {200, 22200, 22200}, "log": {}, "left_out_native": {1, 333, 333},
		"describe_stack": {}, "without_script": {1, 444, 0},
	})
	for native, script := range map[string][]string{"inner_native": {"callback", "onClick"}, "after_inner": {"makeBuffer", "onClick"}} {
		functions := report.expectStack(t, native, native).functions()
		if !slices.Contains(functions, "main") || !slices.Equal(functions[len(functions)-2:], script) {
			t.Errorf("the stack of %s is %v, want it whole and then %v", native, functions, script)
		}
	}

	report.expectOfType(t, "traced", map[string]blocks{
		"take_descriptors": {4, 4, 3}, "take_texture": {}, "make_objects": {11, 720, 80}, "napi_buffer": {2, 2560, 512},
	})
	statistics := contentsOf(t, filepath.Join(filepath.Dir(d.output), "nmd_"+app.name+".txt"))
	if want := "statistics with a" + strings.Repeat(".", 9999) + "end\n"; statistics != want {
		t.Errorf("the allocator's statistics are %.40q, of %d bytes", statistics, len(statistics))
	}

	// The runtime has kept the address of its settings, and a move has to survive the replay of events.
	report = d.record(t, app, []string{"--events", "js_stack_report=1", "restrace_tag=RES_ARKTS_HEAP_MASK"}, "script", "resources")
	report.expectThrough(t, map[string]blocks{"callback": {200, 22200, 22200}, "log": {1, 333, 333}})
	report.expectOfType(t, "traced", map[string]blocks{"take_descriptors": {}, "make_objects": {11, 720, 80}})

	d.startRecord(t, "-n", app.name, "restrace_tag=RES_GPU").expectExit(t, 0, 2, `"RES_GPU" is not one of`)
}

func TestSettingsInApp(t *testing.T) {
	d := newAppDevice(t, "5.0.1")
	app := d.spawn(t)
	if sampled := d.record(t, app, []string{"--sample", "1M"}, "churn 1000"); !sampled.Estimated || sampled.Totals.Temporaries != 0 {
		t.Errorf("sampled, the totals are %+v", sampled.Totals)
	}

	report := d.record(t, app, []string{"--events", "filter_size=100", "max_stack_depth=20"}, "work", "name")
	report.expectThrough(t, map[string]blocks{"leak": {10, 1000, 1000}, "temporaries": {}, "deep": {}, "descend": {1, 5000, 5000}})
	if !strings.Contains(contentsOf(t, d.output), "image cache") {
		t.Error("the mapping's name is not in the trace")
	}
}

func TestAppGetsWhatALinuxProgramHas(t *testing.T) {
	d := newAppDevice(t, "6.1")
	app := d.spawn(t)
	command := d.hook(t, app, "--leak-check", "--listen", "127.0.0.1:0")
	live := awaitURL(t, command.log)
	app.do(t, "idle 1", "lose")
	expectRun(t, 0, "warm\n", "mark", live.url(), "warm")
	app.do(t, "work", "scatter")
	if _, err := app.Ask("exit"); err == nil {
		t.Fatal("the app has not exited")
	}
	command.expectExit(t, 0, 0)

	reportOn(t, d.output, "--from", "warm").expectThrough(t, map[string]blocks{"lose": {}, "leak": {10, 1000, 1000}})
	const kept = 1000 + 5000 + 2048 + 640 + 1000*500
	// The loader has left pointers to memory that it freed, and a few of the 70 lost blocks may lie there.
	if sums := (recorder{trace: d.output}).leakSums(t); sums.Lost < 65*300 || sums.Lost > 70*300 || sums.Reachable < kept {
		t.Errorf("the leak check found %+v:\n%s", sums, testkit.MustRun(t, testkit.QuickBinary(t), "report", "--by", "retained", d.output))
	}
	expectBetween(t, "the pinned bytes", lastCensus(t, d.output, "exit").PinnedBytes, 1<<20, 20<<20)
}

func (d *appDevice) installOwnClient(t *testing.T) {
	image, err := os.ReadFile("/usr/local/bin/libnative_hook.z.so") // from the release, on the virtual device
	if !testkit.OnVirtualDevice() {
		image, err = client.App.Image(runtime.GOARCH)
	}
	mustSucceed(t, err)
	testkit.WriteProgram(t, d.Path(ohos.Library), image)
}

func TestServiceUsesAnInstalledClient(t *testing.T) {
	d := newAppDevice(t, "7.0")
	d.installOwnClient(t)
	app := d.spawn(t)
	service := d.run(t, "serve")
	waitUntil(t, "the service listens", func() bool { return strings.Contains(contentsOf(t, service.log), "listening on") })
	for range 2 {
		d.run(t, "ctl", "start", "-n", app.name, "-o", d.output).expectExit(t, 0, 0)
		app.awaitHook(t, service.Process.Pid)
		app.do(t, "work")
		d.run(t, "ctl", "stop", "-n", app.name).expectExit(t, 0, 0)
		readTraces(t, d.output).expectWork(t, "7.0")
	}
	d.run(t, "ctl", "start", "--client", "stock", "-n", app.name, "-o", d.output).expectExit(t, 0, 1, "--client native")
	service.expectExit(t, syscall.SIGTERM, 0)
}

// In the daemon's domain nothing can be bound, and the ring can be neither locked nor examined.
func TestInstalledClientUnderInit(t *testing.T) {
	if !testkit.OnVirtualDevice() {
		testkit.Skip(t, testkit.OtherMachine, "scripts/device runs it")
	}
	d := newAppDevice(t, "6.1")
	app := d.spawnAs(t, newAppName(), "system_basic_hap")
	s := d.confined.startService(t)
	s.ctl(t, 1, "needs an image that has it installed", "start", "--client", "native", "-n", app.name, "-o", d.output)

	d.installOwnClient(t)
	s.ctl(t, 0, "is recording", "start", "-n", app.name, "-o", d.output)
	app.awaitHook(t, s.Process.Pid)
	app.do(t, "work")
	s.ctl(t, 0, "allocations", "stop", "-n", app.name)
	readTraces(t, d.output).expectWork(t, "6.1")
	s.terminate(t)

	d.startRecord(t, "-n", app.name).expectExit(t, 0, 1, "it is a system app") // from the root shell
	app.expectUnhooked(t)
}
