package e2e

import (
	"strings"
	"testing"

	"nativehook/internal/testing/tracecheck"
	"nativehook/internal/text/names"
)

// expectSmartPerfAgrees checks that SmartPerf would load the traces, and find in them the
// totals and the function names of our report.
func expectSmartPerfAgrees(t *testing.T, report *heapReport, paths []string) {
	t.Helper()
	var sum heapCounts
	whole, functions := !report.Incomplete, map[string]bool{}
	for _, path := range paths {
		seen, err := tracecheck.File(path)
		if err != nil || len(seen.Breaches) > 0 {
			t.Fatalf("%s: %v\n%s", path, err, strings.Join(seen.Breaches, "\n"))
		}
		whole = whole && seen.Finished && seen.Whole
		sum = sumStacks([]heapStack{{heapCounts: sum}, {heapCounts: heapCounts{Allocations: seen.Allocations, Bytes: seen.Bytes, Leaked: seen.Leaked, LeakedBytes: seen.LeakedBytes}}})
		for name := range seen.Functions {
			functions[names.Demangle(name)] = true
		}
	}
	if !whole {
		return
	}
	if sum.PeakBytes, sum.Temporaries = report.Totals.PeakBytes, report.Totals.Temporaries; sum != report.Totals {
		t.Errorf("SmartPerf would find %+v, and we report %+v", sum, report.Totals)
	}
	for _, s := range report.Stacks {
		for _, frame := range s.Frames {
			// Only we read inlined frames, and SmartPerf spells an unknown one its own way.
			if !frame.Inlined && !strings.Contains(frame.Function, "+0x") && !functions[frame.Function] {
				t.Fatalf("SmartPerf would not find %s", frame.Function)
			}
		}
	}
}

// The programs of a tree map the same libraries at different addresses, and share one space of them in the file.
func TestOfflineSymbolizationOfSeveralPrograms(t *testing.T) {
	t.Parallel()
	script := "ls / | sort | wc -l; ls /usr | sort -r | wc -c; date"
	r := newRecorder(t, []string{"--set", "offline_symbolization=true", "--set", "statistics_interval=1"}, "sh", "-c", script)
	expectResult(t, r.Cmd, 0)
	if report := r.report(t); len(report.Processes) < 8 { // which also has tracecheck read the file
		t.Errorf("there are %d processes", len(report.Processes))
	}
}
