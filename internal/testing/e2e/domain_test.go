package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"nativehook/internal/testing/testkit"
)

const appSettings = "fp_unwind = true\nmax_stack_depth = 100\nsmb_pages = 256\nmemtrace_enable = true\n"

// The policy is what makes the other tests here mean anything.
func TestTheDomainRefuses(t *testing.T) {
	d := newConfinedDevice(t, "6.0")
	d.write(t, "data/trace", "outside the daemon's reach")
	startInShell(t, installedDaemon, "report", "/data/trace").expectExit(t, 0, 1, "permission denied")
	waitUntil(t, "the denial is logged", func() bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(takeDenials(t))), func(what string) bool { return strings.HasSuffix(what, " data_file file") })
	})
}

// expectWholeScenario reads a trace of events, whose stacks have to reach their thread's entry.
func expectWholeScenario(t *testing.T, path string) *heapReport {
	t.Helper()
	report := readTraces(t, path)
	report.expectScenario(t, exactBlocks)
	if end := report.expectStack(t, "deep").End; end != "complete" {
		t.Errorf("the deep stack's end is %s", end)
	}
	return report
}

func TestPushedAndInstalledBinary(t *testing.T) {
	d := newConfinedDevice(t, "6.0")
	pushed := d.write(t, "data/local/tmp/nativehook", contentsOf(t, testkit.Binary(t)))
	record := func(binary, domain string) (*testkit.Talker, shellCommand) {
		app := d.startAppIn(t, domain, "app", "all")
		return app, startInShell(t, binary, "record", "--events", "-p", pidOf(app), "-o", d.output)
	}
	for _, run := range [][2]string{{pushed, "normal_hap"}, {installedDaemon, "system_basic_hap"}} {
		app, recorder := record(run[0], run[1])
		app.Expect(t, "done")
		recorder.expectExit(t, syscall.SIGINT, 0, "222 allocations")
		app.Expect(t, "unhooked")
		expectWholeScenario(t, d.output)
	}
	startInShell(t, installedDaemon, "report", d.output).expectExit(t, 0, 0, "descend")

	_, recorder := record(pushed, "system_basic_hap")
	recorder.expectExit(t, 0, 1, "it is a system app")
}

func TestUserBuildRecordsOnlyAppsSignedForDebugging(t *testing.T) {
	d := newConfinedDevice(t, "5.0.0")
	d.write(t, "system/etc/param/ohos.para", "const.debuggable=0\n")
	configured := uniqueName("configured")
	d.write(t, "system/etc/nativehook.d/"+configured+".toml", appSettings+"startup_mode = true")
	d.startManager(t)
	s := d.startService(t)
	released, debuggable := d.startAppIn(t, "normal_hap", "released", "all"), d.startAppAsUser(t, "debuggable", "all")
	s.ctl(t, 1, "not an app that is signed for debugging", "start", "-p", pidOf(released), "-o", d.output)
	s.ctl(t, 0, "is recording", "start", "-p", pidOf(debuggable), "-o", d.output)
	debuggable.Expect(t, "done")

	d.awaitLog(t, configured+" is recorded from its start", 1)
	d.startAppIn(t, "normal_hap", configured, "all", "now").Expect(t, "no ring")
	d.awaitLog(t, configured+") is not an app that is signed for debugging", 1)

	// hiview looks for leaks in any app, and the stock ability lets it.
	d.call(t, hiviewUID, startCode, d.startRequest(saConfig{pid: released.Process.Pid}), succeeded)
	released.Expect(t, "done")
	s.terminate(t)

	p := d.startPlugin(t)
	p.create(wire(1, d.startAppIn(t, "normal_hap", "released", "all").Process.Pid, 5, 64), 1<<20, 64, 2)
	p.command(startCommand, wire(1, 9), 2)
	d.awaitLog(t, "(released) is not an app that is signed for debugging", 1)
}

func (d *confinedDevice) startPlugin(t *testing.T) *profilerd {
	listener := listenAs(t, "hiprofilerd", "hiprofiler_unix_socket", "hiprofiler_socket")
	d.setParameter(t, "hiviewdfx.hiprofiler.native_memoryd.start", "1")
	return acceptPlugin(t, listener)
}

// nonEmpty returns the files below /data/local/tmp that match and hold anything.
func (d *confinedDevice) nonEmpty(pattern string) []string {
	return slices.DeleteFunc(d.glob("data/local/tmp/"+pattern), func(path string) bool {
		info, _ := os.Stat(path)
		return info.Size() == 0
	})
}

func TestServiceUnderInit(t *testing.T) {
	d := newConfinedDevice(t, "6.0")
	shipped, edited, planted := uniqueName("shipped"), uniqueName("edited"), uniqueName("planted")
	d.write(t, "system/etc/nativehook.d/"+shipped+".toml", appSettings+"startup_mode = true\ndump_nmd = true\nmax_files = 2")
	d.write(t, "system/etc/nativehook.d/wrong.toml", "smb_pagez = 1")
	s := d.startService(t)
	d.awaitLog(t, "cannot register as system ability 1205, so only the control socket is served: no manager is running", 1)
	d.awaitLog(t, `skipping /system/etc/nativehook.d/wrong.toml: line 1: unknown key "smb_pagez"`, 1)
	d.awaitLog(t, shipped+" is recorded from its start", 1)
	if got := d.parameter("libc.hook_mode"); got != "startup:"+shipped {
		t.Errorf("the startup parameter is %q", got)
	}
	finished := 0
	awaitFinish := func() {
		finished++
		d.awaitLog(t, ": finished", finished)
		waitUntil(t, "the session has gone", func() bool { return strings.Contains(s.ctl(t, 0, "", "status"), " 0 sessions") })
	}

	// Nothing can be removed, so six runs take turns with a few names.
	for range 6 {
		d.startAppAsUser(t, shipped, "all", "now", "exit").Expect(t, "done")
		awaitFinish()
	}
	runs := d.nonEmpty(shipped + "*")
	if all := d.glob("data/local/tmp/" + shipped + "*"); len(runs) != 3 || len(all) > 4 {
		t.Errorf("the runs are %q, of %q", runs, all)
	}
	for _, run := range runs {
		expectWholeScenario(t, run)
	}
	if got := d.nonEmpty("nmd_*"); len(got) != 1 || contentsOf(t, got[0]) != "allocator report\n" {
		t.Errorf("the allocator's statistics are in %q", got)
	}

	// A config is added with no remount and no signal, and its 40,000 events go round three files.
	d.write(t, "data/local/tmp/nativehook.d/"+edited+".toml", appSettings+"max_file_size = \"64K\"\nmax_files = 3")
	app := d.startAppAsUser(t, edited, "flood")
	app.Expect(t, "done")
	s.ctl(t, 0, "20010 allocations", "stop", "-p", pidOf(app))
	app.Expect(t, "unhooked")
	parts := d.glob("data/local/tmp/" + edited + "*")
	if len(parts) != 3 {
		t.Errorf("the parts are %q", parts)
	}
	reportOn(t, parts...).expectThrough(t, map[string]blocks{"churn": {20000, 800000, 0}, "leak": {10, 1000, 1000}})

	// What an app could have put there does not count, as a config or as an output.
	config := d.write(t, "data/local/tmp/nativehook.d/"+planted+".toml", appSettings)
	_ = os.Chown(config, 61010, 61010)
	app = d.startAppAsUser(t, planted, "all")
	d.awaitLog(t, planted+".toml: it, or something on its path, belongs to user 61010", 1)
	testkit.MustRun(t, "sh", "-c", `cd "$1" && echo mine > mine && chown 3063 mine && ln -s mine soft && cp -p mine twin && ln twin hard &&
		echo theirs > theirs && chown 61010 theirs && chmod 666 theirs`, "sh", filepath.Join(d.dir, "data/local/tmp"))
	for name, why := range map[string]string{"soft": "symbolic link", "hard": "hard link", "theirs": "belongs to user 61010"} {
		s.ctl(t, 1, why, "start", "-p", pidOf(app), "-o", "/data/local/tmp/"+name)
	}
	if got := d.read("data/local/tmp/mine") + d.read("data/local/tmp/twin") + d.read("data/local/tmp/theirs"); got != "mine\nmine\ntheirs\n" {
		t.Errorf("the files now hold %.100q", got)
	}

	// An older file of our own is written over.
	app = d.startAppAsUser(t, "app", "all")
	s.ctl(t, 0, "is recording", "start", "-p", pidOf(app), "-o", "/data/local/tmp/mine")
	app.Expect(t, "done")
	s.terminate(t)
	readTraces(t, filepath.Join(d.dir, "data/local/tmp/mine")).expectScenario(t, roundedBlocks)
	// The daemon's user may not read an app's pagemap, so the census has only what smaps says.
	expectRun(t, 0, "is not split into live blocks", "report", scratchDir+"mine")
	if c := lastCensus(t, scratchDir+"mine", "stop"); c.TotalBytes == 0 || c.HeapBytes != 0 || c.Sites != nil {
		t.Errorf("the census is %v", c)
	}
	if got := d.parameter("libc.hook_mode"); got != "startup:disabled" {
		t.Errorf("the startup parameter is left at %q", got)
	}
}

func TestPluginUnderInit(t *testing.T) {
	d := newConfinedDevice(t, "6.0")
	p := d.startPlugin(t)
	plugin := d.init.process("plugin")

	const registered, loaded, inSession = 1, 2, 3
	p.create([]byte{255}, 4096, 64, registered)
	d.awaitLog(t, "hiprofilerd sent no NativeHookConfig", 1)
	app, ours := d.startAppAsUser(t, "app", "all"), wire(1, 9)
	config := wire(1, app.Process.Pid, 5, 64, 6, 100, 15, 1, 19, 1, 30, 1)
	drain := p.create(config, 1<<20, 64, loaded)
	p.command(startCommand, ours, inSession)
	app.Expect(t, "done")
	p.command(stopCommand, ours, loaded)
	app.Expect(t, "unhooked")
	expectWholeScenario(t, saveAsProfilerd(t, d.output, config, drain()))
	if got := d.read("data/local/tmp/nmd_" + pidOf(app) + ".txt"); got != "allocator report\n" {
		t.Errorf("the allocator's statistics are %q", got)
	}
	if _, err := plugin.Process.Signal(syscall.SIGTERM), plugin.Wait(); err != nil {
		t.Error(err)
	}
}

func TestNativeDaemonClient(t *testing.T) {
	d := newConfinedDevice(t, "6.0")
	d.startManager(t)
	mustSucceed(t, os.Symlink("native_daemon", installedDaemon+"_client"))
	client := func(status int, args string, texts ...string) {
		t.Helper()
		startInShell(t, append([]string{installedDaemon + "_client"}, strings.Fields(args)...)...).expectExit(t, 0, status, texts...)
	}
	// Our own .cfg is not installed, so the client has init start the stock one's service.
	app := d.startAppAsUser(t, uniqueName("scripted"), "all")
	client(0, "-s -p "+pidOf(app)+" -d 60 -msd 100 -me -sms 256 -c 1", "start.....\n")
	app.Expect(t, "done")
	client(0, "--stop --pid "+pidOf(app), "stop.....\n")
	app.Expect(t, "unhooked")
	readTraces(t, filepath.Join(d.dir, "data/local/tmp/native_memory_"+pidOf(app)+".htrace")).expectScenario(t, exactBlocks)

	client(0, "-s -pne "+uniqueName("scripted")+" -si 1 -fs 1000 -f /data/local/tmp/large.htrace -d 1")
	app.Expect(t, "done", "unhooked")
	d.awaitLog(t, "session 2: finished", 1)
	readTraces(t, filepath.Join(d.dir, "data/local/tmp/large.htrace")).expectThrough(t, map[string]blocks{"leak": {}, "descend": {1, 5120, 5120}})

	client(0, "-s -nmd -p "+pidOf(app))
	if got := d.read("data/local/tmp/test_dump_file0.htrace"); got != "allocator report\n" {
		t.Errorf("the allocator's statistics are %q", got)
	}
	client(2, "-s -x", "error arg: -x\n")
	client(2, "-p 1", "The start or stop parameter is not configured.\n")
	client(2, "-s -p 1 -d 0", "needs a duration")
	client(1, "-k -p 4194305", "no session")
}
