package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"nativehook/internal/testing/testkit"
)

// TestWindowsUnderWine runs the program of the Windows archive, in the prefix that scripts/installs has made.
func TestWindowsUnderWine(t *testing.T) {
	program := unpackRelease(t, "windows")
	hdcDir := buildHDC(t, "windows")
	first := newStockDevice(t, testkit.Native, "6.0")
	for name, test := range map[string]func(*testing.T, *tetheredDevice){
		"from a device to a page": testWindowsRecords, "reading": testWindowsReads, "real inputs": testWindowsReadsRealInputs,
		"replacing": testWindowsReplacesFiles, "a terminal": testWindowsTerminal, "what needs Linux": testWindowsPointsToDevice,
	} {
		t.Run(name, func(t *testing.T) {
			d := tether(t, first.another(t, "6.0"), hdcDir)
			d.nativehook, d.laptop.dir = []string{"wine", program}, filepath.Join(t.TempDir(), "我的 app's traces")
			d.laptop.environment = append(d.laptop.environment, "NATIVEHOOK_DIST=", "WINEPATH="+windowsPath(hdcDir), "LC_ALL=C.UTF-8")
			mustSucceed(t, os.Mkdir(d.laptop.dir, 0o755))
			test(t, d)
		})
	}
}

func windowsPath(path string) string { return "Z:" + strings.ReplaceAll(path, "/", `\`) }

func testWindowsRecords(t *testing.T, d *tetheredDevice) {
	project, stripped := buildDevEcoProject(t, testkit.Native)
	d.app = filepath.Join(t.TempDir(), "installed")
	put(t, d.app, contentsOf(t, stripped))
	d.expect(t, 0, []string{"doctor", "--device", "--socket", d.socket}, "nativehook itself records")

	app := d.startApp(t, awkwardName("w"), "all")
	run := d.laptop.start(t, d.recordArgs("-n", awkwardName("w"), "-o", `.\堆 1.htrace`, "--listen", ":0")...)
	app.Expect(t, "done")
	if totals := awaitURL(t, run.log).report(t, "").Totals; totals.Allocations != 222 {
		t.Errorf("the live totals are %+v", totals)
	}
	_ = run.Process.Signal(syscall.SIGINT) // Wine makes it a Ctrl-C
	run.expectExit(t, 0, "222 allocations", `next: nativehook report ".\堆 1.htrace"`)
	app.Expect(t, "unhooked")
	d.expectTidy(t)

	mustSucceed(t, os.Remove(d.app))
	d.expect(t, 0, []string{"report", "堆 1.htrace", "--symbols", windowsPath(project) + `\`, "-o", "app.html"})
	expectOwnLineOnPage(t, d.path("app.html"))
}

// expectAsOnLinux runs a command on both systems.
func (d *tetheredDevice) expectAsOnLinux(t *testing.T, args ...string) {
	t.Helper()
	linux := testkit.Command(t, testkit.QuickBinary(t), args...)
	linux.Dir = d.laptop.dir
	want, got := testkit.Capture(t, linux), testkit.Capture(t, d.laptop.command(t, args...))
	if got != want || want.Stdout == "" {
		t.Errorf("%q gave\n%.3000v\nand on Linux\n%.3000v", args, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func testWindowsReads(t *testing.T, d *tetheredDevice) {
	mustSucceed(t, os.CopyFS(d.laptop.dir, os.DirFS("../released/testdata/v1")))
	for _, line := range []string{
		"report statistics.htrace", "report zlib.htrace --format json", "report parts.htrace parts.part2.htrace --format folded",
		"report leak-check.htrace --by lost", "report events.htrace --base statistics.htrace", "report marked.htrace --format pprof",
		"check statistics.htrace --max-leaked 0", "check statistics.htrace --max-peak 1G --format junit",
	} {
		d.expectAsOnLinux(t, append(strings.Fields(line), "--no-lines")...) // only Linux could find this machine's libc
	}
	d.expectAsOnLinux(t, "config", "leaks", "--format", "request")
}

func testWindowsReadsRealInputs(t *testing.T, d *tetheredDevice) {
	mustSucceed(t, os.Symlink(testkit.Shared(t, "data"), d.path("data")))
	for _, line := range []string{
		"perf data/perf/hiperf-fp/perf.data", "perf data/perf/simpleperf-app/perf.data --format folded",
		"unwind data/unwind/arm64-clang-lld", "ap dump data/ap/a.ap",
	} {
		d.expectAsOnLinux(t, strings.Fields(line)...)
	}
	put(t, d.path("all.ap"), contentsOf(t, d.path("data/ap/a.ap")))
	d.expect(t, 0, strings.Fields(`ap merge -o all.ap all.ap data\ap\b.ap`))
	if contentsOf(t, d.path("all.ap")) == contentsOf(t, d.path("data/ap/a.ap")) {
		t.Error("an input that is also the output was not replaced")
	}
}

func testWindowsReplacesFiles(t *testing.T, d *tetheredDevice) {
	put(t, d.path("app.htrace"), contentsOf(t, "../released/testdata/v1/statistics.htrace"))
	put(t, d.path("报告.json"), "older")
	d.expect(t, 1, []string{"report", "absent.htrace", "-o", "报告.json"}, "absent.htrace")
	if contentsOf(t, d.path("报告.json")) != "older" {
		t.Error("a failure has replaced the output")
	}
	d.expect(t, 0, []string{"report", "app.htrace", "-o", windowsPath(d.path("报告.json"))})
	d.expect(t, 2, []string{"report", "app.htrace", "--format", "text", "-o", "APP.HTRACE"}, "would overwrite an input")
	if files, _ := os.ReadDir(d.laptop.dir); len(files) != 2 || !strings.HasPrefix(contentsOf(t, d.path("报告.json")), "{") {
		t.Errorf("the folder has %v, or the output was not replaced", files)
	}
}

func testWindowsTerminal(t *testing.T, d *tetheredDevice) {
	put(t, d.path("app.htrace"), contentsOf(t, "../released/testdata/v1/statistics.htrace"))
	report, _ := d.inTerminal(t, "report", "app.htrace")
	shown := report.expectExit(t, 0, "Not freed")
	if !regexp.MustCompile(`(?s)\x1b\[1mapp.htrace.*peak 2.0 KiB,\r*\n +allocated`).MatchString(shown) {
		t.Errorf("the title is not bold, or the totals do not wrap at 60 columns: %q", shown)
	}

	p := startWatched(t, "")
	p.tell(t, "l", "l")
	d.expect(t, 0, []string{"mark", p.url(), "warm"}, "warm")
	top, keys := d.inTerminal(t, "top", p.url())
	top.await(t, "19.5")
	fmt.Fprint(keys, "g")
	top.await(t, "[gain]")
	fmt.Fprint(keys, "q")
	top.expectExit(t, 0)
}

func testWindowsPointsToDevice(t *testing.T, d *tetheredDevice) {
	for _, line := range []string{"demo", "serve", "ctl status", "doctor", "record -n com.example.app", "record -- app.exe"} {
		d.expect(t, 1, strings.Fields(line), "needs Linux or OpenHarmony, and this is windows", "record --device")
	}
	d.expect(t, 0, []string{"--version"}, "windows/amd64 (commit ")
}
