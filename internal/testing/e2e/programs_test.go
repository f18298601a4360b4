package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"
)

// completeShare returns the share of allocations whose stack reaches its thread's entry.
func (r *heapReport) completeShare() float64 {
	complete := sumStacks(slices.DeleteFunc(slices.Clone(r.Stacks), func(s heapStack) bool { return s.Type != "malloc" || s.End != "complete" }))
	return float64(complete.Allocations) / float64(r.Totals.Allocations)
}

const pythonUsesMalloc = "PYTHONMALLOC=malloc"

func TestWorkloads(t *testing.T) {
	t.Parallel()
	if os.Getenv("NATIVEHOOK_WORKLOADS") == "" {
		testkit.Skip(t, testkit.Slow, "millions of allocations, each unwound twice; scripts/workloads runs this")
	}
	dir := filepath.Join(testkit.Root(), "internal", "testing", "bench", "testdata")
	churn := testkit.Compile(t, "cc", "churn", "-O2", "-pthread", filepath.Join(dir, "churn.c"))
	for _, args := range [][]string{{"1", "400000"}, {"4", "100000"}} {
		report, printed := recordAsBare(t, []string{"--check-walks"}, append([]string{churn}, args...)...)
		report.expectSound(t)
		// The compiler may rename a function that it specializes.
		has := func(s heapStack, name string) bool {
			return slices.ContainsFunc(s.functions(), func(f string) bool { return strings.HasPrefix(f, name) })
		}
		got := sumStacks(slices.DeleteFunc(report.Stacks, func(s heapStack) bool { return !has(s, "leaf") || !has(s, "work") }))
		if fmt.Sprintf("allocations %d bytes %d\n", got.Allocations, got.Bytes) != printed || got.Leaked != 0 {
			t.Errorf("churn %v printed %q, and has %+v from work to leaf", args, printed, got)
		}
	}
	testkit.Need(t, "sqlite3", "/usr/bin/python3", "heaptrack", "heaptrack_print")
	for _, argv := range [][]string{{"sqlite3", ":memory:", ".read " + filepath.Join(dir, "rows.sql")}, {"/usr/bin/python3", filepath.Join(dir, "objects.py")}} {
		report, _ := recordAsBare(t, []string{"--check-walks"}, append([]string{pythonUsesMalloc}, argv...)...)
		report.expectSound(t)
		if want := heaptrackCount(t, argv); math.Abs(float64(report.Totals.Allocations)/want-1) > 0.001 || report.completeShare() < 0.999 || report.Health.Checked == 0 {
			t.Errorf("%s: %d allocations, and heaptrack's %.0f; %.4f complete; %+v", argv[0], report.Totals.Allocations, want, report.completeShare(), report.Health)
		}
	}
}

func heaptrackCount(t *testing.T, argv []string) (count float64) {
	dir := t.TempDir()
	testkit.MustRun(t, "prlimit", append([]string{"--data=4000000000", "env", pythonUsesMalloc, "heaptrack", "-o", filepath.Join(dir, "theirs")}, argv...)...)
	files, _ := filepath.Glob(filepath.Join(dir, "theirs.*"))
	_, rest, _ := strings.Cut(testkit.MustRun(t, "heaptrack_print", append([]string{"-p0", "-a0", "-T0"}, files...)...), "calls to allocation functions:")
	if _, err := fmt.Sscan(rest, &count); err != nil {
		t.Fatal(err)
	}
	return count
}

func TestRealProgramsRunAsBare(t *testing.T) {
	t.Parallel()
	const commits = `cd "$(mktemp -d -p "$0")" && git init -q . && seq 5000 >file && git add file && git write-tree && git gc -q && git grep -c 7 && exit 3`
	for name, tc := range map[string]struct {
		argv     []string
		complete float64
	}{
		"git":     {[]string{"sh", "-c", commits, t.TempDir()}, 0.999},
		"sqlite3": {[]string{"sqlite3", ":memory:", "SELECT count(*), sum(length(hex(value))) FROM generate_series(1, 20000)"}, 0.999},
		"clang++": {[]string{"clang++", "-std=c++17", "-fsized-deallocation", "-O1", "-S", "-o", "-", "testdata/programs/operators.cc"}, 0.999},
		// Stacks end at V8's generated code.
		"node": {[]string{"node", "-e", "let s = 0; for (let i = 0; i < 3e4; i++) s += Buffer.alloc(99 + i % 9).length; console.log(s)"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Need(t, name)
			report, _ := recordAsBare(t, []string{"--check-walks"}, tc.argv...)
			// A thread that is logging when another calls exit leaves one unfinished record.
			if h := report.Health; h.Replaced+h.Mismatched != 0 || h.Lost > 4 || report.Totals.Allocations < 500 || report.completeShare() < tc.complete {
				t.Errorf("%+v, %+v, %.4f complete", report.Totals, h, report.completeShare())
			}
		})
	}
	t.Run("Rust", func(t *testing.T) {
		report, _ := recordAsBare(t, []string{"--check-walks"}, testkit.Compile(t, "rustc", "leak", "-O", "testdata/programs/leak.rs"))
		report.expectSound(t)
		report.expectThrough(t, map[string]blocks{"leak::shop::forget_cart": {2, 2000, 2000}})
	})
	t.Run("cgo", func(t *testing.T) {
		program := filepath.Join(t.TempDir(), "cgo")
		testkit.MustRun(t, "env", "CGO_ENABLED=1", "go", "build", "-o", program, "./testdata/programs/cgo")
		report, _ := recordAsBare(t, []string{"--check-walks"}, program)
		report.expectSound(t)
		report.expectThrough(t, map[string]blocks{"in_c": {40000, 400000, 400000}})
	})
}

func TestRedisUnderLoad(t *testing.T) {
	testkit.Need(t, "redis-server", "redis-benchmark", "redis-cli")
	dir := t.TempDir()
	socket := filepath.Join(dir, "socket")
	r := newRecorder(t, []string{"--check-walks"}, "redis-server", "--port", "0", "--unixsocket", socket, "--dir", dir)
	if err := r.Start(); err != nil {
		t.Fatal(err)
	}
	waitUntil(t, "redis listens", func() bool { _, err := os.Stat(socket); return err == nil })
	testkit.MustRun(t, "redis-benchmark", "-s", socket, "-n", "20000", "-P", "8", "-t", "incr,lpush,set", "-q")
	answers := testkit.MustRun(t, "redis-cli", "-s", socket, "llen", "mylist") + testkit.MustRun(t, "redis-cli", "-s", socket, "bgsave")
	testkit.MustRun(t, "redis-cli", "-s", socket, "shutdown", "nosave")
	if err := r.Wait(); err != nil || answers != "20000\nBackground saving started\n" {
		t.Fatalf("%v; redis answered %q", err, answers)
	}
	if report := r.report(t); report.Health.Replaced+report.Health.Mismatched != 0 || report.Totals.Allocations < 60000 || report.completeShare() < 0.999 {
		t.Errorf("%+v, %+v, %.4f complete", report.Totals, report.Health, report.completeShare())
	}
}

func TestDemoAndHelp(t *testing.T) {
	out := testkit.MustRun(t, testkit.Binary(t), "demo")
	for heading, function := range map[string]string{
		"\nLost:": `1\. .*\n +open_session`, "\nHeld:": `1\. 800.0 KiB .* by the global listeners \(demo.c:`,
		"\nPeak:": `3\. .*\n +export_report`, "\nGrowth:": `.*: open_session, entry 1 above`,
	} {
		if !regexp.MustCompile(heading + `.*\n +` + function).MatchString(out) {
			t.Errorf("%q does not start with %s in:\n%s", heading, function, out)
		}
	}
	expectRun(t, 0, "record", "--help")
	expectRun(t, 0, "--events", "record", "--help")
	expectRun(t, 0, "nativehook 0.", "--version")
	expectRun(t, 2, "unknown command", "profile")
}

func TestRecordingWithoutRoot(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "setpriv")
	testkit.NeedRoot(t)
	dir, err := os.MkdirTemp("", "unprivileged")
	if err != nil || os.Chown(dir, 65534, 65534) != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	trace := filepath.Join(dir, "out.htrace")
	testkit.MustRun(t, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", "-u", "XDG_CACHE_HOME", "HOME=/nonexistent", "TMPDIR="+dir,
		testkit.Binary(t), "record", "-o", trace, "--", "sort", "/etc/passwd")
	if report := readTraces(t, trace); report.Totals.Allocations == 0 || report.completeShare() < 1 {
		t.Errorf("%+v, %.4f complete", report.Totals, report.completeShare())
	}
}

func TestQuietSaysNothingOfARecordingWithNoFault(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "python3")
	// Without the option, there are remarks on Python's own heap and on its frames.
	r := newRecorder(t, []string{"--quiet"}, "python3", "-c", "pass")
	if result := testkit.Capture(t, r.Cmd); result.Status != 0 || result.Stderr != "" {
		t.Errorf("%+v", result)
	}
}
