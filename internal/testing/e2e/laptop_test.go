package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"nativehook/configs"
	"nativehook/internal/testing/standinhdc"
	"nativehook/internal/testing/testkit"
)

func TestFromALaptop(t *testing.T) {
	t.Parallel()
	first, hdcDir := newStockDevice(t, testkit.Native, "6.0"), buildHDC(t, runtime.GOOS)
	for name, test := range map[string]func(*testing.T, *tetheredDevice){
		"awkward names and Ctrl-C": testAwkwardNamesAndControlC, "every file": testEveryFileIsFetched, "live": testLiveThroughHDC,
		"short transfers": testShortTransfers, "a pulled cable": testPulledCable, "refusals": testRefusalsLoseNothing,
		"an installed binary": testInstalledBinaryFindsTheDevices, "a program": testProgramOnTheDevice, "a duration": testDurationEndsTheRecording,
		"progress": testProgressInATerminal, "doctor": testDoctorThroughHDC, "a user build": testUserBuild, "Ctrl-C on a user build": testStoppingTheStockRecorder,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, tether(t, first.another(t, "6.0"), hdcDir))
		})
	}
}

func awkwardName(unique string) string {
	return fmt.Sprint(`应用 it's "$(touch pwned)"; `+"`x`\n\\ @DIR ", unique, os.Getpid())
}

func testAwkwardNamesAndControlC(t *testing.T, d *tetheredDevice) {
	const output, config = `堆 "1" it's.htrace`, "设置 'a'.toml"
	mustSucceed(t, os.WriteFile(d.path(config), []byte("\ufeff"+strings.ReplaceAll(appSettings, "\n", "\r\n")), 0o644))
	app := d.startApp(t, awkwardName("a"), "all")
	run := d.laptop.start(t, d.recordArgs("-n", awkwardName("a"), "-c", config, "-o", output)...)
	app.Expect(t, "done")
	run.pressControlC()
	said := run.expectExit(t, 0, "sending nativehook", "222 allocations", `next: nativehook report '堆 "1" it'\''s.htrace'`)
	app.Expect(t, "unhooked")
	readTraces(t, d.path(output)).expectScenario(t, exactBlocks) // and not rounded, as it would be without the config
	if strings.Contains(said, d.stockDevice.dir) {
		t.Errorf("a message names a place on the device:\n%s", said)
	}
	d.expectTidy(t)
}

func testEveryFileIsFetched(t *testing.T, d *tetheredDevice) {
	name := fmt.Sprint(`应用:it's "a" `, os.Getpid())
	first, second := d.startApp(t, name, "all", "exit"), d.startApp(t, "second", "all", "exit")
	d.expect(t, 0, d.recordArgs("-p", pidOf(first), "-p", pidOf(second), "--events", "-o", "app.heap"), "2 processes, 444 allocations")
	traces, _ := filepath.Glob(filepath.Join(d.laptop.dir, "app.*heap"))
	if report := readTraces(t, traces...); len(traces) != 2 || report.Totals.Allocations != 444 {
		t.Errorf("%q have %+v", traces, report.Totals)
	}

	before, _ := d.Usage()
	app := d.startApp(t, name, "all")
	run := d.laptop.start(t, d.recordArgs("-n", name, "--set", "dump_nmd=true")...)
	app.Expect(t, "done")
	run.pressControlC()
	run.expectExit(t, 0)
	portable := fmt.Sprint(`应用_it's _a_ `, os.Getpid())
	readTraces(t, d.path(fmt.Sprintf("%s.%d.htrace", portable, run.Process.Pid)))
	if contentsOf(t, d.path("nmd_"+portable+".txt")) == "" {
		t.Error("the allocator's report is empty")
	}
	if after, _ := d.Usage(); after-before >= pushedSize {
		t.Error("the binary was sent again")
	}
	d.expectTidy(t)
}

func testLiveThroughHDC(t *testing.T, d *tetheredDevice) {
	app := d.startApp(t, "app", "all")
	run := d.laptop.start(t, d.recordArgs("-p", pidOf(app), "--listen", ":0", "-o", "app.htrace")...)
	w := awaitURL(t, run.log)
	app.Expect(t, "done")
	if !strings.HasPrefix(w.base, "http://127.0.0.1:") {
		t.Fatalf("the URL is %s", w.base)
	}
	w.report(t, "").expectThrough(t, roundedBlocks)
	watcher{w.base, "wrong"}.ask(t, "GET /top.json", 401)
	run.pressControlC()
	run.expectExit(t, 0)
	d.expectTidy(t)
	d.expect(t, 2, d.recordArgs("-p", "1", "--listen", "0.0.0.0:80"), "only a port of this machine's loopback")
}

func testProgressInATerminal(t *testing.T, d *tetheredDevice) {
	app := d.startApp(t, "app", "all")
	run, keys := d.inTerminal(t, d.recordArgs("-p", pidOf(app), "-o", "app.htrace")...)
	app.Expect(t, "done")
	run.await(t, "KiB on the device\x1b[K")
	fmt.Fprint(keys, "\x03")
	run.expectExit(t, 0, "\r\x1b[Knativehook: 222 allocations")
}

// folderToFetch returns the folder that a message says to fetch.
func folderToFetch(t *testing.T, said string) string {
	t.Helper()
	advice := regexp.MustCompile(`hdc -t ` + standinhdc.Key + ` file recv (\S+) \.\n`).FindStringSubmatch(said)
	if advice == nil {
		t.Fatalf("nothing says how to fetch the trace:\n%s", said)
	}
	return advice[1]
}

func expectAdviceFetches(t *testing.T, said string) {
	t.Helper()
	trace := filepath.Join(folderToFetch(t, said), "trace.htrace")
	waitUntil(t, "the trace is closed", func() bool { return !reportOn(t, trace).Incomplete })
	readTraces(t, trace).expectThrough(t, roundedBlocks)
}

func testShortTransfers(t *testing.T, d *tetheredDevice) {
	record := func() laptopRun {
		return d.laptop.start(t, d.recordArgs("-p", pidOf(d.startApp(t, "app", "all", "exit")), "-o", "app.htrace")...)
	}
	d.CutShort("send", 3)
	record().expectExit(t, 1, "did not arrive whole on the device")
	if left := d.glob("tmp/*"); len(left) > 0 {
		t.Errorf("%q are left", left)
	}

	d.CutShort("send", 1)
	d.CutShort("recv", 1)
	record().expectExit(t, 0)
	readTraces(t, d.path("app.htrace")).expectThrough(t, roundedBlocks)

	older := contentsOf(t, d.path("app.htrace"))
	d.CutShort("recv", 3)
	expectAdviceFetches(t, record().expectExit(t, 1, "trace.htrace did not arrive whole"))
	if contentsOf(t, d.path("app.htrace")) != older {
		t.Error("the older trace was replaced")
	}
}

func testPulledCable(t *testing.T, d *tetheredDevice) {
	app := d.startApp(t, "app", "all")
	run := d.laptop.start(t, d.recordArgs("-p", pidOf(app), "-o", "app.htrace")...)
	app.Expect(t, "done")
	d.Unplug()
	said := run.expectExit(t, 1, "the link to the device was lost", "unhooks the app")
	app.Expect(t, "unhooked")
	expectAdviceFetches(t, said)
}

func testRefusalsLoseNothing(t *testing.T, d *tetheredDevice) {
	mustSucceed(t, os.WriteFile(d.path("app.htrace"), []byte("older"), 0o644), os.WriteFile(d.path("bad.toml"), []byte("\nsmb_pages = many"), 0o644))
	refuse := func(status int, text string, options ...string) {
		t.Helper()
		d.expect(t, status, d.recordArgs(append([]string{"-p", "4194305", "-o", "app.htrace"}, options...)...), text)
	}
	refuse(1, "process 4194305 does not exist")
	refuse(2, "--leak-check and --check-walks need --client native", "--leak-check", "--client", "stock")
	refuse(2, "bad.toml: line 2", "-c", "bad.toml")
	refuse(1, "cannot write absent/app.htrace", "-o", "absent/app.htrace")
	refuse(2, "--device=other", "--device", "other")
	d.Plug("other\n" + standinhdc.Key + "\n")
	refuse(1, "choose with --device=other or --device="+standinhdc.Key)
	refuse(1, "does not exist", "--device="+standinhdc.Key)
	refuse(1, "Device not found or connected", "--device=other")
	d.Unplug()
	refuse(1, "no device is connected")
	d.laptop.environment = append(d.laptop.environment, "PATH=/nonexistent")
	refuse(1, "hdc comes with DevEco Studio")
	if d.expectTidy(t); contentsOf(t, d.path("app.htrace")) != "older" {
		t.Error("the older trace was replaced")
	}
}

func testInstalledBinaryFindsTheDevices(t *testing.T, d *tetheredDevice) {
	prefix, name := t.TempDir(), "nativehook-linux-"+runtime.GOARCH
	put(t, prefix+"/bin/nativehook", contentsOf(t, testkit.QuickBinary(t)))
	mustSucceed(t, os.Symlink(prefix+"/bin/nativehook", d.path("link")))
	d.nativehook, d.laptop.environment = []string{d.path("link")}, append(d.laptop.environment, "NATIVEHOOK_DIST=")
	d.expect(t, 1, d.recordArgs("-p", "1"), "the device needs "+name, "go build -o "+prefix+"/bin/"+name)
	for _, dir := range []string{"lib/nativehook", "bin"} { // a package's, and an archive's
		put(t, filepath.Join(prefix, dir, name), "#!/bin/sh\necho the one from "+dir+"\nexit 7\n")
		d.expect(t, 7, d.recordArgs("-p", "1"), "the one from "+dir)
	}
}

func testDurationEndsTheRecording(t *testing.T, d *tetheredDevice) {
	app := d.startApp(t, "app", "all")
	d.expect(t, 0, d.recordArgs("-p", pidOf(app), "--duration", "2s", "-o", "app.htrace"), "222 allocations")
	app.Expect(t, "done", "unhooked")
}

func testProgramOnTheDevice(t *testing.T, d *tetheredDevice) {
	d.write(t, "const.ohos.fullname", "\n") // a program is launched with our own client
	printed := d.expect(t, 3, []string{"record", "--device", "-o", "sh.htrace", "--", "sh", "-c", `printf '%s\t.\n' "$0"; exit 3`, awkwardName("p")})
	if printed != awkwardName("p")+"\t.\n" || readTraces(t, d.path("sh.htrace")).Totals.Allocations == 0 {
		t.Errorf("the program printed %q, or its trace is empty", printed)
	}
	d.expectTidy(t)
}

func testDoctorThroughHDC(t *testing.T, d *tetheredDevice) {
	d.listApp(t, "101", "debug_hap", "com.example.我的")
	d.listApp(t, "102", "normal_hap", "com.example.store")
	d.listApp(t, "103", "system_core_hap", "com.ohos.launcher")
	d.listApp(t, "104", "foundation", "foundation")
	doctor := []string{"doctor", "--device", "--socket", d.socket}
	d.expect(t, min(os.Geteuid(), 1), doctor, standinhdc.Key+" runs OpenHarmony-6.0.0.71 on "+runtime.GOARCH, "ok    release: the wire is that of 6.0",
		"process 101: com.example.我的 can be recorded", "process 102: com.example.store can", "1 running app cannot be recorded, such as com.ohos.launcher")
	d.expect(t, 1, append(doctor, "-n", uniqueName("absent")), "FAIL  process: none is called")
	d.expect(t, 2, d.recordArgs(), "com.example.store can be recorded", "say what to record")
	d.expectTidy(t)

	d.write(t, "const.debuggable", "0\n")
	d.expect(t, 1, doctor, "only the stock tools may record, since this is a user build", "FAIL  recorder: the device has no hiprofiler_cmd")
	d.write(t, "hiprofiler_cmd", standInHiprofilerCmd)
	d.expect(t, 0, doctor, "process 101", "2 running apps cannot be recorded")
	d.expect(t, 1, append(doctor, "-n", "com.example.store"), "FAIL  app com.example.store: it is not signed for debugging")
}

// standInHiprofilerCmd keeps its request, and gives the file "recorded" as the trace. Like the
// real one, it ends early at SIGINT, says little until it ends, and exits 0 when it fails.
const standInHiprofilerCmd = `#!/usr/bin/env python3
import os, shutil, signal, sys
here = os.path.dirname(sys.argv[0])
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
signal.signal(signal.SIGINT, signal.SIG_DFL)
options = dict(zip(sys.argv[1::2], sys.argv[2::2]))
if "-s" not in sys.argv or not os.path.exists(here + "/recorded"):
    print("CreateSession FAIL")
    sys.exit(0)
shutil.copy(here + "/recorded", options["-o"])
with open(here + "/pid", "w") as file:
    file.write(str(os.getpid()))
shutil.copy(options["-c"], here + "/request")
signal.sigtimedwait([signal.SIGINT], int(options["-t"]))
print("tracing %s000 ms....\nStopSession done!\nDONE" % options["-t"])
`

// becomeUserBuild gives hiprofiler_cmd a trace of the app's scenario.
func (d *tetheredDevice) becomeUserBuild(t *testing.T) {
	testkit.Need(t, "python3")
	d.record(t)
	mustSucceed(t, os.Rename(d.output, filepath.Join(d.stockDevice.dir, "recorded")))
	d.write(t, "const.debuggable", "0\n")
	d.write(t, "id", "#!/bin/sh\necho 2000\n")
	d.write(t, "hiprofiler_cmd", standInHiprofilerCmd)
}

func testUserBuild(t *testing.T, d *tetheredDevice) {
	d.becomeUserBuild(t)
	record := func(options ...string) []string {
		return append([]string{"record", "--device", "-o", "app.htrace", "--duration", "200ms"}, options...)
	}
	d.expect(t, 0, record("--startup", awkwardName("}"), "-c", "leaks", "--set", "smb_pages=64", "--sample", "4K"),
		"for 1 s with hiprofiler_cmd, since this is a user build", "222 allocations", "next: nativehook report app.htrace")
	request, err := configs.Load(filepath.Join(d.stockDevice.dir, "request"))
	mustSucceed(t, err)
	if h := request.Hook; h.ProcessName != awkwardName("}") || !h.StartupMode || h.SmbPages != 64 || h.SampleInterval != 4096 || !strings.Contains(d.read("request"), "plugin_configs") {
		t.Errorf("the request was %s", d.read("request"))
	}

	d.listApp(t, "102", "normal_hap", "com.example.store")
	d.expect(t, 1, record("-p", "102"), "com.example.store cannot be recorded: it is not signed for debugging")
	d.expect(t, 2, record("-n", "app", "--listen", ":0"), "--listen needs nativehook itself to record")
	whole := d.read("recorded")
	const header = 1024
	for _, length := range []uint32{header, header + 4 + littleEndian.Uint32([]byte(whole[header:]))} { // the stock daemon refuses by writing no event
		d.write(t, "recorded", whole[:length])
		d.expect(t, 1, record("-n", "app"), "hiprofiler_cmd recorded nothing")
	}
	mustSucceed(t, os.Remove(filepath.Join(d.stockDevice.dir, "recorded")))
	d.expect(t, 1, record("-n", "app"), "hiprofiler_cmd failed: CreateSession FAIL")
	if d.expectTidy(t); contentsOf(t, d.path("app.htrace")) != whole || len(d.glob("tmp/*")) > 0 {
		t.Error("the trace is not the first recording's, or a binary was sent")
	}
}

func testStoppingTheStockRecorder(t *testing.T, d *tetheredDevice) {
	d.becomeUserBuild(t)
	start := func(duration string) laptopRun {
		_ = os.Remove(filepath.Join(d.stockDevice.dir, "request"))
		run := d.laptop.start(t, "record", "--device", "-n", "app", "-o", "app.htrace", "--duration", duration)
		waitUntil(t, "hiprofiler_cmd records", func() bool { return d.read("request") != "" })
		run.pressControlC()
		return run
	}
	start("1h").expectExit(t, 0, "222 allocations")

	d.refusesSignals.Store(true)
	run := start("30s")
	pid, err := strconv.Atoi(d.read("pid"))
	mustSucceed(t, err)
	recorder, _ := os.FindProcess(pid)
	defer func() { _ = recorder.Kill() }()
	run.await(t, "does not let us stop hiprofiler_cmd, so it records for its 30 s")
	time.Sleep(time.Second) // a second signal at once is taken for an echo of the first
	run.pressControlC()
	expectAdviceFetches(t, run.expectExit(t, 1, "interrupted; hiprofiler_cmd unhooks the app when its 30 s are over"))
}
