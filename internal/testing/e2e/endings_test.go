package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"
)

type endedProcess struct {
	Ended struct {
		How, Signal string
		Status      *int
	}
	HighestRSS   uint64 `json:"highest_rss_bytes"`
	Reachability struct {
		leakSums
		Unchecked  uint64 `json:"unchecked_bytes"`
		LostBlocks uint64 `json:"lost_blocks"`
	}
}

func (p endedProcess) how() string {
	if p.Ended.Status != nil {
		return fmt.Sprint(p.Ended.How, " ", *p.Ended.Status)
	}
	return strings.TrimSpace(p.Ended.How + " " + p.Ended.Signal)
}

// recordEnd records a program whose exit status does not matter, and returns its processes in order.
func recordEnd(t *testing.T, options []string, argv ...string) (recorder, []endedProcess) {
	t.Helper()
	r := newRecorder(t, options, argv...)
	if result := testkit.Capture(t, r.Cmd); strings.Contains(result.Stderr, "check failed") {
		t.Fatal(result.Stderr)
	}
	var report struct{ Processes []endedProcess }
	if err := json.Unmarshal([]byte(testkit.MustRun(t, testkit.QuickBinary(t), "report", "--format", "json", r.trace)), &report); err != nil {
		t.Fatal(err)
	}
	return r, report.Processes
}

var leakChecked = []string{"--leak-check"}

func TestLeakCheckRunsHoweverAProcessEnds(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "endings.c")
	for how, want := range map[string]string{
		"exit": "exit 3", "_exit": "exit 3", "quick_exit": "exit 3", "exec": "exec", "failed exec": "exit 3", "daemon": "exit 0",
	} {
		_, processes := recordEnd(t, leakChecked, program, "loses", how)
		if p := processes[0]; p.how() != want || p.Reachability.Lost != 100_000 || p.Reachability.LostBlocks != 100 || p.Reachability.Unchecked != 0 {
			t.Errorf("by %s: it ended by %s with %+v", how, p.how(), p.Reachability)
		}
	}
}

func TestWhatNoLeakCheckJudgedCountsAsLost(t *testing.T) {
	t.Parallel()
	r, processes := recordEnd(t, leakChecked, buildProgram(t, "endings.c"), "child_loses", "kill")
	if child := processes[1]; child.how() != "signal SIGKILL" || child.Reachability.Unchecked != 100_700 {
		t.Errorf("the child ended by %s with %+v", child.how(), child.Reachability)
	}
	expectRun(t, 1, "no leak check judged", "check", r.trace, "--max-lost", "100699")
	expectRun(t, 0, "ok", "check", r.trace, "--max-lost", "100700")
	expectRun(t, 0, "--allow-incomplete allows", "check", r.trace, "--max-lost", "0", "--allow-incomplete")
	expectRun(t, 0, "was ended by SIGKILL", "report", r.trace)
}

// In a child, some of glibc's chunks are the parent's blocks and some are free. The blocks that
// only a chunk in one of its caches points to cannot be judged, and must not pass as reachable.
func TestLeakCheckInAChildTellsItsParentsBlocksFromFreeChunks(t *testing.T) {
	t.Parallel()
	_, processes := recordEnd(t, leakChecked, buildProgram(t, "endings.c"), "child_loses", "_exit")
	if got := processes[1].Reachability; got.Reachable != 700 || got.Lost+got.Unchecked != 100_000 || got.Lost < 50_000 {
		t.Errorf("got %+v", got)
	}
}

func TestLeakCheckIsExactUnderOtherAllocators(t *testing.T) {
	t.Parallel()
	programs := map[string]string{"musl": buildProgramWith(t, "musl-gcc", "endings.c")}
	for _, library := range []string{"libjemalloc.so", "libtcmalloc_minimal.so", "libmimalloc.so", "libjemalloc_pic.a", "libtcmalloc_minimal.a"} {
		programs[library] = buildProgram(t, "endings.c", "-Wl,--no-as-needed", libraryFile(t, library), "-lm", "-lstdc++")
	}
	for name, program := range programs {
		_, processes := recordEnd(t, leakChecked, program, "loses", "exit")
		if got := processes[0].Reachability; got.Lost != 100_000 || got.Indirectly != 0 || got.Unchecked != 0 {
			t.Errorf("%s: got %+v", name, got)
		}
		r, processes := recordEnd(t, leakChecked, program, "child_loses", "_exit")
		if got := processes[1].Reachability; got.Lost+got.Unchecked < 100_000 || got.Lost > 100_000 {
			t.Errorf("%s, in a child: got %+v", name, got)
		}
		expectRun(t, 1, "FAIL", "check", r.trace, "--max-lost", "99999")
	}
}

func TestAGoProgramGetsItsLeakCheckAndItsNamesWhenStripped(t *testing.T) {
	t.Parallel()
	testkit.SkipIfShort(t)
	program := filepath.Join(t.TempDir(), "cgo")
	build := testkit.Command(t, "go", "build", "-ldflags=-s -w", "-o", program, "./testdata/programs/cgo")
	build.Env = append(os.Environ(), "CGO_ENABLED=1")
	if result := testkit.Capture(t, build); result.Status != 0 {
		t.Fatal(result.Stderr)
	}
	r, processes := recordEnd(t, leakChecked, program)
	if p := processes[0]; p.how() != "exit 0" || p.Reachability.Lost == 0 || p.Reachability.Unchecked != 0 {
		t.Errorf("it ended by %s with %+v", p.how(), p.Reachability)
	}
	if len(r.report(t).stacksThrough("malloc", "main.main.func1")) == 0 {
		t.Error("no stack has the Go function")
	}
}

func TestTheHighestResidentSizeHoldsHoweverAProcessEnds(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "endings.c")
	for _, how := range []string{"kill", "exec", "_exit"} {
		for index, scenario := range []string{"spikes", "child_spikes"} {
			r, processes := recordEnd(t, nil, program, scenario, how)
			if highest := processes[index].HighestRSS; highest < 79<<20 || highest > 100<<20 {
				t.Errorf("%s, then %s: the highest size is %d", scenario, how, highest)
			}
			expectRun(t, 1, "is over the budget", "check", r.trace, "--max-resident", "70M")
			expectRun(t, 0, "is within the budget", "check", r.trace, "--max-resident", "120M")
		}
	}
}

func TestARiseIsInTheFileLongBeforeItsIntervalEnds(t *testing.T) {
	t.Parallel()
	r := newRecorder(t, []string{"--set", "statistics_interval=3600"}, buildProgram(t, "endings.c"), "runs_away")
	input, err := r.StdinPipe()
	if err != nil || r.Start() != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = input.Close()
		_ = r.Wait()
	}()
	waitUntil(t, "the file has nine tenths of the rise", func() bool {
		var report heapReport
		_ = json.Unmarshal([]byte(testkit.Run(t, testkit.QuickBinary(t), "report", "--format", "json", r.trace).Stdout), &report)
		return report.Totals.LeakedBytes >= 180<<20
	})
}

func TestAMarkIsOneMomentForTheWholeTree(t *testing.T) {
	t.Parallel()
	r := mustRecord(t, nil, buildProgram(t, "endings.c", "-fPIE", "-pie"), "marks_for_a_worker")
	window := reportOn(t, r.trace, "--from", "warm", "--to", "done")
	window.expectThrough(t, map[string]blocks{"work": {1, 3000, 3000}})
	if got := window.Processes[0].Totals.PeakBytes; got != 2<<20 {
		t.Errorf("the window's peak is %d", got)
	}
	expectRun(t, 1, "is over the budget", "check", r.trace, "--from", "warm", "--to", "done", "--max-peak", "1M")
	expectRun(t, 0, "ok", "check", r.trace, "--from", "warm", "--to", "done", "--max-peak", "3M", "--max-leaked", "3000")
}

func TestAProcessThatNeverSetsItsSecondMarkIsJudgedToItsEnd(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "endings.c", "-fPIE", "-pie")
	r := mustRecord(t, nil, "sh", "-c", `"$0" marks_a_test; "$0" marks_a_test gives-up; true`, program)
	reportOn(t, r.trace, "--from", "warm", "--to", "done").expectThrough(t, map[string]blocks{"work": {1, 3000, 3000}})
}

func TestAFilteredTraceCannotPassABudget(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "endings.c")
	r, _ := recordEnd(t, []string{"--set", "filter_size=1500"}, program, "loses", "exit")
	expectRun(t, 1, "under 1500 bytes were not recorded", "check", r.trace, "--max-leaked", "1G")
	expectRun(t, 0, "ok", "check", r.trace, "--max-resident", "1G")
	other, _ := recordEnd(t, nil, program, "loses", "exit")
	expectRun(t, 0, "from 2 recordings", "report", r.trace, other.trace)
}

func TestAnOutputThatIsRemovedOrCutFailsTheRecording(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]string{`rm "$0"`: "was removed", `: >"$0"`: "was cut short"} {
		trace := filepath.Join(t.TempDir(), "out.htrace")
		expectRun(t, 1, want, "record", "-o", trace, "--", "sh", "-c", `until [ -s "$0" ]; do :; done; `+command, trace)
	}
}
