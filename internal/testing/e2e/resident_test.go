package e2e

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	pprof "github.com/google/pprof/profile"

	"nativehook/internal/testing/browser"
	"nativehook/internal/testing/testkit"
)

// recordResident returns the trace of a scenario of resident.c, and what it printed.
func recordResident(t *testing.T, program, scenario string, options ...string) (trace, printed string) {
	t.Helper()
	r := newRecorder(t, options, program, scenario)
	return r.trace, strings.TrimSpace(expectResult(t, r.Cmd, 0))
}

func TestReportExplainsTheResidentSize(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "resident.c", "-g")
	pinned, printed := recordResident(t, program, "pinned")
	free, _ := recordResident(t, program, "idle")
	pages, _ := strconv.ParseInt(printed, 10, 64)
	const keptBytes = 12500 * 256
	wantPinned := pages*4096 - keptBytes
	expectNear := func(what string, got int64) {
		t.Helper()
		if got < wantPinned-16384 || got > wantPinned+16384 { // the first and last pages are shared with other blocks
			t.Errorf("%s has %d pinned bytes, want %d", what, got, wantPinned)
		}
	}
	report := func(args ...string) string {
		return testkit.MustRun(t, testkit.Binary(t), append([]string{"report"}, args...)...)
	}

	summary, _, _ := strings.Cut(report(pinned), "\nLeaked")
	if !regexp.MustCompile(`MiB is kept resident by 3.1 MiB of blocks from keep_node \(resident.c:\d+\)`).MatchString(summary) {
		t.Errorf("the report begins\n%s", summary)
	}
	expectRun(t, 0, "is free inside the allocator (glibc); call malloc_trim(0)", "report", free)

	for what, args := range map[string][]string{"JSON": {pinned}, "the comparison": {pinned, "--base", free}} {
		var got struct {
			Resident map[string]any
			Stacks   []struct {
				Pinned int64 `json:"pinned_bytes"`
			}
		}
		if err := json.Unmarshal([]byte(report(append(args, "--format", "json", "--by", "pinned")...)), &got); err != nil {
			t.Fatal(err)
		}
		expectNear(what, got.Stacks[0].Pinned)
		rest := got.Resident["total_bytes"].(float64)
		for class := range strings.FieldsSeq("heap pinned allocator_free earlier_heap mapping stack data file profiler other") {
			rest -= got.Resident[class+"_bytes"].(float64)
		}
		if rest != 0 {
			t.Errorf("in %s the classes do not add up: %v", what, got.Resident)
		}
	}
	if folded := report(pinned, "--format", "folded", "--by", "resident"); !strings.Contains(folded, ";keep_node 3200000\n") {
		t.Errorf("the folded stacks are\n%s", folded)
	}
	exported, err := pprof.ParseData([]byte(report(pinned, "--format", "pprof", "--by", "pinned")))
	if err != nil || exported.DefaultSampleType != "pinned" {
		t.Fatal(err, exported)
	}
	expectNear("pprof", exported.Sample[0].Value[4])

	expectRun(t, 0, "ok", "check", pinned, "--max-resident", "100M")
	expectRun(t, 1, "kept resident by", "check", pinned, "--max-resident", "40M")
	expectRun(t, 0, "ok", "check", pinned, "--base", free, "--max-resident", "10M")
	expectRun(t, 1, "excludes --focus", "check", pinned, "--max-resident", "100M", "--focus", "main")

	page, tab := filepath.Join(t.TempDir(), "page.html"), browser.Start(t)
	report(pinned, "-o", page)
	tab.Open("file://" + page)
	tab.Expect("#resident:has(+ #measures)", "of blocks from keep_node")
	tab.Click("#resident button", "pinned")
	tab.Expect("#answer-title", "Pinned: 4")
	tab.Expect("#flame button", "keep_node")
}

func TestResidentMeasuresThatATraceLacks(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "resident.c")
	without, _ := recordResident(t, program, "free", "--set", "census=false")
	expectRun(t, 1, "has no census", "report", without, "--by", "resident")
	expectRun(t, 1, "is over the budget", "check", without, "--max-resident", "50M") // which needs no census
	expectRun(t, 0, `"resident":"the trace has no census`, "report", without, "--format", "json")
	sampled, _ := recordResident(t, program, "pinned", "--sample", "64K")
	expectRun(t, 1, "with no sampling", "report", sampled, "--by", "pinned")
	expectRun(t, 0, "are not scaled up", "report", sampled, "--by", "resident")

	// The size at the exit is small, and the budget is for the highest.
	spike, _ := recordResident(t, program, "spike")
	expectRun(t, 1, "FAIL highest resident", "check", spike, "--max-resident", "20M")
}
