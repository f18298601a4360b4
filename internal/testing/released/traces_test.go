package released

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"nativehook/internal/testing/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type counts struct {
	Allocations uint64 `json:"allocations"`
	Bytes       uint64 `json:"allocated_bytes"`
	LeakedBytes uint64 `json:"leaked_bytes"`
}

func TestTracesOfVersion1OpenWhole(t *testing.T) {
	want := map[string]counts{
		"keep": {1, 1000, 1000}, "lose": {10, 1000, 1000}, "churn": {300, 12000, 0}, "map": {1, 65536, 49152}, "in_child": {1, 7, 7},
	}
	for _, name := range []string{"statistics", "zlib", "leak-check", "events", "parts"} {
		t.Run(name, func(t *testing.T) {
			paths, _ := filepath.Glob(filepath.Join("testdata", "v1", name+"*.htrace"))
			var report struct {
				Incomplete bool
				Unrecorded []any
				Stacks     []struct {
					counts
					Frames       []struct{ Function string }
					Reachability struct {
						LostBytes uint64 `json:"lost_bytes"`
					}
				}
			}
			text := testkit.MustRun(t, testkit.Binary(t), append([]string{"report", "--format", "json"}, paths...)...)
			if err := json.Unmarshal([]byte(text), &report); err != nil || report.Incomplete || len(report.Unrecorded) > 0 || len(report.Stacks) != len(want) {
				t.Fatalf("%v:\n%s", err, text)
			}
			for _, stack := range report.Stacks {
				function := stack.Frames[0].Function
				if stack.counts != want[function] || stack.Frames[1].Function != "main" {
					t.Errorf("%+v, want %+v", stack, want[function])
				}
				if isLost := name == "leak-check" && function == "lose"; isLost != (stack.Reachability.LostBytes == 1000) {
					t.Errorf("%s has lost %d bytes", function, stack.Reachability.LostBytes)
				}
			}
		})
	}
}

func TestMarksACensusAndScriptFramesOfVersion1(t *testing.T) {
	var report struct {
		Totals   counts
		Resident struct {
			Total    uint64 `json:"total_bytes"`
			Heap     uint64 `json:"heap_bytes"`
			Occasion string
		}
		Stacks []struct {
			Frames []struct {
				Function string
				Script   bool
			}
		}
	}
	text := testkit.MustRun(t, testkit.Binary(t), "report", "--format", "json", "--from", "warm", "--to", "done", filepath.Join("testdata", "v1", "marked.htrace"))
	if err := json.Unmarshal([]byte(text), &report); err != nil {
		t.Fatal(err)
	}
	if report.Totals.LeakedBytes != 1<<20 {
		t.Errorf("%d bytes stayed between the marks", report.Totals.LeakedBytes)
	}
	if got := report.Resident; got.Total != 2875392 || got.Heap != 1<<20+100 || got.Occasion != "mark" {
		t.Errorf("the census is %+v", got)
	}
	if got := report.Stacks[0].Frames; got[0].Function != "between" || got[1].Function != "Cart.add" || !got[1].Script {
		t.Errorf("the frames are %+v", got)
	}
}
