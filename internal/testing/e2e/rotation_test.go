package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"nativehook/internal/testing/testkit"
)

func TestRotatedPartsOpenAloneAndTogether(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "counting.c")
	for _, keep := range []string{"0", "3"} {
		r := newRecorder(t, []string{"--events", "--set", "max_file_size=1M", "--set", "max_files=" + keep}, program, "across_threads")
		if result := testkit.Capture(t, r.Cmd); result.Status != 0 {
			t.Fatal(result)
		}
		paths, _ := filepath.Glob(filepath.Join(filepath.Dir(r.trace), "*"))
		if keep == "3" && len(paths) != 3 || keep == "0" && len(paths) < 10 {
			t.Errorf("max_files=%s left %d files", keep, len(paths))
		}
		for _, path := range paths {
			if info, _ := os.Stat(path); info.Size() > 1<<20+32<<10 || readTraces(t, path).Totals.Allocations == 0 {
				t.Errorf("%s has %d bytes, or no allocations", path, info.Size())
			}
		}
		r.report(t).expectThrough(t, map[string]blocks{"handed_over": {160000, 160000 * 32, 0}, "grown": {80000, 80000 * 3000, 0}})
	}
}

func TestStatisticsRotate(t *testing.T) {
	o := startObedient(t, newRecorder(t, []string{"--set", "max_file_size=4K"}, buildProgram(t, "lifetime.c"), "obeys"))
	var told uint64
	waitUntil(t, "there is a third part", func() bool {
		o.allocate(1)
		told++
		_, err := os.Stat(filepath.Join(filepath.Dir(o.trace), "out.part3.htrace"))
		return err == nil
	})
	if status := o.finish(); status != "exit status 0" || o.recorded() != told {
		t.Errorf("%s; %d of %d allocations", status, o.recorded(), told)
	}
}
