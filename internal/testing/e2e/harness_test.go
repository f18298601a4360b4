package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"nativehook/internal/testing/testkit"
)

// heapCounts are the counters of report's JSON.
type heapCounts struct {
	Allocations uint64 `json:"allocations"`
	Bytes       uint64 `json:"allocated_bytes"`
	Leaked      uint64 `json:"leaked_allocations"`
	LeakedBytes uint64 `json:"leaked_bytes"`
	PeakBytes   uint64 `json:"peak_bytes"`
	Temporaries uint64 `json:"temporary_allocations"`
}

type heapStack struct {
	heapCounts
	Type, End, Tag string
	PID            int
	Frames         []struct {
		Function, Module string
		Address          uint64
		Inlined          bool
	}
}

type heapReport struct {
	Totals        heapCounts
	MappingTotals heapCounts `json:"mapping_totals"`
	TracedTotals  heapCounts `json:"traced_totals"`
	Stacks        []heapStack
	Processes     []struct {
		PID    int
		Name   string
		Totals heapCounts
	}
	Threads []struct {
		heapCounts
		TID  int
		Name string
	}
	Health struct {
		Lost       uint64 `json:"lost_events"`
		Replaced   uint64 `json:"replaced_blocks"`
		Unknown    uint64 `json:"unknown_frees"`
		Slow       uint64 `json:"slow_stacks"`
		Checked    uint64 `json:"checked_stacks"`
		Mismatched uint64 `json:"mismatched_stacks"`
	}
	Estimated, Incomplete bool
	Notes                 []string
}

func (s heapStack) functions() []string {
	var names []string
	for _, frame := range s.Frames {
		names = append(names, frame.Function)
	}
	return names
}

// stacksThrough returns the stacks of a type that have a function in them.
func (r *heapReport) stacksThrough(kind, function string) []heapStack {
	return slices.DeleteFunc(slices.Clone(r.Stacks), func(s heapStack) bool { return s.Type != kind || !slices.Contains(s.functions(), function) })
}

func sumStacks(stacks []heapStack) (sum heapCounts) {
	for _, s := range stacks {
		sum = heapCounts{sum.Allocations + s.Allocations, sum.Bytes + s.Bytes, sum.Leaked + s.Leaked,
			sum.LeakedBytes + s.LeakedBytes, sum.PeakBytes + s.PeakBytes, sum.Temporaries + s.Temporaries}
	}
	return sum
}

// blocks are the allocations, their bytes, and the bytes leaked.
type blocks [3]uint64

// only returns the stacks of one process.
func (r *heapReport) only(pid int) *heapReport {
	return &heapReport{Stacks: slices.DeleteFunc(slices.Clone(r.Stacks), func(s heapStack) bool { return s.PID != pid })}
}

// expectThrough checks the heap blocks of the stacks through each function.
func (r *heapReport) expectThrough(t *testing.T, want map[string]blocks) {
	t.Helper()
	r.expectOfType(t, "malloc", want)
}

func (r *heapReport) expectOfType(t *testing.T, kind string, want map[string]blocks) {
	t.Helper()
	for function, want := range want {
		sum := sumStacks(r.stacksThrough(kind, function))
		if got := (blocks{sum.Allocations, sum.Bytes, sum.LeakedBytes}); got != want {
			t.Errorf("%s through %s: allocations, bytes and leaked bytes are %v, want %v", kind, function, got, want)
		}
	}
}

// expectSound checks what holds for every recording in which nothing went wrong.
func (r *heapReport) expectSound(t *testing.T) {
	t.Helper()
	if h := r.Health; h.Lost != 0 || h.Replaced != 0 || h.Mismatched != 0 || r.Incomplete {
		t.Errorf("health is %+v, incomplete %v", h, r.Incomplete)
	}
	for _, s := range r.Stacks {
		for _, frame := range s.Frames {
			if strings.Contains(frame.Module, "libnativehook") {
				t.Fatalf("our own frame is in %v", s.functions())
			}
		}
	}
}

// readTraces reports on traces. Every test that records a plain one reads its result through here.
func readTraces(t *testing.T, paths ...string) *heapReport {
	t.Helper()
	report := reportOn(t, paths...)
	expectSmartPerfAgrees(t, report, paths)
	return report
}

func reportOn(t *testing.T, paths ...string) *heapReport {
	t.Helper()
	report := new(heapReport)
	if err := json.Unmarshal([]byte(testkit.MustRun(t, testkit.QuickBinary(t), append([]string{"report", "--format", "json"}, paths...)...)), report); err != nil {
		t.Fatal(err)
	}
	return report
}

// buildProgram compiles a file in testdata/programs. Every call keeps its frame and its allocation.
func buildProgram(t *testing.T, source string, flags ...string) string {
	t.Helper()
	compiler := "cc"
	if filepath.Ext(source) == ".cc" {
		compiler = "c++"
	}
	return buildProgramWith(t, compiler, source, flags...)
}

func buildProgramWith(t *testing.T, compiler, source string, flags ...string) string {
	t.Helper()
	return testkit.Compile(t, compiler, strings.TrimSuffix(source, filepath.Ext(source)), append([]string{
		"-O2", "-fno-builtin", "-fno-optimize-sibling-calls", "-Wall", "-Wextra", "-Werror", "-pthread", filepath.Join("testdata", "programs", source),
	}, flags...)...)
}

// A recorder is `nativehook record` with an output of its own.
type recorder struct {
	*exec.Cmd
	trace string
}

func newRecorder(t *testing.T, options []string, argv ...string) recorder {
	trace := filepath.Join(t.TempDir(), "out.htrace")
	return recorder{testkit.Command(t, testkit.Binary(t), slices.Concat([]string{"record", "-o", trace}, options, []string{"--"}, argv)...), trace}
}

// report reads every file of the recording.
func (r recorder) report(t *testing.T) *heapReport {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(filepath.Dir(r.trace), "*.htrace"))
	return readTraces(t, paths...)
}

// recordAsBare runs a command bare and recorded, and checks that it behaves the same.
// Words of the form NAME=VALUE before the command go into its environment.
func recordAsBare(t *testing.T, options []string, argv ...string) (*heapReport, string) {
	t.Helper()
	environment := os.Environ()
	for ; strings.Contains(argv[0], "=") && !filepath.IsAbs(argv[0]); argv = argv[1:] {
		environment = append(environment, argv[0])
	}
	bare, r := testkit.Command(t, argv[0], argv[1:]...), newRecorder(t, options, argv...)
	bare.Env, r.Env = environment, environment
	want, got := testkit.Capture(t, bare), testkit.Capture(t, r.Cmd)
	var stderr strings.Builder
	for line := range strings.Lines(got.Stderr) {
		if !strings.HasPrefix(line, "nativehook: ") {
			stderr.WriteString(line)
		}
	}
	if got.Stdout != want.Stdout || stderr.String() != want.Stderr || r.ProcessState.String() != bare.ProcessState.String() {
		t.Fatalf("recorded, %q gave %v: %+v\nbare, it gave %v: %+v", argv, r.ProcessState, got, bare.ProcessState, want)
	}
	if strings.Contains(want.Stderr, "check failed") {
		t.Fatalf("%q fails even bare: %s", argv, want.Stderr)
	}
	return r.report(t), got.Stdout
}

// waitUntil polls for a condition, for far longer than it should take.
func waitUntil(t *testing.T, what string, condition func() bool) {
	t.Helper()
	period := 10 * time.Millisecond
	if testkit.OnVirtualDevice() { // where each look is slow
		period = 100 * time.Millisecond
	}
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(period) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
