package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nativehook/hook/client"
	"nativehook/internal/testing/testkit"
)

// An emulated system runs ARM programs with our client preloaded.
type emulated struct {
	testkit.Machine
	root, library string
}

// record has nativehook start a shell, since the emulator is static and the guest cannot be executed.
func (e emulated) record(t *testing.T, daemon testkit.Machine, options []string, argv ...string) (*heapReport, string) {
	t.Helper()
	guest := e.Command(t, "-L", slices.Concat([]string{e.root, "-E", "LD_PRELOAD=" + e.library}, argv)...).Args
	r := newRecorder(t, options, append([]string{"sh", "-c", `exec "$@"`, "sh"}, guest...)...)
	if daemon.Emulator != "" {
		r.Cmd = daemon.Command(t, testkit.BinaryFor(t, daemon.Arch), r.Args[1:]...)
	}
	result := testkit.Capture(t, r.Cmd)
	if result.Status != 0 {
		t.Fatalf("exit status %d: %s", result.Status, result.Stderr)
	}
	report := r.report(t)
	report.expectSound(t)
	return report, result.Stdout
}

// entryPointsWithTables allows for a strdup without unwind tables, as in Debian's musl and its armhf glibc.
func entryPointsWithTables(inStrdup bool) map[string]blocks {
	want := maps.Clone(entryPoints)
	if !inStrdup {
		delete(want, "by_strdup")
	}
	return want
}

// muslRoot has Debian's musl and musl-dev for arm64 and armhf, unpacked.
var muslRoot = filepath.Join(os.TempDir(), "nativehook-musl")

func TestNativeClientOnARM(t *testing.T) {
	t.Parallel()
	checked := []string{"--check-walks"}
	for m, flags := range map[testkit.Machine][]string{testkit.ARM64: {"-mbranch-protection=standard", "-mno-outline-atomics"}, testkit.ARM: {"-funwind-tables"}} {
		t.Run(m.Arch, func(t *testing.T) {
			t.Parallel()
			compiler := m.Triple + "-gcc"
			testkit.Need(t, compiler, m.Emulator)
			e := emulated{m, "/usr/" + m.Triple, filepath.Join(t.TempDir(), "libnativehook.so")}
			if err := client.Hook.Compile([]string{compiler, "-Wall", "-Wextra", "-Werror"}, m.Arch, e.library); err != nil {
				t.Fatal(err)
			}
			counting, stacks := buildProgramWith(t, compiler, "counting.c", flags...), buildProgramWith(t, compiler, "stacks.c", flags...)
			known := map[string]blocks{"leaks": {10, 1000, 1000}, "spike": {3, 300000, 0}, "temporaries": {5000, 165000, 0}}

			t.Run("with the daemon on ARM too", func(t *testing.T) {
				for _, options := range [][]string{checked, {"--events", "--set", "smb_pages=1"}} {
					report, _ := e.record(t, m, options, counting, "known")
					report.expectThrough(t, known)
					report.expectStack(t, "leaks", "leaks")
				}
			})
			t.Run("aligned code", func(t *testing.T) {
				report, _ := e.record(t, testkit.AMD64, nil, stacks, "aligned_code")
				report.expectAlignedCode(t)
			})
			t.Run("new frames", func(t *testing.T) {
				report, _ := e.record(t, testkit.AMD64, checked, stacks, "new_frames")
				report.expectNewFrames(t)
			})
			t.Run("sampled", func(t *testing.T) {
				report, _ := e.record(t, testkit.AMD64, []string{"--sample", "16"}, counting, "sampled_frees")
				report.expectThrough(t, sampledFrees)
			})
			t.Run("entry points", func(t *testing.T) {
				report, _ := e.record(t, testkit.AMD64, nil, counting, "entry_points")
				report.expectThrough(t, entryPointsWithTables(m == testkit.ARM64))
			})
			t.Run("other allocators", func(t *testing.T) {
				report, _ := e.record(t, testkit.AMD64, checked, buildProgramWith(t, compiler, "allocators.c", flags...), "known")
				report.expectThrough(t, throughOwnEntryPoints)
				if m != testkit.ARM64 {
					return
				}
				allocator := buildProgramWith(t, compiler, "allocators.c", append(flags, "-c", "-DWRAPS_MALLOC")...)
				program := buildProgramWith(t, compiler, "allocators.c", append(flags, allocator)...)
				report, _ = e.record(t, testkit.AMD64, checked, program, "standard")
				report.expectThrough(t, map[string]blocks{"standard": {1001, 48300, 300}})
			})
			if m == testkit.ARM64 {
				t.Run("generated code", func(t *testing.T) {
					report, mapPath := e.record(t, testkit.AMD64, checked, buildProgramWith(t, compiler, "jit.c", flags...))
					report.expectGeneratedFrames(t, mapPath)
				})
			}
			t.Run("against backtrace", func(t *testing.T) {
				report, printed := e.record(t, testkit.AMD64, checked, stacks, "against_backtrace")
				if m == testkit.ARM64 { // the emulator's signal trampoline lies in anonymous memory, where it cannot be known
					printed = regexp.MustCompile(`(?m)^1004 .*$`).ReplaceAllString(printed, "")
				}
				report.expectBacktraces(t, printed, m == testkit.ARM)
			})
			for scenario, want := range awkwardStacks {
				if scenario != "small_stacks" { // which measures the process's memory, here the emulator's
					t.Run(scenario, func(t *testing.T) {
						report, _ := e.record(t, testkit.AMD64, checked, stacks, scenario)
						report.expectThrough(t, want)
					})
				}
			}
			t.Run("musl", func(t *testing.T) {
				triple := strings.Replace(m.Triple, "gnu", "musl", 1)
				lib, loader := filepath.Join(muslRoot, "usr/lib", triple), filepath.Join(muslRoot, "lib", triple, "libc.so")
				testkit.Need(t, loader, lib)
				program := buildProgramWith(t, compiler, "counting.c", append(flags, "-nostdinc", "-isystem", filepath.Join(muslRoot, "usr/include", triple),
					"-nostdlib", lib+"/Scrt1.o", lib+"/crti.o", "-lgcc", "-lgcc_eh", loader, lib+"/crtn.o", "-Wl,--dynamic-linker="+loader)...)
				report, _ := e.record(t, testkit.AMD64, checked, program, "known")
				report.expectThrough(t, known)
				report, _ = e.record(t, testkit.AMD64, nil, program, "entry_points")
				report.expectThrough(t, entryPointsWithTables(false))
			})
		})
	}
}
