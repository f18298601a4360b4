package e2e

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"
)

func TestStacksEqualBacktrace(t *testing.T) {
	t.Parallel()
	for name, build := range map[string][]string{
		"PIE":            {"cc"},
		"fixed address":  {"cc", "-no-pie"},
		"frame pointers": {"cc", "-fno-omit-frame-pointer"},
		"clang and lld":  {"clang", "-fuse-ld=lld"},
	} {
		t.Run(name, func(t *testing.T) {
			if build[0] == "clang" {
				testkit.Need(t, "ld.lld")
			}
			report, printed := recordAsBare(t, []string{"--check-walks"}, buildProgramWith(t, build[0], "stacks.c", build[1:]...), "against_backtrace")
			report.expectSound(t)
			report.expectBacktraces(t, printed, false)
		})
	}
}

// expectBacktraces compares with what the scenario printed. On arm, backtrace() lacks the thread's entry.
func (r *heapReport) expectBacktraces(t *testing.T, printed string, lacksEntry bool) {
	t.Helper()
	recorded := map[string]bool{}
	for _, s := range r.stacksThrough("malloc", "probe") {
		line := fmt.Sprint(s.Bytes / s.Allocations)
		for _, frame := range s.Frames[1:] {
			if !frame.Inlined {
				line += fmt.Sprint(" ", frame.Address)
			}
		}
		whole := s.Allocations == 3000 && s.End == "complete"
		if recorded[line+"\n"] = whole; lacksEntry {
			recorded[line[:strings.LastIndexByte(line, ' ')]+"\n"] = whole
		}
	}
	for line := range strings.Lines(printed) {
		if line != "\n" && !recorded[line] {
			t.Errorf("backtrace() gave %q, which is not among %v", line, recorded)
		}
	}
	if strings.Count(printed, "\n") != 7 || r.Health.Checked == 0 {
		t.Errorf("%d walks were checked, and the program printed:\n%s", r.Health.Checked, printed)
	}
}

var awkwardStacks = map[string]map[string]blocks{
	"same_depth": {
		"first_caller": {20000, 200000, 0}, "second_caller": {20000, 400000, 0}, "third_caller": {20000, 600000, 0}, "fourth_caller": {20000, 800000, 0},
	},
	"coroutines":      {"in_coroutine": {6000, 6000 * 61, 0}, "in_scheduler": {6003, 6003 * 62, 0}},
	"jumps":           {"jumping": {1000, 81000, 81000}, "landed": {1000, 82000, 82000}},
	"alternate_stack": {"on_alternate_stack": {100, 9100, 9100}, "landed": {100, 8200, 8200}},
	"small_stacks":    {"in_small_thread": {10000, 510000, 510000}},
}

func TestAwkwardStacks(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "stacks.c")
	for scenario, want := range awkwardStacks {
		for _, options := range [][]string{nil, {"--check-walks"}} {
			t.Run(scenario, func(t *testing.T) {
				report, _ := recordAsBare(t, options, program, scenario)
				report.expectSound(t)
				report.expectThrough(t, want)
			})
		}
	}
}

// expectAlignedCode checks that the client finds each rule where the daemon has put it.
func (r *heapReport) expectAlignedCode(t *testing.T) {
	t.Helper()
	r.expectThrough(t, map[string]blocks{"aligned_00": {200, 200 * 100, 0}, "aligned_57": {200, 200 * 157, 0}, "aligned_99": {200, 200 * 199, 0}})
	if r.Health.Slow > 2000 {
		t.Errorf("%d of 20,000 stacks were copied, and not walked", r.Health.Slow)
	}
}

func TestRulesThatWantOneSlot(t *testing.T) {
	t.Parallel()
	report, _ := recordAsBare(t, nil, buildProgram(t, "stacks.c"), "aligned_code")
	report.expectSound(t)
	report.expectAlignedCode(t)
}

// expectNewFrames checks that each call has one stack, whichever threads numbered its frame.
func (r *heapReport) expectNewFrames(t *testing.T) {
	t.Helper()
	r.expectThrough(t, map[string]blocks{"with_many_sites": {24000, 24000 * 5.5, 0}})
	if stacks := r.stacksThrough("malloc", "with_many_sites"); len(stacks) != 2000 {
		t.Errorf("2,000 calls have %d stacks", len(stacks))
	}
}

func TestNewFramesNeedNoCopyOfTheStack(t *testing.T) {
	program := buildProgram(t, "stacks.c")
	if !strings.Contains(testkit.MustRun(t, "nm", "-D", strings.TrimSpace(testkit.MustRun(t, "cc", "-print-file-name=libc.so.6"))), "_dl_find_object") {
		testkit.Skip(t, testkit.OldLibrary, "the client reads unwind tables only with glibc 2.35 or later")
	}
	for _, options := range [][]string{nil, {"--check-walks"}, {"--events"}, {"--set", "smb_pages=1"}} {
		report, _ := recordAsBare(t, options, program, "new_frames")
		report.expectSound(t)
		if report.expectNewFrames(t); report.Health.Slow > 500 {
			t.Errorf("%v: %d stacks were copied", options, report.Health.Slow)
		}
	}
}

func TestUnwindTablesThatTheProgramHides(t *testing.T) {
	t.Parallel()
	report, _ := recordAsBare(t, nil, buildProgram(t, "stacks.c", "-Wl,-z,separate-code"), "hidden_tables")
	report.expectSound(t)
	report.expectThrough(t, map[string]blocks{"without_tables": {100, 3100, 3100}, "main": {101, 3130, 3100}})
}

func TestDeepStacksAreCutAndMarked(t *testing.T) {
	report, _ := recordAsBare(t, nil, buildProgram(t, "stacks.c"), "deep")
	report.expectSound(t)
	var got []string
	for _, s := range report.stacksThrough("malloc", "recurse") {
		got = append(got, fmt.Sprintf("%d bytes, %v, over 1000 frames %v;", s.Bytes, s.End, len(s.Frames) > 1000))
	}
	if want := "213 bytes, complete, over 1000 frames false;210 bytes, max_frames_exceeded, over 1000 frames true;"; strings.Join(got, "") != want {
		t.Errorf("stacks: %q, want %q", got, want)
	}
}

func TestGeneratedCodeEndsAStackWithAReason(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		testkit.Skip(t, testkit.OtherMachine, "the generated code is amd64's")
	}
	report, _ := recordAsBare(t, []string{"--check-walks"}, buildProgram(t, "stacks.c"), "generated_code")
	report.expectSound(t)
	report.expectThrough(t, map[string]blocks{"below_generated_code": {20000, 820000, 820000}})
	for _, s := range report.stacksThrough("malloc", "below_generated_code") {
		if s.End == "complete" || len(s.Frames) > 2 {
			t.Errorf("%v ends as %s", s.functions(), s.End)
		}
	}
	if report.Health.Checked == 0 {
		t.Error("the stack never left the slow path")
	}
}

func TestSignalHandlersInsideHooks(t *testing.T) {
	program := buildProgram(t, "stacks.c")
	report, _ := recordAsBare(t, nil, program, "interruptions")
	report.expectThrough(t, map[string]blocks{"landed": {1000, 82000, 82000}})
	if got := sumStacks(report.stacksThrough("mmap", "in_handler")); report.Health.Lost == 0 && (got.Allocations != 300 || report.MappingTotals.Leaked != 0) || got.Allocations+report.Health.Lost < 300 {
		t.Errorf("the handler's 300 mappings came to %+v, all to %+v, with %d events lost", got, report.MappingTotals, report.Health.Lost)
	}

	report, _ = recordAsBare(t, nil, program, "interruptions", "jump out")
	report.expectThrough(t, map[string]blocks{"landed": {1000, 82000, 82000}})
	if got := sumStacks(report.stacksThrough("mmap", "in_handler")); got.Allocations+report.Health.Lost < 300 {
		t.Errorf("the handler's 300 mappings came to %+v, with %d events lost", got, report.Health.Lost)
	}
}
