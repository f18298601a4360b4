package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"
)

type answer struct {
	Incomplete bool
	Stacks     []struct {
		Leaked int64 `json:"leaked_bytes"`
		Frames []struct {
			Function, Source string
			Address          uint64
			Line             int
			Inlined          bool
		}
	}
	Groups []struct {
		Name   string
		Leaked int64 `json:"leaked_bytes"`
	}
}

func ask(t *testing.T, args ...string) (a answer) {
	t.Helper()
	if err := json.Unmarshal([]byte(testkit.MustRun(t, testkit.Binary(t), append([]string{"report", "--format", "json"}, args...)...)), &a); err != nil {
		t.Fatal(err)
	}
	return a
}

func buildQuestions(t *testing.T, flags ...string) string {
	return testkit.Compile(t, "gcc", "questions", append(flags, "-Wall", "-Wextra", "-Werror", "-Wl,--build-id", "testdata/questions.c")...)
}

// recordQuestions takes record's options and the command.
func recordQuestions(t *testing.T, args ...string) string {
	trace := filepath.Join(t.TempDir(), "questions.htrace")
	testkit.MustRun(t, testkit.Binary(t), append([]string{"record", "-o", trace}, args...)...)
	return trace
}

func TestEachViewFindsItsFunction(t *testing.T) {
	t.Parallel()
	program := buildQuestions(t, "-O2")
	for _, mode := range [][]string{nil, {"--events"}} {
		trace := recordQuestions(t, append(mode, "--", program)...)
		for by, want := range map[string]string{"growth": "slow_leak", "leaked": "bounded_cache", "peak": "short_spike", "temporary": "heavy_temporaries"} {
			if got := ask(t, trace, "--by", by, "--top", "1").Stacks; len(got) != 1 || got[0].Frames[0].Function != want {
				t.Errorf("%v --by %s: got %+v, want %s", mode, by, got, want)
			}
		}
		overview := regexp.MustCompile(`(?s)resident.*\nNot freed: [^\n]*\n[^\n]*\n +bounded_cache.*\nPeak: [^\n]*\n[^\n]*\n +short_spike.*\nGrowth: [^\n]*\n[^\n]*\n +slow_leak`)
		if text := testkit.MustRun(t, testkit.Binary(t), "report", trace); !overview.MatchString(text) {
			t.Errorf("%v: the overview is\n%s", mode, text)
		}
		for _, args := range [][]string{{"--group", "thread"}, {"--group", "library"}, {"--group", "library", "--to", "1h"}} {
			if got := ask(t, append(args, trace)...).Groups; len(got) != 1 || !strings.HasPrefix(got[0].Name, "questions") || got[0].Leaked != 2_100_000 {
				t.Errorf("%v %v: got %+v", mode, args, got)
			}
		}
	}
}

func TestLinesAgreeWithAddr2line(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "addr2line", "objcopy")
	discriminator := regexp.MustCompile(` \(discriminator \d+\)`)
	for _, flags := range [][]string{{"-O2", "-gdwarf-4"}, {"-O2", "-gdwarf-5", "-gz"}} {
		unstripped, stripped := buildQuestions(t, flags...), filepath.Join(t.TempDir(), "questions")
		testkit.MustRun(t, "objcopy", "--strip-all", unstripped, stripped)
		trace := recordQuestions(t, "--", stripped)
		if name := ask(t, trace).Stacks[0].Frames[0].Function; !strings.HasPrefix(name, "questions+0x") {
			t.Errorf("a stripped program has the name %q", name)
		}
		inlined := false
		for _, stack := range ask(t, trace, "--symbols", filepath.Dir(unstripped)).Stacks {
			var got string
			for _, frame := range stack.Frames {
				if got += fmt.Sprintf("%s\n%s:%d\n", frame.Function, frame.Source, frame.Line); !frame.Inlined {
					break
				}
				inlined = true
			}
			want := testkit.MustRun(t, "addr2line", "-f", "-i", "-e", unstripped, fmt.Sprintf("%#x", stack.Frames[0].Address-1))
			if want = discriminator.ReplaceAllString(want, ""); got != want {
				t.Errorf("%v: got\n%swant\n%s", flags, got, want)
			}
		}
		if !inlined {
			t.Errorf("%v: no inlined frame", flags)
		}
		other := testkit.Run(t, testkit.Binary(t), "report", trace, "--symbols", filepath.Dir(buildQuestions(t, "-O1", "-g")))
		if strings.Contains(other.Stdout, "bounded_cache") || !strings.Contains(other.Stderr, "build id") {
			t.Errorf("another build was not refused: %+v", other)
		}
	}
}

func TestCompareAndGate(t *testing.T) {
	t.Parallel()
	old := recordQuestions(t, "--", buildQuestions(t, "-O0"))
	trace := recordQuestions(t, "--", buildQuestions(t, "-O2", "-g"), "1500")
	if got := ask(t, trace, "--base", old).Stacks; len(got) != 1 || got[0].Leaked != 50_000 {
		t.Errorf("the difference is %+v", got)
	}
	dir := t.TempDir()
	suppressions := putFile(t, dir, "lsan.supp", "\uFEFF# known\r\nleak:bounded_*\r\n")
	whole := contentsOf(t, trace)
	cut := putFile(t, dir, "cut.htrace", whole[:len(whole)*2/3])
	if a := ask(t, cut); !a.Incomplete || len(a.Stacks) == 0 {
		t.Errorf("a cut trace gives %+v", a)
	}
	for _, tc := range []struct {
		status int
		text   string
		args   []string
	}{
		{0, "ok", []string{trace, "--max-leaked", "2150000", "--max-peak", "10M"}},
		{1, "bounded_cache", []string{trace, "--max-leaked", "2149999"}},
		{1, "short_spike", []string{trace, "--max-peak", "9M"}},
		{0, "suppressed 2000000 leaked bytes in 20 blocks", []string{trace, "--max-leaked", "150000", "--suppressions", suppressions}},
		{0, "ok", []string{old, "--max-leaked", "0", "--base", trace}},
		{1, "slow_leak", []string{trace, "--max-leaked", "48K", "--base", old}},
		{0, "heap allocations: 0 is within", []string{trace, "--max-allocations", "0", "--max-allocated", "50000", "--base", old}},
		{1, "FAIL heap allocated", []string{trace, "--max-allocated", "49999", "--base", old}},
		{1, "heavy_temporaries", []string{trace, "--max-allocations", "50000"}},
		{2, "not a whole number", []string{trace, "--max-allocations", "1K"}},
		{1, "record --leak-check", []string{trace, "--max-lost", "0"}},
		{1, "proves nothing", []string{cut, "--max-leaked", "1G"}},
		{0, "is cut", []string{cut, "--max-leaked", "1G", "--allow-incomplete"}},
		{2, "needs a budget", []string{trace}},
		{2, "is not a size", []string{trace, "--max-peak", "lots"}},
	} {
		got := testkit.Run(t, testkit.Binary(t), append([]string{"check"}, tc.args...)...)
		if got.Status != tc.status || !strings.Contains(got.Stdout+got.Stderr, tc.text) {
			t.Errorf("check %v: got %+v, want status %d and %q", tc.args, got, tc.status, tc.text)
		}
	}
}

func TestExportsAndTheirFiles(t *testing.T) {
	t.Parallel()
	trace, dir := recordQuestions(t, "--", buildQuestions(t, "-O2")), t.TempDir()
	exported := filepath.Join(dir, "heap.pb.gz")
	testkit.MustRun(t, testkit.Binary(t), "report", trace, "-o", exported)
	for index, want := range map[string]string{
		"inuse_space": `2000000B .* bounded_cache`, "inuse_objects": `100 .* slow_leak`,
		"alloc_space": `8000000B .* short_spike`, "alloc_objects": `50000 .* heavy_temporaries`,
	} {
		args := []string{"tool", "pprof", "-top", "-sample_index=" + index, exported}
		if strings.HasSuffix(index, "space") {
			args = slices.Insert(args, 2, "-unit=B")
		}
		if top := testkit.MustRun(t, "go", args...); !regexp.MustCompile(`(?m)^ *` + want).MatchString(top) {
			t.Errorf("%s: no %q in\n%s", index, want, top)
		}
	}

	kept := putFile(t, dir, "kept.txt", "kept")
	expectRun(t, 1, "is not an .htrace trace", "report", "testdata/questions.c", "-o", kept)
	expectRun(t, 1, "--pid 1 is not in the recording", "report", trace, "--pid", "1", "-o", kept)
	expectRun(t, 2, "would overwrite an input", "report", trace, "-o", trace)
	expectRun(t, 1, "given twice", "report", trace, trace)
	if info, err := os.Stat(trace); contentsOf(t, kept) != "kept" || err != nil || info.Size() < 1024 {
		t.Error("a failed report changed a file")
	}
}
