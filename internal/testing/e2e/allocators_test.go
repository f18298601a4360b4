package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"nativehook/internal/testing/testkit"
)

var throughOwnEntryPoints = map[string]blocks{
	"own_leaks":    {22, 3280, 3280}, // half of them in a child
	"crossed":      {4000, 256000, 0},
	"resized":      {4, 75310, 300},
	"by_reference": {1, 900, 900},
}

// libraryFile returns the path of a library that the compiler would link.
func libraryFile(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Clean(strings.TrimSpace(testkit.MustRun(t, "cc", "-print-file-name="+name)))
	if !filepath.IsAbs(path) {
		path = "/usr/lib/" + name
	}
	testkit.Need(t, path)
	return path
}

// A recordedAllocator is what a report says of a recording's allocators.
type recordedAllocator struct {
	Processes  []struct{ Allocator string }
	Unrecorded []struct{ Reason string }
}

func (r recorder) allocator(t *testing.T) (found recordedAllocator) {
	t.Helper()
	if err := json.Unmarshal([]byte(testkit.MustRun(t, testkit.QuickBinary(t), "report", "--format", "json", r.trace)), &found); err != nil {
		t.Fatal(err)
	}
	return found
}

func mustRecord(t *testing.T, options []string, argv ...string) recorder {
	t.Helper()
	r := newRecorder(t, options, argv...)
	if result := testkit.Capture(t, r.Cmd); result.Status != 0 {
		t.Fatalf("%+v", result)
	}
	return r
}

func TestEachAllocatorCountsAlikeSharedAndLinkedIn(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ define, library string }{
		"glibc":                {"-DGLIBC", "libc.so"},
		"jemalloc":             {"-DJEMALLOC", "libjemalloc.so"},
		"jemalloc (linked in)": {"-DJEMALLOC", "libjemalloc_pic.a"},
		"mimalloc":             {"-DMIMALLOC", "libmimalloc.so"},
		"tcmalloc":             {"-DTCMALLOC", "libtcmalloc_minimal.so"},
		"tcmalloc (linked in)": {"-DTCMALLOC", "libtcmalloc_minimal.a"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := buildProgram(t, "allocators.c", tc.define, "-no-pie", libraryFile(t, tc.library), "-lm", "-lstdc++")
			r := mustRecord(t, []string{"--check-walks"}, program, "known")
			report := r.report(t)
			report.expectSound(t)
			report.expectThrough(t, throughOwnEntryPoints)
			found := r.allocator(t)
			if found.Processes[0].Allocator != name || len(found.Unrecorded) != 0 || report.Health.Unknown != 0 {
				t.Errorf("%+v, health %+v", found, report.Health)
			}
			if said := testkit.MustRun(t, testkit.Binary(t), "doctor", "--", program); name != "glibc" && !strings.Contains(said, "allocator: "+name+"\n") {
				t.Errorf("doctor says:\n%s", said)
			}
		})
	}
}

func TestLinkedInAllocatorWithAPrefixAndADebugFile(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "allocators.c", "-DJEMALLOC", libraryFile(t, "libjemalloc_pic.a"), "-lm", "-lstdc++", "-Wl,--exclude-libs=ALL")
	rename := []string{program}
	for _, name := range strings.Fields("malloc calloc realloc posix_memalign free mallocx rallocx sdallocx") {
		rename = append(rename, "--redefine-sym", name+"=_rjem_"+name)
	}
	testkit.MustRun(t, "objcopy", rename...)
	testkit.MustRun(t, "objcopy", "--only-keep-debug", program, program+".debug")
	testkit.MustRun(t, "objcopy", "--strip-all", "--add-gnu-debuglink="+program+".debug", program)
	r := mustRecord(t, []string{"--leak-check"}, program, "known")
	report := r.report(t)
	report.expectThrough(t, throughOwnEntryPoints)
	if got := r.allocator(t).Processes[0].Allocator; got != "jemalloc (linked in)" {
		t.Errorf("the allocator is %q", got)
	}
}

func TestStrippedAllocatorIsListedAsUnrecorded(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "allocators.c", "-DJEMALLOC", libraryFile(t, "libjemalloc_pic.a"), "-lm", "-lstdc++", "-Wl,--exclude-libs=ALL", "-s")
	found := mustRecord(t, nil, program, "standard").allocator(t)
	const reason = "cannot be patched: no symbol names its functions"
	if found.Processes[0].Allocator != "jemalloc (linked in)" || len(found.Unrecorded) != 1 || !strings.Contains(found.Unrecorded[0].Reason, reason) {
		t.Errorf("%+v", found)
	}
	if said := testkit.Run(t, testkit.Binary(t), "doctor", "--", program); said.Status == 0 || !strings.Contains(said.Stdout, reason) {
		t.Errorf("doctor says %+v", said)
	}
}

func TestAllocatorsThatAddAHeaderCountOnce(t *testing.T) {
	t.Parallel()
	expect := func(t *testing.T, report *heapReport, want map[string]blocks) {
		t.Helper()
		report.expectThrough(t, want)
		if report.Health.Unknown != 0 {
			t.Errorf("health is %+v", report.Health)
		}
	}
	t.Run("operator new", func(t *testing.T) {
		library := buildProgram(t, "header_new.cc", "-DLIBRARY", "-shared", "-fPIC")
		report, _ := recordAsBare(t, nil, buildProgram(t, "header_new.cc", library))
		expect(t, report, map[string]blocks{"main": {100, 100000, 25000}})
	})
	for name, flags := range map[string][]string{"shared malloc": {"-shared"}, "linked-in malloc": {"-c"}} {
		t.Run(name, func(t *testing.T) {
			allocator := buildProgram(t, "allocators.c", append(flags, "-DWRAPS_MALLOC", "-fPIC")...)
			report, _ := recordAsBare(t, nil, buildProgram(t, "allocators.c", allocator), "standard")
			expect(t, report, map[string]blocks{"standard": {1001, 48300, 300}})
		})
	}
}

func TestLibrariesThatBypassThePreload(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "allocators.c")
	report, _ := recordAsBare(t, nil, program, "deep_bound", buildProgram(t, "allocators.c", "-DPLUGIN", "-shared", "-fPIC"))
	report.expectThrough(t, map[string]blocks{"plugin_takes": {1, 7777, 7777}, "given": {1, 50000, 0}})

	report, _ = recordAsBare(t, nil, program, "loaded_later", libraryFile(t, "libmimalloc.so"))
	var copies uint64
	for _, s := range report.Stacks {
		if s.Type == "malloc" && s.Frames[0].Function == "loaded_later" {
			copies += s.Bytes
		}
	}
	if copies != 24 {
		t.Errorf("mi_strdup made %d bytes, want 24", copies)
	}
}

func TestAttachSeesAnAllocatorsOwnEntryPoints(t *testing.T) {
	t.Parallel()
	p := startRunning(t, exec.Command(buildProgram(t, "allocators.c", "-DJEMALLOC", libraryFile(t, "libjemalloc.so")), "obey"))
	for range 2 {
		p.ask(t, "k")
		r := newAttacher(t, p.pid)
		end := r.attach(t)
		p.ask(t, "k")
		end(syscall.SIGINT)
		r.report(t).expectThrough(t, map[string]blocks{"own_leaks": {11, 1640, 1640}, "crossed": {2000, 128000, 0}})
	}
	p.expectCleanExit(t)
}

var (
	arenaOptions = []string{
		"--allocator", "arena_take(_, size):arena_drop(_, ptr)",
		"--allocator", "shop::Shelf::take(_, _, _, _, _, _, _, _, size):shop::Shelf::give(_, ptr)",
	}
	inArenas = map[string]blocks{"from_arena": {100, 4000, 400}, "from_shelf": {2, 1600, 900}}
)

func TestProgramsOwnAllocator(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "arena.cc")
	report, _ := recordAsBare(t, arenaOptions, program)
	report.expectOfType(t, "traced", inArenas)
	if tag := report.stacksThrough("traced", "from_arena")[0].Tag; tag != "arena_take" || report.Health.Unknown+report.Health.Replaced != 0 {
		t.Errorf("the tag is %q, and health %+v", tag, report.Health)
	}

	config := filepath.Join(t.TempDir(), "arena.toml")
	if err := os.WriteFile(config, []byte(`allocators = ["arena_take(_, size):arena_drop(_, ptr)"]`), 0o600); err != nil {
		t.Fatal(err)
	}
	report, _ = recordAsBare(t, []string{"-c", config}, program)
	report.expectOfType(t, "traced", inArenas)

	for pool, reason := range map[string]string{
		"arena_take(_, size):spins":     "spins: it jumps back into its first instructions",
		"arena_take(_, size):arena_dro": "no symbol names the allocator's function arena_dro",
	} {
		if strings.HasSuffix(pool, "spins") && testkit.Native != testkit.AMD64 { // where a patch covers one instruction
			continue
		}
		r := mustRecord(t, []string{"--allocator", pool}, program)
		if missed := r.allocator(t).Unrecorded; len(missed) != 1 || !strings.Contains(missed[0].Reason, reason) {
			t.Errorf("with %s, the unrecorded are %+v", pool, missed)
		}
		if patchedAnyway := r.report(t).TracedTotals.Allocations != 0; patchedAnyway && strings.HasSuffix(pool, "spins") {
			t.Error("one function of two is patched")
		}
	}
	expectRun(t, 2, `argument 2 of take is "sise"`, "record", "--allocator", "take(_, sise):drop", "--", program)
}
