package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"nativehook/internal/testing/testkit"
)

func TestStockDialects(t *testing.T) {
	t.Parallel()
	for _, m := range armMachines() {
		for _, release := range stockReleases {
			t.Run(m.Arch+"/"+release, func(t *testing.T) {
				t.Parallel()
				d := newStockDevice(t, m, release)
				d.record(t, "--events", "free_stack_report=true", "munmap_stack_report=true", "dump_nmd=true")
				report := readTraces(t, d.output)
				report.expectScenario(t, exactBlocks)
				if end := report.expectStack(t, "leak").End; end != "complete" || report.Health.Replaced != 1 {
					t.Errorf("the stack's end is %s, and health %+v", end, report.Health)
				}
				if got := d.read(fmt.Sprintf("nmd_%d.txt", report.Processes[0].PID)); (got == "allocator report\n") != (release >= "6.0") {
					t.Errorf("the allocator's statistics are %q", got)
				}

				// Statistics, with bare frees where the release has them. On arm, fp_unwind is taken back.
				d.record(t, "fp_unwind=true", "js_stack_report=2", "munmap_stack_report=true")
				report = readTraces(t, d.output)
				report.expectScenario(t, roundedBlocks)
				native := report.expectStack(t, "from_script", "from_script", "run", "main").functions()
				napi := report.stacksThrough("traced", "napi_buffer")
				if want := m == testkit.ARM64 && release != "4.1"; want != slices.Equal(native[len(native)-2:], []string{"makeBuffer", "onClick"}) ||
					want != (len(napi) > 0 && slices.Equal(napi[0].functions()[:2], []string{"napi_buffer", "use_pool"})) {
					t.Errorf("the mixed stack is %v, and the napi ones %v", native, napi)
				}
			})
		}
	}
}

func TestStockModes(t *testing.T) {
	t.Parallel()
	keepsAll := func(heap map[string]blocks) func(*testing.T, *stockDevice) {
		return func(t *testing.T, d *stockDevice) { readTraces(t, d.output).expectScenario(t, heap) }
	}
	holds := func(patterns ...string) func(*testing.T, *stockDevice) {
		return func(t *testing.T, d *stockDevice) {
			for _, pattern := range patterns {
				if text := d.read("out.htrace"); !regexp.MustCompile(pattern).MatchString(text) {
					t.Errorf("the output lacks %s:\n%.600s", pattern, text)
				}
			}
		}
	}
	modes := map[string]func(*testing.T, *stockDevice){
		"--events callframe_compress=false": keepsAll(exactBlocks),
		"--events string_compressed=true":   keepsAll(exactBlocks),
		"--events fp_unwind=true offline_symbolization=true clock=boot blocked=false record_accurately=false --expand": keepsAll(exactBlocks),
		"offline_symbolization=true statistics_interval=1":                                                             keepsAll(roundedBlocks),
		"malloc_free_matching_interval=60":                                                                             keepsAll(exactBlocks), // which 4.1 does not use
		"--events filter_size=50 max_stack_depth=6 mmap_disable=true": func(t *testing.T, d *stockDevice) {
			r := readTraces(t, d.output)
			r.expectThrough(t, map[string]blocks{"tiny": {}, "descend": {1, 5000, 5000}, "first_owner": {1, 64, 0}, "second_owner": {1, 96, 96}})
			if s := r.expectStack(t, "descend"); len(s.Frames) != 6 || s.End != "max_frames_exceeded" || r.MappingTotals.Allocations != 0 {
				t.Errorf("the deep stack is %v, ending with %s; mappings are %+v", s.functions(), s.End, r.MappingTotals)
			}
		},
		"fp_unwind=true offline_symbolization=true sample_interval=1000": func(t *testing.T, d *stockDevice) {
			r := readTraces(t, d.output)
			r.expectThrough(t, map[string]blocks{"deep": {1, 5120, 5120}, "churn": {8 * 26, 8 * 1224, 0}}) // 8 stacks, each with a sample that stands for 1/(1-e^-0.04) = 25.5 blocks
			if !r.Estimated {
				t.Error("the totals are not marked as estimates")
			}
		},
		"response_library_mode=true malloc_disable=false": func(t *testing.T, d *stockDevice) {
			r := readTraces(t, d.output)
			if s := r.expectStack(t, "leak", "leak"); (len(s.Frames) == 1) != (d.Machine == testkit.ARM64) || s.Bytes != 1120 || r.Totals.Allocations != 222 {
				t.Errorf("the stack is %+v, of %d allocations", s, r.Totals.Allocations)
			}
		},
		"--format text free_stack_report=true": holds(`(?m)^malloc;\d+;\d+;\d+;\d+;0x10000;100\n0x\w+;0x[1-9a-f]\w+;leak;/.*/app;0x\w+;\d+\n.*;middle;`,
			`(?m)^free;.*;0x40000;0\n.*;churn;`, `(?m)^munmap;.*;0x20004000;16384$`, `(?m)^prctl;.*;0x20000000:tag:Anonymous:cache$`),
		"--format textproto": holds(`apply_size: +1120\b`, `\bname: +"leak"`),
	}
	for _, m := range armMachines() {
		t.Run(m.Arch, func(t *testing.T) {
			t.Parallel()
			first := newStockDevice(t, m, "4.1")
			for options, check := range modes {
				t.Run(options, func(t *testing.T) {
					d := first.another(t, "4.1")
					d.record(t, strings.Fields(options)...)
					check(t, d)
				})
			}
			t.Run("inside a hap", func(t *testing.T) {
				d := first.another(t, "4.1")
				image, _ := os.ReadFile(d.app)
				archive, offset := testkit.Archive(t, "libs/libapp.so", image)
				d.environment = []string{"ARCHIVE=" + archive, fmt.Sprint("ARCHIVE_OFFSET=", offset)}
				d.record(t)
				if s := readTraces(t, d.output).expectStack(t, "leak", "leak", "middle", "outer"); !strings.HasSuffix(s.Frames[0].Module, ".hap!libapp.so") {
					t.Errorf("the module is %s", s.Frames[0].Module)
				}
			})
		})
	}
}

func TestStockLosesNothingToASlowReader(t *testing.T) {
	t.Parallel()
	for m, ring := range map[testkit.Machine]string{testkit.AMD64: "smb_pages=1", testkit.ARM64: "smb_pages=16", testkit.ARM: "smb_pages=16"} {
		t.Run(m.Arch, func(t *testing.T) {
			d := newStockDevice(t, m, "4.1")
			app := d.startApp(t, "app", "flood", "exit")
			daemon := d.startRecord(t, "-p", pidOf(app), "--events", ring)
			go func() {
				for daemon.Process.Signal(syscall.SIGSTOP) == nil {
					time.Sleep(time.Millisecond)
					_ = daemon.Process.Signal(syscall.SIGCONT)
					time.Sleep(3 * time.Millisecond)
				}
			}()
			daemon.expectExit(t, 0, 0, " 0 events lost")
			readTraces(t, d.output).expectThrough(t, map[string]blocks{"churn": {20000, 800000, 0}, "leak": {10, 1000, 1000}})
		})
	}
}

func TestStockMatchingKeepsTheTotals(t *testing.T) {
	t.Parallel()
	d := newStockDevice(t, testkit.AMD64, "5.0.0")
	d.record(t, "malloc_free_matching_interval=60")
	readTraces(t, d.output).expectScenario(t, roundedBlocks)
	d.record(t, "malloc_free_matching_interval=60", "--format", "textproto")
	if text := d.read("out.htrace"); strings.Count(text, "alloc_event") != 19 || strings.Contains(text, "free_event") || !regexp.MustCompile(`size: +112\b`).MatchString(text) {
		t.Errorf("want only the 19 blocks that stay, in size classes:\n%.2000s", text)
	}
}

func TestStockTargetLibrary(t *testing.T) {
	t.Parallel()
	d := newStockDevice(t, testkit.AMD64, "6.0")
	for name, want := range map[string]uint64{d.app: 222, "lib-with-a-name-too-long-for-the-client.so": 0} {
		d.record(t, "target_so_name="+name)
		if r := readTraces(t, d.output); r.Totals.Allocations != want || (r.MappingTotals.Allocations == 0) != (want == 0) {
			t.Errorf("through %s: %+v and mappings %+v, want %d allocations", name, r.Totals, r.MappingTotals, want)
		}
	}
}
