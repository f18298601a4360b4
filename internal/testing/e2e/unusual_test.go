package e2e

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"
)

type residentClasses struct {
	Pinned   uint64 `json:"pinned_bytes"`
	Free     uint64 `json:"allocator_free_bytes"`
	Earlier  uint64 `json:"earlier_heap_bytes"`
	Mappings uint64 `json:"mapping_bytes"`
	Stacks   uint64 `json:"stack_bytes"`
	Files    uint64 `json:"file_bytes"`
}

// lastCensus is empty while the trace has none.
func residentAtEnd(t *testing.T, trace string, options ...string) residentClasses {
	var report struct{ Resident residentClasses }
	_ = json.Unmarshal([]byte(testkit.Run(t, testkit.Binary(t), append([]string{"report", "--format", "json", trace}, options...)...).Stdout), &report)
	return report.Resident
}

func TestSegmentsTheBreakAndWrittenFilesAreTheProgramsMappings(t *testing.T) {
	t.Parallel()
	r, processes := recordEnd(t, leakChecked, buildProgram(t, "unusual.c"), "maps", filepath.Join(t.TempDir(), "state"))
	r.report(t).expectOfType(t, "mmap", map[string]blocks{"attach_segment": {2, 3 << 20, 2 << 20}, "take_break": {1, 8 << 20, 8 << 20}})
	if got := processes[0].Reachability; got.Reachable != 900 || got.Lost+got.Unchecked != 0 {
		t.Errorf("the block that the break holds: %+v", got)
	}
	if c := residentAtEnd(t, r.trace); c.Mappings < 23<<20 || c.Free > 2<<20 || c.Files > 8<<20 {
		t.Errorf("the census is %+v", c)
	}
}

func TestNestedPoolsAndSizesThatAreInts(t *testing.T) {
	t.Parallel()
	r := mustRecord(t, []string{"--allocator", "page_take:page_drop", "--allocator", "object_take:object_drop"}, buildProgram(t, "unusual.c"), "nests")
	leaked := map[string]uint64{}
	for _, s := range r.report(t).Stacks {
		leaked[s.Tag] += s.LeakedBytes
	}
	if leaked["page_take"] != 65536 || leaked["object_take"] != 200 {
		t.Errorf("leaked are %v", leaked)
	}
}

func TestAnAllocatorThatALibraryKeepsToItself(t *testing.T) {
	t.Parallel()
	exports := putFile(t, t.TempDir(), "exports", "{ global: plugin_leaks; local: *; };")
	build := func(flags ...string) string {
		return buildProgram(t, "own_allocator.c", append(flags, "-shared", "-fPIC", "-Wl,--version-script="+exports, libraryFile(t, "libjemalloc_pic.a"), "-lm")...)
	}
	opens := []string{"env", "GLIBC_TUNABLES=glibc.rtld.optional_static_tls=8192", buildProgram(t, "unusual.c"), "opens"}
	mustRecord(t, nil, append(opens, build())...).report(t).expectThrough(t, map[string]blocks{"plugin_leaks": {100, 500_000, 500_000}})
	expectRun(t, 1, "has its own jemalloc", "check", mustRecord(t, nil, append(opens, build("-s"))...).trace, "--max-leaked", "1G")
}

func TestAnEntryPointThatWeDoNotKnowIsAGap(t *testing.T) {
	t.Parallel()
	r := mustRecord(t, nil, buildProgram(t, "unusual.c"), "opens", buildProgram(t, "own_allocator.c", "-DFUTURE", "-shared", "-fPIC"))
	expectRun(t, 1, "entry points that we do not know: mi_malloc_of_the_future", "check", r.trace, "--max-leaked", "1G")
}

func TestBlocksGoWithTheirDestroyedHeap(t *testing.T) {
	t.Parallel()
	r := mustRecord(t, nil, buildProgram(t, "own_allocator.c", "-DHEAPS", libraryFile(t, "libmimalloc.so")))
	r.report(t).expectThrough(t, map[string]blocks{"fill": {200, 60_000, 30_000}})
	expectRun(t, 0, "ok", "check", r.trace, "--max-leaked", "1M")
}

// needMarkedGuards returns the program, if the kernel has what its scenarios with guards need.
func needMarkedGuards(t *testing.T) string {
	program := buildProgram(t, "unusual.c", "-Wl,-z,now") // lazy binding takes much stack
	if testkit.Run(t, program, "guarded").Status == 77 {
		testkit.Skip(t, testkit.OldKernel)
	}
	return program
}

func TestStacksWhoseGuardIsAMarkedPage(t *testing.T) {
	t.Parallel()
	r, processes := recordEnd(t, leakChecked, needMarkedGuards(t), "guarded")
	if lost, stacks := processes[0].Reachability.Lost, residentAtEnd(t, r.trace).Stacks; lost != 4*5000 || stacks < 4<<20 {
		t.Errorf("%d bytes are lost, and the stacks have %d", lost, stacks)
	}
}

// converse starts a command, and returns its input and a function that waits for its next line.
func converse(t *testing.T, cmd *exec.Cmd) (io.WriteCloser, func()) {
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewReader(output)
	return input, func() {
		if _, err := lines.ReadString('\n'); err != nil {
			t.Fatalf("%s: %v", cmd, err)
		}
	}
}

func TestAnAttachKeepsAwayFromAMarkedGuard(t *testing.T) {
	t.Parallel()
	target := testkit.Command(t, needMarkedGuards(t), "guarded_and_deep")
	input, awaitLine := converse(t, target)
	awaitLine()
	expectRun(t, 0, "", "record", "-p", strconv.Itoa(target.Process.Pid), "--duration", "10ms", "-o", filepath.Join(t.TempDir(), "out.htrace"))
	_ = input.Close()
	if err := target.Wait(); err != nil {
		t.Error(err)
	}
}

func TestThreadsThatWereNeverJoinedAreNamed(t *testing.T) {
	t.Parallel()
	notes := strings.Join(mustRecord(t, nil, buildProgram(t, "unusual.c"), "forgets_threads").report(t).Notes, "\n")
	if !strings.Contains(notes, "has 12 threads that ended") || !strings.Contains(notes, "made by start_and_forget <") || strings.Count(notes, "never joined") != 1 {
		t.Errorf("the notes are %q", notes)
	}
}

func TestFragmentationIsExplainedThoughTheProgramCleansUp(t *testing.T) {
	t.Parallel()
	r := newRecorder(t, nil, buildProgram(t, "unusual.c"), "fragments", "and cleans up")
	input, awaitLine := converse(t, r.Cmd)
	awaitLine()
	_, _ = input.Write([]byte{'\n'})
	awaitLine()
	waitUntil(t, "the fragmentation has stood longest", func() bool {
		var report struct {
			Longest residentClasses `json:"resident_longest"`
		}
		_ = json.Unmarshal([]byte(testkit.Run(t, testkit.QuickBinary(t), "report", "--format", "json", r.trace).Stdout), &report)
		return report.Longest.Pinned > 20<<20
	})
	_ = input.Close()
	_ = r.Wait()
	text := testkit.MustRun(t, testkit.Binary(t), "report", r.trace)
	if !strings.Contains(text, "of blocks from add_session") || strings.Contains(text, "malloc_trim") {
		t.Error(text)
	}
	expectRun(t, 0, "add_session", "report", r.trace, "--by", "pinned")
	expectRun(t, 0, "at the largest census", "report", r.trace, "--by", "resident", "--to", "peak")
}

func TestPagesFirstUsedAfterAnAttachAreSplit(t *testing.T) {
	t.Parallel()
	target := testkit.Command(t, buildProgram(t, "unusual.c"), "fragments")
	input, awaitLine := converse(t, target)
	awaitLine()
	trace := filepath.Join(t.TempDir(), "out.htrace")
	attach := testkit.Command(t, testkit.Binary(t), "record", "-p", strconv.Itoa(target.Process.Pid), "-o", trace)
	if err := attach.Start(); err != nil {
		t.Fatal(err)
	}
	waitUntil(t, "the recording has begun", func() bool {
		return strings.Contains(testkit.Run(t, testkit.Binary(t), "report", trace).Stdout, "resident")
	})
	_, _ = input.Write([]byte{'\n'})
	awaitLine()
	waitUntil(t, "a census has seen the pinned pages", func() bool { return residentAtEnd(t, trace).Pinned >= 20<<20 })
	if c := residentAtEnd(t, trace); c.Earlier < 100_000 || c.Earlier > 2<<20 {
		t.Errorf("while it runs, the census is %+v", c)
	}
	_ = input.Close()
	if err := cmp.Or(target.Wait(), attach.Wait()); err != nil {
		t.Fatal(err)
	}
	if c := residentAtEnd(t, trace); c.Pinned < 20<<20 || c.Earlier != 0 {
		t.Errorf("the last census, which finds the earlier blocks, is %+v", c)
	}
}

func TestAChildInItsOwnNetworkNamespaceIsRecorded(t *testing.T) {
	t.Parallel()
	if testkit.Run(t, "unshare", "-Urn", "true").Status != 0 {
		testkit.Skip(t, testkit.NoPrivilege)
	}
	r, _ := recordEnd(t, nil, "unshare", "-Urn", buildProgram(t, "endings.c"), "loses", "exit")
	if got := sumStacks(r.report(t).stacksThrough("malloc", "lose")).LeakedBytes; got != 100_000 {
		t.Errorf("%d bytes are leaked", got)
	}
}

func TestAProgramInSharedMemoryHasItsNames(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("/dev/shm", "nativehook-test")
	if err != nil {
		testkit.Skip(t, testkit.NoPrivilege)
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, "endings")
	testkit.WriteProgram(t, program, []byte(contentsOf(t, buildProgram(t, "endings.c"))))
	if exec.Command(program).Run() != nil { // it is mounted with noexec
		testkit.Skip(t, testkit.NoPrivilege)
	}
	if r, _ := recordEnd(t, nil, program, "loses", "exit"); len(r.report(t).stacksThrough("malloc", "main")) == 0 {
		t.Error("no stack reaches main")
	}
}

func TestADamagedClientInTheCacheIsReplaced(t *testing.T) {
	t.Parallel()
	testkit.SkipIfShort(t)
	cache, err := os.MkdirTemp(testkit.Root(), ".cache") // the library is not taken from below /tmp
	if err != nil || os.Chmod(cache, 0o755) != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(cache)
	for range 2 {
		r := newRecorder(t, nil, "sh", "-c", `echo "$LD_PRELOAD"`)
		r.Env = append(os.Environ(), "XDG_CACHE_HOME="+cache)
		result := testkit.Capture(t, r.Cmd)
		library := strings.TrimSpace(result.Stdout)
		if result.Status != 0 || library == "" {
			t.Fatalf("%+v", result)
		}
		if !strings.HasPrefix(library, cache) { // it is the one that every test uses
			testkit.Skip(t, testkit.NoPrivilege)
		}
		if err := os.Truncate(library, 8192); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAHeapInAnotherNamespaceFailsTheCheck(t *testing.T) {
	t.Parallel()
	r := mustRecord(t, nil, buildProgram(t, "unusual.c"), "another_namespace")
	expectRun(t, 1, "a second C library", "check", r.trace, "--max-leaked", "1G")
}

func TestAProgramThatFreesAllAtItsExitGetsNoAdvice(t *testing.T) {
	t.Parallel()
	r := mustRecord(t, nil, buildProgram(t, "unusual.c"), "tears_down")
	if text := testkit.MustRun(t, testkit.Binary(t), "report", r.trace); strings.Contains(text, "malloc_trim") || !strings.Contains(text, "tears_down") {
		t.Error(text)
	}
}
