package e2e

import (
	"encoding/json"
	"encoding/xml"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"nativehook/internal/formats/trace"
	"nativehook/internal/profile"
	"nativehook/internal/testing/testkit"
)

func TestTreesAreJudgedByWhatTheyHeldAtOneTime(t *testing.T) {
	t.Parallel()
	program := testkit.Compile(t, "cc", "holders", "-O2", "testdata/names/holders.c")
	together, apart := recordQuestions(t, "--", program, "3", "together"), recordQuestions(t, "--", program, "3", "apart")
	for path, want := range map[string]uint64{together: 12 << 20, apart: 4 << 20} {
		if got := reportOn(t, path).Totals.PeakBytes; got != want {
			t.Errorf("the peak is %d, want %d", got, want)
		}
	}
	expectRun(t, 0, "holders (4 processes)", "report", together, "--group", "process")
	expectRun(t, 0, "ok", "check", apart, "--max-peak", "5M")
	expectRun(t, 1, "hold", "check", together, "--max-peak", "5M")
	expectRun(t, 0, "(4,194,304 bytes) is within", "check", together, "--max-peak", "5M", "--per-process")
	expectRun(t, 1, "matches no heap stack", "check", together, "--max-peak", "5M", "--focus", "holt")
	expectRun(t, 1, "is not in the recording", "check", together, "--max-peak", "5M", "--pid", "1")

	verdictAs := func(format string) []byte {
		return []byte(testkit.Run(t, testkit.Binary(t), "check", together, "--max-leaked", "1M", "--per-process", "--format", format).Stdout)
	}
	var verdict struct {
		Passed  bool
		Budgets []struct{ Bytes int64 }
	}
	if err := json.Unmarshal(verdictAs("json"), &verdict); err != nil || verdict.Passed || len(verdict.Budgets) != 4 || verdict.Budgets[0].Bytes != 4<<20 {
		t.Errorf("the JSON verdict is %+v, %v", verdict, err)
	}
	junit := verdictAs("junit")
	if err := xml.Unmarshal(junit, new(struct{})); err != nil || strings.Count(string(junit), "<failure") != 3 {
		t.Errorf("%v in\n%s", err, junit)
	}
}

func TestAFlippedBitNeverChangesTotalsInSilence(t *testing.T) {
	t.Parallel()
	program := testkit.Compile(t, "cc", "holders", "-O2", "testdata/names/holders.c")
	random, damaged := rand.New(rand.NewPCG(1, 2)), filepath.Join(t.TempDir(), "damaged.htrace")
	for _, options := range [][]string{nil, {"--format", "htrace-zlib"}} {
		path := recordQuestions(t, append(options, "--", program, "2", "together")...)
		whole, err := trace.Read([]string{path}, trace.Options{})
		if err != nil {
			t.Fatal(err)
		}
		for range 500 {
			content := []byte(contentsOf(t, path))
			at := random.IntN(len(content))
			content[at] ^= 1 << random.IntN(8)
			if err := os.WriteFile(damaged, content, 0o600); err != nil {
				t.Fatal(err)
			}
			p, err := trace.Read([]string{damaged}, trace.Options{})
			if err == nil && !p.Incomplete && p.Totals(profile.Heap) != whole.Totals(profile.Heap) {
				t.Fatalf("%v: a bit of byte %d changed the totals to %+v", options, at, p.Totals(profile.Heap))
			}
		}
	}
}

func TestAFailedWriteKeepsTheOlderReport(t *testing.T) {
	t.Parallel()
	path := recordQuestions(t, "--", "sort", "/etc/passwd")
	page := putFile(t, t.TempDir(), "page.html", "older")
	result := testkit.Run(t, "sh", "-c", `ulimit -f 1; exec "$@"`, "sh", testkit.Binary(t), "report", path, "-o", page)
	left, _ := os.ReadDir(filepath.Dir(page))
	if result.Status != 1 || contentsOf(t, page) != "older" || len(left) != 1 {
		t.Errorf("got %+v, and the files %v", result, left)
	}
}

func TestDoctorForeseesWhatCannotBeRecorded(t *testing.T) {
	t.Parallel()
	const source = "testdata/names/holders.c"
	foreign := testkit.ARM64
	if strings.HasPrefix(runtime.GOARCH, "arm") {
		foreign = testkit.AMD64
	}
	expectRun(t, 1, "is built for "+foreign.Arch, "doctor", "--", testkit.Compile(t, foreign.Triple+"-gcc", "foreign", source))
	expectRun(t, 1, "statically linked", "doctor", "--", testkit.Compile(t, "cc", "static", "-static", source))
	program := testkit.Compile(t, "cc", "plain", source)
	expectRun(t, 0, "can be recorded", "doctor", "--", program)
	if os.Chown(program, 65534, 65534) == nil && os.Chmod(program, 0o755|os.ModeSetuid) == nil {
		expectRun(t, 1, "is setuid", "doctor", "--", program)
	}
}
