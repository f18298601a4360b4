package e2e

import (
	"maps"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"
)

var nativeModes = map[string][]string{
	"statistics":         {"--check-walks"},
	"events":             {"--events"},
	"plain events":       {"--events", "--set", "callframe_compress=false", "--set", "free_stack_report=true", "--set", "munmap_stack_report=true"},
	"named by id":        {"--events", "--set", "string_compressed=true"},
	"offline events":     {"--events", "--set", "offline_symbolization=true"},
	"offline statistics": {"--set", "offline_symbolization=true", "--set", "statistics_interval=1"},
	"with a tiny ring":   {"--set", "smb_pages=1"},
}

func TestKnownLeaksPeakAndTemporaries(t *testing.T) {
	program := buildProgram(t, "counting.c")
	for mode, options := range nativeModes {
		t.Run(mode, func(t *testing.T) {
			report, _ := recordAsBare(t, options, program, "known")
			report.expectSound(t)
			for function, want := range map[string]heapCounts{
				"leaks":       {10, 1000, 10, 1000, 1000, 0},
				"spike":       {3, 300000, 0, 0, 300000, 1},
				"temporaries": {5000, 165000, 0, 0, 0, 5000},
				"main":        {5013, 466000, 10, 1000, 301000, 5001},
			} {
				if got := sumStacks(report.stacksThrough("malloc", function)); got != want {
					t.Errorf("through %s: %+v, want %+v", function, got, want)
				}
			}
			if want := (heapCounts{5013, 466000, 10, 1000, 301000, 5001}); report.Totals != want {
				t.Errorf("totals are %+v, want %+v", report.Totals, want)
			}
		})
	}
}

var entryPoints = map[string]blocks{
	"by_calloc": {1, 21, 21}, "by_memalign": {1, 101, 101}, "by_aligned_alloc": {1, 128, 128}, "by_valloc": {1, 103, 103},
	"by_pvalloc": {1, 107, 107}, "by_posix_memalign": {1, 105, 105}, "by_strdup": {1, 5, 5}, "by_realloc": {3, 200022, 12},
	"by_reallocarray": {2, 60, 50}, "of_size_zero": {1, 0, 0}, "failing": {1, 9, 9}, "keeps_errno": {100000, 800000, 0},
}

// allocators returns, for each allocator that can lie underneath ours, the variable that loads it.
func allocators(t *testing.T) map[string]string {
	variables := map[string]string{"glibc": "LD_PRELOAD="}
	for _, name := range []string{"libjemalloc.so.2", "libtcmalloc_minimal.so.4"} {
		t.Run("find "+name, func(t *testing.T) {
			path := strings.TrimSpace(testkit.MustRun(t, "cc", "-print-file-name="+name))
			testkit.Need(t, filepath.Join("/", path))
			variables[name] = "LD_PRELOAD=" + path
		})
	}
	return variables
}

func TestEachEntryPointCountsOnce(t *testing.T) {
	t.Parallel()
	program, variables := buildProgram(t, "counting.c"), allocators(t)
	variables["another preload"] = "LD_PRELOAD=" + buildProgram(t, "underneath.c", "-shared", "-fPIC")
	for name, variable := range variables {
		t.Run(name, func(t *testing.T) {
			report, _ := recordAsBare(t, []string{"--set", "smb_pages=16"}, variable, "TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD=9223372036854775807", program, "entry_points")
			report.expectSound(t)
			report.expectThrough(t, entryPointsWithTables(testkit.Native != testkit.ARM))
		})
	}
	t.Run("musl", func(t *testing.T) {
		report, _ := recordAsBare(t, []string{"--check-walks"}, buildProgramWith(t, "musl-gcc", "counting.c"), "entry_points")
		report.expectSound(t)
		// Debian's musl has no unwind tables, so a stack ends at its first frame inside it.
		want := maps.Clone(entryPoints)
		want["strdup"] = want["by_strdup"]
		delete(want, "by_strdup")
		report.expectThrough(t, want)
	})
}

func expectOperators(t *testing.T, report *heapReport, rounds uint64) {
	t.Helper()
	report.expectSound(t)
	for function, want := range map[string]blocks{
		"plain": {4, 44, 0}, "nothrow": {2, 26, 0}, "aligned": {4, 400, 100}, "empty": {1, 0, 0}, "shop::Cart<short>::fill(int)": {1, 10, 10},
		"afterwards": {6, 108, 108}, "in_a_handler": {1, 23, 23}, "in_a_destructor": {3, 87, 87},
	} {
		report.expectThrough(t, map[string]blocks{function: {want[0] * rounds, want[1] * rounds, want[2] * rounds}})
	}
}

func TestOperatorsCountOnceAndMayThrow(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "operators.cc", "-std=c++17", "-fsized-deallocation")
	for name, variable := range allocators(t) {
		t.Run(name, func(t *testing.T) {
			report, _ := recordAsBare(t, []string{"--check-walks"}, variable, "TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD=9223372036854775807", program)
			expectOperators(t, report, 1)
		})
	}
	t.Run("in a library that a C program opens", func(t *testing.T) {
		library := buildProgram(t, "operators.cc", "-std=c++17", "-fsized-deallocation", "-shared", "-fPIC")
		report, _ := recordAsBare(t, nil, buildProgram(t, "lifetime.c"), "loads_cxx", library)
		expectOperators(t, report, 2)
	})
}

func TestBlocksOver4GiB(t *testing.T) {
	program := buildProgram(t, "counting.c")
	if runtime.GOARCH == "arm" || testkit.Run(t, program, "vast").Status != 0 {
		testkit.Skip(t, testkit.OtherMachine, "this one does not grant 10 GiB of address space")
	}
	for _, options := range [][]string{nil, {"--events"}} {
		report, _ := recordAsBare(t, options, program, "vast")
		if want := (heapCounts{2, 10 << 30, 1, 5 << 30, 10 << 30, 1}); report.Totals != want {
			t.Errorf("%v: totals are %+v, want %+v", options, report.Totals, want)
		}
	}
}

func TestMappingsAndPoolsStayApartFromTheHeap(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "counting.c")
	for mode, options := range nativeModes {
		t.Run(mode, func(t *testing.T) {
			report, _ := recordAsBare(t, options, program, "mappings")
			report.expectSound(t)
			report.expectOfType(t, "mmap", map[string]blocks{"split": {1, 10 * 4096, 7 * 4096}, "fixed": {1, 4096, 4096}, "remapped": {2, 302 * 4096, 300 * 4096}})
			report.expectOfType(t, "file", map[string]blocks{"of_a_file": {1, 100, 100}})
			if report.Totals.Allocations != 0 || report.MappingTotals.PeakBytes != 308*4096+100 {
				t.Errorf("heap %+v, mappings %+v", report.Totals, report.MappingTotals)
			}

			report, _ = recordAsBare(t, options, program, "pool")
			report.expectOfType(t, "traced", map[string]blocks{"from_pool": {4, 64, 48}})
			if stacks := report.stacksThrough("traced", "from_pool"); len(stacks) == 0 || stacks[0].Tag != "arena" || report.Totals.LeakedBytes != 64 {
				t.Errorf("the pool's stacks are %+v, and the heap %+v", stacks, report.Totals)
			}
		})
	}
}

func TestBlocksThatChangeThreadsKeepTheirOrder(t *testing.T) {
	program := buildProgram(t, "counting.c")
	for _, options := range [][]string{nil, {"--events"}, {"--set", "smb_pages=16"}} {
		report, _ := recordAsBare(t, options, program, "across_threads")
		report.expectSound(t)
		report.expectThrough(t, map[string]blocks{"handed_over": {160000, 160000 * 32, 0}, "grown": {80000, 80000 * 3000, 0}})
		if report.Health.Unknown != 0 {
			t.Errorf("%v: %d frees came before their allocation", options, report.Health.Unknown)
		}
	}
}

func TestThreadNamesStayText(t *testing.T) {
	r := newRecorder(t, nil, buildProgram(t, "counting.c"), "thread_names")
	testkit.Capture(t, r.Cmd)
	var names []string
	for _, thread := range r.report(t).Threads {
		if thread.LeakedBytes == 1000 {
			names = append(names, thread.Name)
		}
	}
	if slices.Sort(names); !slices.Equal(names, []string{"by\nprctl\x1b[2J", "by pthread"}) {
		t.Errorf("the threads are called %q", names)
	}
	if text := testkit.MustRun(t, testkit.Binary(t), "report", r.trace, "--group", "thread"); !strings.Contains(text, `by\nprctl\x1b[2J`) || strings.Contains(text, "\x1b") {
		t.Errorf("the name is not escaped in:\n%s", text)
	}
}

func TestSamplingEstimatesEachStack(t *testing.T) {
	report, _ := recordAsBare(t, []string{"--sample", "4K"}, buildProgram(t, "counting.c"), "mixed_sizes")
	report.expectSound(t)
	report.expectThrough(t, map[string]blocks{"above_the_interval": {1000, 5000000, 5000000}})
	for function, bytes := range map[string]float64{"small_and_periodic": 48e6, "near_the_interval": 400e6, "zeroed": 100e6, "resized": 200e6} {
		// The rarest of them is sampled 11,700 times, so 6% is over six standard deviations.
		if got := sumStacks(report.stacksThrough("malloc", function)); math.Abs(float64(got.Bytes)/bytes-1) > 0.06 || got.LeakedBytes != 0 {
			t.Errorf("%s: estimated %+v, want about %.0f bytes and none leaked", function, got, bytes)
		}
	}
	if !report.Estimated {
		t.Error("the report does not say that it estimates")
	}
}

func TestSamplingCountsEachFormOfNewOnce(t *testing.T) {
	program := buildProgram(t, "sampled_new.cc")
	for name, variable := range allocators(t) {
		t.Run(name, func(t *testing.T) {
			report, _ := recordAsBare(t, []string{"--sample", "8K"}, variable, program)
			report.expectSound(t)
			for _, function := range []string{"small_objects", "large_object", "arrays", "nothrow"} {
				// Each is sampled over 21,000 times, so 5% is over seven standard deviations.
				if got := sumStacks(report.stacksThrough("malloc", function)); math.Abs(float64(got.Bytes)/200e6-1) > 0.05 || got.LeakedBytes != 0 {
					t.Errorf("%s: estimated %+v, want about 200 MB and none leaked", function, got)
				}
			}
		})
	}
}

var sampledFrees = map[string]blocks{"crowded": {5000, 80000, 8000}, "not_resized": {1, 100000, 0}}

func TestEveryFreeOfASampledBlockCounts(t *testing.T) {
	report, _ := recordAsBare(t, []string{"--sample", "16"}, buildProgram(t, "counting.c"), "sampled_frees")
	report.expectSound(t)
	report.expectThrough(t, sampledFrees)
}

func TestFilters(t *testing.T) {
	program := buildProgram(t, "counting.c")
	for setting, want := range map[string]uint64{
		"filter_size=100": 13, "filter_size=-1": 0, "malloc_disable=true": 0, "target_so_name=counting": 5013, "target_so_name=libother": 0,
	} {
		if report, _ := recordAsBare(t, []string{"--set", setting}, program, "known"); report.Totals.Allocations != want {
			t.Errorf("%s: %d allocations, want %d", setting, report.Totals.Allocations, want)
		}
	}
	report, _ := recordAsBare(t, []string{"--set", "response_library_mode=true"}, program, "entry_points")
	if stacks := report.stacksThrough("malloc", "by_strdup"); len(stacks) != 1 || len(stacks[0].Frames) != 1 {
		t.Errorf("response-library mode gave %+v", stacks)
	}
}

func TestProgramShortOfMemoryAndDescriptors(t *testing.T) {
	report, _ := recordAsBare(t, nil, buildProgram(t, "counting.c"), "short_of_memory")
	report.expectSound(t)
	if got := sumStacks(report.stacksThrough("malloc", "until_refused")); got.Leaked < 150 || got.Leaked > 200 {
		t.Errorf("%d blocks of 1 MiB under a limit of 200 MiB", got.Leaked)
	}
}
