package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	pprof "github.com/google/pprof/profile"

	"nativehook/internal/linux/procfs"
	"nativehook/internal/testing/browser"
	"nativehook/internal/testing/testkit"
)

type heldBlocks struct {
	Type          string
	Frames        []struct{ Short string }
	Blocks, Bytes int64
	Interior      int64 `json:"interior_blocks"`
	Retained      int64 `json:"retained_bytes"`
	Holds         []heldBlocks
}

type holderReport struct {
	Totals       heapCounts
	Reachability struct {
		Lost      int64 `json:"lost_bytes"`
		Indirect  int64 `json:"indirectly_lost_bytes"`
		Unchecked int64 `json:"unchecked_bytes"`
	}
	Resident struct {
		Total   int64 `json:"total_bytes"`
		Heap    int64 `json:"heap_bytes"`
		Earlier int64 `json:"earlier_heap_bytes"`
	}
	Holders []struct {
		Root, Name, Module string
		Dropped            int64
		Retained           int64 `json:"retained_bytes"`
		Blocks             int64 `json:"retained_blocks"`
		Holds              []heldBlocks
	}
	Notes []string
}

func reportText(t *testing.T, args ...string) string {
	t.Helper()
	return testkit.MustRun(t, testkit.QuickBinary(t), append([]string{"report"}, args...)...)
}

func holdersIn(t *testing.T, args ...string) *holderReport {
	t.Helper()
	report := new(holderReport)
	if err := json.Unmarshal([]byte(reportText(t, append(args, "--format", "json")...)), report); err != nil {
		t.Fatal(err)
	}
	return report
}

func expectPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), phrase) {
			t.Errorf("%q is not in:\n%s", phrase, text)
		}
	}
}

// blocksHeld returns those of each holder, by its root and its name.
func (r *holderReport) blocksHeld() map[string]int64 {
	blocks := map[string]int64{}
	for _, h := range r.Holders {
		blocks[h.Root+" "+strings.Join(slices.Sorted(slices.Values(strings.Split(h.Name, ", "))), ", ")] += h.Blocks
	}
	return blocks
}

func (r *holderReport) total() (bytes int64) {
	for _, h := range r.Holders {
		bytes += h.Retained
	}
	return bytes
}

// With 32-bit addresses, some number often looks like that of a lost block.
const mayHideSome = strconv.IntSize == 32

// expectKnownHolders checks a report on holders.cc, however it was made.
func (r *holderReport) expectKnownHolders(t *testing.T) {
	t.Helper()
	got := r.blocksHeld()
	const cycles = "cycle Session > Conn > Session"
	if mayHideSome && got[cycles] >= 440 {
		got[cycles] = max(got[cycles], 460)
	}
	for name, want := range map[string]int64{
		"global g_listeners": 4001, "global g_server.queue": 100, "global g_server.limits.table": 1, "global g_server.index": 1000,
		"global g_list": 20000, "global g_tree": 4095, "global g_slots": 500, "global g_middle": 1, "global g_real": 1, "global g_lookalike": 0,
		"shared g_first, g_second": 1, "thread-local t_buffer": 1, "stack work in thread worker": 1, cycles: 460,
	} {
		if got[name] != want {
			t.Errorf("%s holds %d blocks, want %d; all are %v", name, got[name], want, got)
		}
	}
	var lost, dropped int64
	for _, h := range r.Holders {
		isOneStep := len(h.Holds) == 1 && len(h.Holds[0].Holds) == 0
		if (h.Name == "g_list" || h.Name == "g_tree") && !isOneStep || (h.Name == "g_middle" || h.Name == "g_real") && (h.Holds[0].Interior == 1) != (h.Name == "g_middle") {
			t.Errorf("%s holds %+v", h.Name, h.Holds)
		}
		if h.Root == "lost" {
			lost, dropped = lost+h.Blocks, dropped+h.Dropped
		}
	}
	if first := r.Holders[0]; first.Name != "g_listeners" || first.Module != "holders" || first.Holds[0].Holds[0].Holds[0].Type != "Payload" {
		t.Errorf("the first holder is %+v", first)
	}
	isLostRight := lost == 51 && dropped == 2 || mayHideSome && lost < 51 && dropped > 0
	if !isLostRight || r.Reachability.Unchecked != 0 || r.Resident.Earlier != 0 {
		t.Errorf("%d blocks are lost beneath %d; %+v, %+v", lost, dropped, r.Reachability, r.Resident)
	}
}

func buildHolders(t *testing.T, flags ...string) string {
	return buildProgram(t, "holders.cc", append([]string{"-g"}, flags...)...)
}

// recordHolders gives the program an empty input, so that it builds its heap and ends.
func recordHolders(t *testing.T, program string, args ...string) string {
	r := newRecorder(t, []string{"--leak-check"}, append([]string{program}, args...)...)
	if result := testkit.Capture(t, r.Cmd); result.Stdout != "ready\nbuilt\n" {
		t.Fatalf("%+v", result)
	}
	return r.trace
}

func inspect(t *testing.T, pid int) (trace string, result testkit.Result) {
	trace = filepath.Join(t.TempDir(), "look.htrace")
	return trace, testkit.Run(t, testkit.Binary(t), "inspect", "-p", strconv.Itoa(pid), "-o", trace)
}

func TestHoldersOfKnownPrograms(t *testing.T) {
	t.Parallel()
	t.Run("launched", func(t *testing.T) {
		report := holdersIn(t, recordHolders(t, buildHolders(t)))
		report.expectKnownHolders(t)
		if report.total() != int64(report.Totals.LeakedBytes) || report.blocksHeld()["mapping memory mapped by build"] != 1 {
			t.Errorf("%d of %d bytes are held, by %v", report.total(), report.Totals.LeakedBytes, report.blocksHeld())
		}
	})
	t.Run("forked", func(t *testing.T) {
		trace := recordHolders(t, buildHolders(t), "2000", "20000", "fork")
		child := holdersIn(t, trace, "--pid", strconv.Itoa(reportOn(t, trace).Processes[1].PID))
		child.expectKnownHolders(t)
		if child.total() != int64(child.Totals.LeakedBytes) {
			t.Errorf("%d of %d bytes are held", child.total(), child.Totals.LeakedBytes)
		}
	})
	for name, buildsFirst := range map[string]bool{"attached before": false, "attached after": true} {
		t.Run(name, func(t *testing.T) {
			p := startRunning(t, exec.Command(buildHolders(t)))
			if buildsFirst {
				p.ask(t, "b")
			}
			r := newAttacher(t, p.pid, "--leak-check")
			end := r.attach(t)
			if !buildsFirst {
				p.ask(t, "b")
			}
			end(syscall.SIGINT)
			holdersIn(t, r.trace).expectKnownHolders(t)
			p.expectCleanExit(t)
		})
	}
	t.Run("inspected", func(t *testing.T) {
		p := startRunning(t, exec.Command(buildHolders(t)))
		p.ask(t, "b")
		before, _ := procfs.MapsText(p.pid)
		trace, result := inspect(t, p.pid)
		expectPhrases(t, result.Stdout, "by the global g_listeners (holders.cc:", "lost cycles: Session > Conn > Session", "2,000 Payload")
		if !mayHideSome {
			expectPhrases(t, result.Stdout, "by 230 lost cycles: Session > Conn > Session")
		}
		report := holdersIn(t, trace)
		report.expectKnownHolders(t)
		if after, _ := procfs.MapsText(p.pid); string(after) != string(before) || report.total() != int64(report.Totals.LeakedBytes) || report.Resident.Heap < 8<<20 {
			t.Errorf("%d of %d bytes are held, %+v is resident, and the maps have changed: %v", report.total(), report.Totals.LeakedBytes, report.Resident, string(after) != string(before))
		}
		p.expectCleanExit(t)
	})
}

func TestHoldersInEachFormat(t *testing.T) {
	t.Parallel()
	trace := recordHolders(t, buildHolders(t))
	readTraces(t, trace)
	expectPhrases(t, reportText(t, trace), "1. 7.8 MiB (71.9%) by the global g_listeners (holders.cc:49) "+
		"a vector from route (holders.cc:70) > 2,000 closures > 2,000 Payload from make_payload (holders.cc:66)",
		"by 230 lost cycles: Session (holders.cc:74) > Conn (holders.cc:75) > Session")
	expectPhrases(t, reportText(t, trace, "--by", "retained", "--top", "20"), "by the global g_middle (holders.cc:54) a block from build (holders.cc:",
		"[by a pointer into the middle]", "4,095 blocks from grow", "1,000 tree nodes", "by the stack of work (holders.cc:")
	expectPhrases(t, reportText(t, trace, "--by", "retained", "--focus", "make_payload"), "Held: 7.7 MiB 1. 7.7 MiB (100.0%) by the global g_listeners")
	expectPhrases(t, reportText(t, trace, "--group", "type"), "2,000 Payload", "230 Session", "500 [200 bytes]")
	expectPhrases(t, reportText(t, trace, "--by", "retained", "--format", "folded"), "global g_listeners;vector from route;closure from route;Payload from make_payload 8032000")

	exported, err := pprof.ParseData([]byte(reportText(t, trace, "--by", "retained", "--format", "pprof", "--top", "1")))
	if err != nil || len(exported.Sample) != 3 || !slices.Equal(exported.Sample[2].Value, []int64{2000, 8032000}) || exported.Sample[2].Location[3].Line[0].Function.Name != "global g_listeners" {
		t.Errorf("pprof: %v, %v", exported, err)
	}

	suppressions := filepath.Join(t.TempDir(), "known")
	if err := os.WriteFile(suppressions, []byte("leak:open_session\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if rest := holdersIn(t, trace, "--suppressions", suppressions); rest.blocksHeld()["cycle Session > Conn > Session"] != 0 || rest.total() != int64(rest.Totals.LeakedBytes) {
		t.Errorf("with a suppression, %d of %d bytes are held: %v", rest.total(), rest.Totals.LeakedBytes, rest.blocksHeld())
	}

	grown := holdersIn(t, recordHolders(t, buildHolders(t), "2040"), "--base", trace).blocksHeld()
	if len(grown) != 1 || grown["global g_listeners"] != 80 {
		t.Errorf("with 40 more listeners, the holders have gained %v", grown)
	}
}

func TestHoldersOfOtherBuilds(t *testing.T) {
	t.Parallel()
	testkit.SkipIfShort(t)
	t.Run("clang with libc++ and no type information", func(t *testing.T) {
		holdersIn(t, recordHolders(t, buildProgramWith(t, "clang++", "holders.cc", "-g", "-stdlib=libc++", "-fno-rtti"))).expectKnownHolders(t)
	})
	t.Run("stripped, with the symbols given to report", func(t *testing.T) {
		whole, stripped := buildHolders(t), filepath.Join(t.TempDir(), "holders")
		testkit.MustRun(t, "strip", "-o", stripped, whole)
		trace := recordHolders(t, stripped)
		holdersIn(t, trace, "--symbols", filepath.Dir(whole)).expectKnownHolders(t)
		expectPhrases(t, reportText(t, trace), "by the global holders+0x", "2,000 Payload")
	})
}

func TestInspectAtOutlivesAKillOfBoth(t *testing.T) {
	t.Parallel()
	r := newRecorder(t, []string{"--inspect-at", "48M"}, buildHolders(t), "14000")
	r.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p := startRunning(t, r.Cmd)
	p.ask(t, "b")
	waitUntil(t, "the holders are in the file", func() bool {
		return testkit.Run(t, testkit.QuickBinary(t), "report", "--by", "retained", "--no-lines", r.trace).Status == 0
	})
	_ = syscall.Kill(-p.pid, syscall.SIGKILL)
	report := holdersIn(t, r.trace)
	if first := report.Holders[0]; !strings.Contains(first.Name, "g_listeners") || first.Retained < 30<<20 {
		t.Errorf("the first holder is %s, with %d bytes", first.Name, first.Retained)
	}
}

func TestPastMaxMemoryTheLeakCheckIsPlain(t *testing.T) {
	t.Parallel()
	r := newRecorder(t, []string{"--leak-check", "--set", "max_memory=16M"}, buildHolders(t), "2000", "250000")
	testkit.Capture(t, r.Cmd)
	report := holdersIn(t, r.trace)
	if len(report.Holders) != 0 || report.Reachability.Lost == 0 || report.Reachability.Unchecked != 0 {
		t.Errorf("%d holders, and %+v", len(report.Holders), report.Reachability)
	}
	expectPhrases(t, fmt.Sprint(report.Notes), "a leak check but no holders")
}

func TestInspectSaysWhatItCannotGive(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(buildHolders(t))
	cmd.Env = append(os.Environ(), "LD_PRELOAD=libjemalloc.so.2")
	p := startRunning(t, cmd)
	p.ask(t, "b")
	trace, result := inspect(t, p.pid)
	expectPhrases(t, result.Stdout, "its allocator is jemalloc, and only glibc's blocks can be found without a recording")
	if report := holdersIn(t, trace); result.Status != 0 || len(report.Holders) != 0 || report.Resident.Earlier < 8<<20 {
		t.Errorf("status %d, %d holders, and %+v", result.Status, len(report.Holders), report.Resident)
	}
	if verdict := testkit.Run(t, testkit.QuickBinary(t), "check", "--max-leaked", "1G", trace); verdict.Status != 1 {
		t.Errorf("check gives %+v", verdict)
	}
	p.expectCleanExit(t)

	trace, result = inspect(t, p.pid)
	if _, err := os.Stat(trace); err == nil || result.Status != 1 || !strings.Contains(result.Stderr, "there is no such process") {
		t.Errorf("of a process that has ended: %+v, and the file: %v", result, err)
	}
}

func TestThePageShowsHolders(t *testing.T) {
	t.Parallel()
	tab := browser.Start(t)
	page := filepath.Join(t.TempDir(), "page.html")
	reportText(t, recordHolders(t, buildHolders(t)), "-o", page)
	tab.Open("file://" + page + "#measure=leaked")
	tab.Expect("#holders-title", "Held: 10.9 MiB")
	tab.Expect("#held-tree .leaf", "2,000 × Payload from make_payload holders.cc:66")

	tab.Click("#held-flame button", "global g_list holders")
	tab.Expect("#held-flame button", "all · 10.9 MiB | global g_list holders.cc:51 · 625.0 KiB | build holders.cc:")

	tab.Click("#flame button", "open_session")
	tab.Expect("#holders-meaning", "through open_session")
	tab.Expect("#held-tree summary", "100.0%cycle Session > Conn > Session")
	tab.Click("#all-holders", "")
	tab.Expect("#holders-title", "Held: 10.9 MiB")
}

func TestHoldersInAnApp(t *testing.T) {
	d := newAppDevice(t, "6.1")
	app := d.spawn(t)
	command := d.hook(t, app, "--leak-check")
	app.do(t, "work")
	command.expectExit(t, syscall.SIGINT, 0)
	if held := holdersIn(t, d.output).blocksHeld(); held["global kept"] != 13 {
		t.Errorf("the holders are %v", held)
	}
}

func TestThreadLocalsAreNamedAfterAnUnloading(t *testing.T) {
	t.Parallel()
	for compiler, model := range map[string]string{"cc": "initial-exec", "musl-gcc": "global-dynamic"} {
		argv := []string{buildProgramWith(t, compiler, "locals.c")}
		for _, name := range []string{"t_gone", "t_stays", "t_late"} {
			argv = append(argv, buildProgramWith(t, compiler, "locals.c", "-shared", "-fPIC", "-ftls-model="+model, "-DNAME="+name))
		}
		r := newRecorder(t, []string{"--leak-check"}, argv...)
		expectResult(t, r.Cmd, 0)
		got := holdersIn(t, r.trace).blocksHeld()
		if got["thread-local t_own"] != 1 || got["thread-local t_stays"] != 1 || got["thread-local t_late"] != 1 {
			t.Errorf("with %s the holders are %v", compiler, got)
		}
	}
}

func TestTheCLibraryHoldsOnlyWhatNothingElseDoes(t *testing.T) {
	t.Parallel()
	r := newRecorder(t, []string{"--leak-check"}, buildProgram(t, "open_file.c"))
	expectResult(t, r.Cmd, 0)
	if got := holdersIn(t, r.trace).blocksHeld(); got["global g_log"] != 1 {
		t.Errorf("the holders are %v", got)
	}
}
