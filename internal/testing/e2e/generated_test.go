package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"nativehook/internal/formats/perfmap"
	"nativehook/internal/testing/testkit"
)

// expectGeneratedFrames takes a recording of jit.c, and the path that it printed.
func (r *heapReport) expectGeneratedFrames(t *testing.T, mapPath string) {
	t.Helper()
	_ = os.Remove(mapPath)
	for callee, want := range map[string]string{"in_first": "first", "in_second": "second <b>", "in_python": "Cart.add", "in_later_python": "Cart.pay"} {
		stacks := r.stacksThrough("malloc", callee)
		if len(stacks) != 1 || stacks[0].Allocations != 100 || stacks[0].End != "complete" ||
			!slices.Equal(stacks[0].functions()[:4], []string{callee, want, "run", "main"}) {
			t.Errorf("the stacks through %s are %+v", callee, stacks)
		}
	}
	r.expectThrough(t, map[string]blocks{"below_bad_frame": {600, 26400, 26400}})
	for _, s := range r.stacksThrough("malloc", "below_bad_frame") {
		if s.End != "unwind_info" || !slices.Equal(s.functions(), []string{"below_bad_frame", "bad"}) {
			t.Errorf("a bad frame pointer leads to %v, which ends as %s", s.functions(), s.End)
		}
	}
}

func TestStacksCrossGeneratedCode(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "jit.c")
	for _, options := range [][]string{nil, {"--check-walks"}, {"--events"}} {
		r := newRecorder(t, options, program)
		mapPath := testkit.Capture(t, r.Cmd).Stdout
		report := r.report(t)
		report.expectSound(t)
		report.expectGeneratedFrames(t, mapPath)
		text := testkit.MustRun(t, testkit.Binary(t), "report", "--top", "9", r.trace)
		for _, want := range []string{"first  a b.js:3", "Cart.add  shop.py\n", "(by frame pointer)"} {
			if !strings.Contains(text, want) {
				t.Errorf("with %v, the report lacks %q:\n%s", options, want, text)
			}
		}
	}
}

func TestStockCopiesCrossGeneratedCode(t *testing.T) {
	t.Parallel()
	for _, m := range []testkit.Machine{testkit.AMD64, testkit.ARM64} {
		d := newStockDevice(t, m, "5.0.3")
		app := d.startApp(t, "app", "generated")
		t.Cleanup(func() { _ = os.Remove(perfmap.Path(app.Process.Pid)) })
		daemon := d.startRecord(t, "-p", pidOf(app))
		app.Expect(t, "done")
		daemon.expectExit(t, syscall.SIGINT, 0)
		s := readTraces(t, d.output).expectStack(t, "below_generated", "below_generated", "jitted", "through_generated", "run", "main")
		if s.End != "complete" {
			t.Errorf("on %s the stack ends as %s", m.Arch, s.End)
		}
	}
}

func TestPerfSamplesCrossGeneratedCode(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "perf")
	samples := filepath.Join(t.TempDir(), "perf.data")
	result := testkit.Run(t, "perf", "record", "--no-buildid-cache", "-e", "cpu-clock:u", "-F", "1000", "--call-graph", "dwarf,16384",
		"-o", samples, buildProgram(t, "jit.c"), "spin")
	if result.Status != 0 {
		testkit.Skip(t, testkit.NoPrivilege, "perf record:", result.Stderr)
	}
	defer os.Remove(result.Stdout)
	folded := testkit.MustRun(t, testkit.Binary(t), "perf", samples, "--format", "folded")
	for _, want := range []string{";main;run;second <b>;spins ", ";main;run;Cart.add;spins "} {
		if !strings.Contains(folded, want) {
			t.Errorf("no sample has %q:\n%s", want, folded)
		}
	}
}

func TestStacksCrossIntoGo(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "cgo")
	testkit.MustRun(t, "env", "CGO_ENABLED=1", "go", "build", "-o", program, "./testdata/programs/cgo")
	report, _ := recordAsBare(t, nil, program)
	report.expectGoCallers(t)
}

func (r *heapReport) expectGoCallers(t *testing.T) {
	t.Helper()
	r.expectThrough(t, map[string]blocks{"in_c": {40000, 400000, 400000}})
	for _, s := range r.stacksThrough("malloc", "in_c") {
		if s.End != "complete" || !slices.ContainsFunc(s.functions(), func(f string) bool { return strings.HasPrefix(f, "main.main") }) {
			t.Errorf("%v ends as %s", s.functions(), s.End)
		}
	}
}

// pythonWithTrampolines looks for a Python of 3.12 or later, which Debian 12 does not have.
func pythonWithTrampolines(t *testing.T) string {
	home, _ := os.UserHomeDir()
	choices, _ := filepath.Glob(filepath.Join(home, ".pyenv/versions/3.1[2-9]*/bin/python3"))
	for _, python := range append([]string{os.Getenv("NATIVEHOOK_PYTHON"), "python3", "python3.12", "python3.13", "python3.14"}, choices...) {
		path, err := exec.Command(python, "-c", "import sys, ctypes; sys.activate_stack_trampoline; print(sys.executable, end='')").Output()
		if err == nil {
			return string(path)
		}
	}
	testkit.Skip(t, testkit.MissingTool, "Python 3.12 or later")
	return ""
}

func TestScriptFrames(t *testing.T) {
	t.Parallel()
	source := func(name string) string {
		return filepath.Join(testkit.Root(), "internal/testing/e2e/testdata/programs", name)
	}
	for language, tc := range map[string]struct {
		command      func(t *testing.T) []string
		own, callers string
		want         blocks
	}{
		"Python": {func(t *testing.T) []string { return []string{pythonWithTrampolines(t), source("leak.py")} },
			"lose", "handle_request main", blocks{20, 1555540, 1555540}},
		"JavaScript": {func(*testing.T) []string { return []string{"node", source("leak.js")} },
			"lose", "handleRequest", blocks{10, 777770, 777770}},
		"Java": {func(t *testing.T) []string {
			testkit.Need(t, "javac")
			classes := t.TempDir()
			testkit.MustRun(t, "javac", "-d", classes, source("Leak.java"))
			return []string{"java", "-Xcomp", "-XX:CompileCommand=compileonly,Leak::*", "-XX:-Inline", "-XX:TieredStopAtLevel=1", "-cp", classes, "Leak"}
		}, "Leak.lose", "Leak.handleRequest Leak.main", blocks{10, 777760, 777760}},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			argv := tc.command(t)
			testkit.Need(t, argv[0])
			isTheLeak := func(s heapStack) bool { return s.Type == "malloc" && s.Bytes*tc.want[0] == s.Allocations*tc.want[1] }
			leaks := func(report *heapReport) []heapStack {
				stacks := slices.DeleteFunc(report.Stacks, func(s heapStack) bool { return !isTheLeak(s) })
				if sum := sumStacks(stacks); (blocks{sum.Allocations, sum.Bytes, sum.LeakedBytes}) != tc.want {
					t.Errorf("the leak is %+v, want %v", sum, tc.want)
				}
				return stacks
			}
			without := newRecorder(t, nil, argv...)
			without.Dir = t.TempDir()
			testkit.Capture(t, without.Cmd)
			plain := without.report(t)
			leaks(plain)
			if notes := strings.Join(plain.Notes, "\n"); !strings.Contains(notes, "to see "+language+" functions") {
				t.Errorf("no note suggests --script-frames: %s", notes)
			}

			r := newRecorder(t, []string{"--script-frames"}, argv...)
			r.Dir = t.TempDir()
			testkit.Capture(t, r.Cmd)
			report := reportOn(t, r.trace) // SmartPerf does not get the names that the JVM gives at its exit
			for _, s := range leaks(report) {
				wanted := strings.Fields(tc.own + " " + tc.callers)
				if got := slices.DeleteFunc(s.functions(), func(f string) bool { return !slices.Contains(wanted, f) }); len(got) < len(wanted) || !slices.Equal(got[:len(wanted)], wanted) {
					t.Errorf("the leak's stack is %v", s.functions())
				}
			}
			byFunction := testkit.MustRun(t, testkit.Binary(t), "report", "--group", "function", "--by", "leaked", r.trace)
			if !slices.Contains(strings.Fields(byFunction), tc.own) {
				t.Errorf("%s is not blamed:\n%s", tc.own, byFunction)
			}
			left := testkit.MustRun(t, "find", r.Dir, "-type", "f")
			for _, process := range report.Processes {
				if _, err := os.Stat(perfmap.Path(process.PID)); err == nil || len(left) > 0 {
					t.Errorf("process %d has left its map, or %v", process.PID, left)
				}
			}
		})
	}
}
