package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"nativehook/internal/testing/testkit"
)

type leakSums struct {
	Lost       uint64 `json:"lost_bytes"`
	Indirectly uint64 `json:"indirectly_lost_bytes"`
	Reachable  uint64 `json:"reachable_bytes"`
}

// leakSums leaves out the loader's tables of thread-locals, which our own make larger.
func (r recorder) leakSums(t *testing.T) (sums leakSums) {
	t.Helper()
	var report struct {
		Stacks []struct {
			heapStack
			Reachability leakSums
		}
	}
	if err := json.Unmarshal([]byte(testkit.MustRun(t, testkit.QuickBinary(t), "report", "--format", "json", r.trace)), &report); err != nil {
		t.Fatal(err)
	}
	for _, s := range report.Stacks {
		sums.Lost, sums.Indirectly = sums.Lost+s.Reachability.Lost, sums.Indirectly+s.Reachability.Indirectly
		if len(s.Frames) == 0 || !strings.Contains(s.Frames[0].Module, "ld-linux") {
			sums.Reachable += s.Reachability.Reachable
		}
	}
	return sums
}

func checkLeaks(t *testing.T, options []string, argv ...string) (recorder, testkit.Result) {
	t.Helper()
	r := newRecorder(t, append(options, "--leak-check"), argv...)
	result := testkit.Capture(t, r.Cmd)
	if !r.ProcessState.Success() {
		t.Fatalf("%v: %+v", r.ProcessState, result)
	}
	return r, result
}

func memcheckSums(t *testing.T, argv ...string) leakSums {
	suppressions := filepath.Join(t.TempDir(), "loader.supp")
	if err := os.WriteFile(suppressions, []byte("{\ntables\nMemcheck:Leak\n...\nfun:_dl_allocate_tls\n}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	output := testkit.Run(t, "valgrind", append([]string{"--leak-check=full", "--suppressions=" + suppressions}, argv...)...).Stderr
	bytes := func(kind string) uint64 {
		match := regexp.MustCompile(kind + `: ([\d,]+) bytes`).FindStringSubmatch(output)
		if match == nil {
			t.Fatalf("no %q in %s", kind, output)
		}
		n, _ := strconv.ParseUint(strings.ReplaceAll(match[1], ",", ""), 10, 64)
		return n
	}
	return leakSums{bytes("definitely lost"), bytes("indirectly lost"), bytes("possibly lost") + bytes("still reachable")}
}

func TestLeakCheckSums(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "leaks.c")
	for scenario, want := range map[string]leakSums{
		"lists":    {100 + 32 + 300000, 900 + 128 + 240 + 300000, 7 * 48},
		"cycles":   {56 + 72, 112 + 2000, 176},
		"interior": {400 + 16, 500, 200 + 40 + 300 + 600},
		"stale":    {111 + 222 + 333 + 4*5000, 0, 96 + 3000},
		"threads":  {120 + 1100 + 1300, 360 + 1100, 1400 + 2700 + 1700},
		"exits":    {250, 500, 300},
	} {
		t.Run(scenario, func(t *testing.T) {
			r, _ := checkLeaks(t, nil, program, scenario)
			if got := r.leakSums(t); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
			if testkit.OnVirtualDevice() { // which has no valgrind
				return
			}
			testkit.Need(t, "valgrind")
			theirs := memcheckSums(t, program, scenario)
			if theirs != want { // now and then a chance word looks to memcheck like a pointer into a block
				theirs = memcheckSums(t, program, scenario)
			}
			if theirs != want {
				t.Errorf("memcheck says %+v, want %+v", theirs, want)
			}
		})
	}
}

func TestLeakCheckWhileThreadsResize(t *testing.T) {
	program := buildProgram(t, "leaks.c")
	for _, options := range [][]string{nil, {"--events"}, {"--duration", "60ms"}} {
		r, result := checkLeaks(t, options, program, "busy")
		if got := r.leakSums(t); got.Lost != 1000 || got.Indirectly != 4000 || strings.Contains(result.Stderr, "could not be checked") {
			t.Errorf("with %v: %+v, %s", options, got, result.Stderr)
		}
	}
}

func TestLeakCheckInventsNoLeakInAChild(t *testing.T) {
	r, result := checkLeaks(t, nil, buildProgram(t, "leaks.c"), "forks")
	if got, want := r.leakSums(t), (leakSums{640, 640, 444 + 32}); got != want || strings.Contains(result.Stderr, "could not be checked") {
		t.Errorf("got %+v, want %+v; %s", got, want, result.Stderr)
	}
}

func TestLeakCheckGatesAndSaysWhenThereWasNone(t *testing.T) {
	program := buildProgram(t, "leaks.c")
	passes := func(r recorder, limit string) bool {
		return testkit.Command(t, testkit.Binary(t), "check", "--max-lost", limit, r.trace).Run() == nil
	}
	if r, _ := checkLeaks(t, nil, program, "exits"); !passes(r, "750") || passes(r, "749") {
		t.Error("750 bytes are lost, and that is not where the check turns")
	}
	r, _ := recordEnd(t, leakChecked, program, "killed")
	if notes := strings.Join(r.report(t).Notes, "\n"); !strings.Contains(notes, "has no leak check: it ended without notice") || passes(r, "0") {
		t.Errorf("after a kill the check passes, or the notes are %q", notes)
	}
}

func TestLeakCheckFindsProtectedSharedAndTaggedPointers(t *testing.T) {
	t.Parallel()
	r, _ := checkLeaks(t, nil, buildProgram(t, "leaks.c"), "hidden")
	if got, want := r.leakSums(t), (leakSums{77, 0, 1000 + 2000 + 4000 + 8000 + 16000}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestLeakCheckComesBeforeAFatalSignal(t *testing.T) {
	t.Parallel()
	r := newRecorder(t, []string{"--leak-check", "--quiet"}, buildProgram(t, "leaks.c"), "serves")
	startRunning(t, r.Cmd)
	_ = r.Process.Signal(syscall.SIGTERM)
	_ = r.Wait()
	if got, want := r.leakSums(t), (leakSums{500, 500, 0}); got != want || r.ProcessState.String() != "signal: terminated" {
		t.Errorf("got %+v and %v, want %+v", got, r.ProcessState, want)
	}
}

func TestLeakCheckIgnoresWhatMainLeftOnTheStack(t *testing.T) {
	t.Parallel()
	r, _ := checkLeaks(t, nil, buildProgram(t, "leaks.c"), "returned")
	if got, want := r.leakSums(t), (leakSums{1000, 0, 0}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
