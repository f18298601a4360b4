package e2e

import (
	"encoding/json"
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"
)

func TestSuppressionsMeanWhatTheyDoToLeakSanitizer(t *testing.T) {
	t.Parallel()
	testkit.SkipIfShort(t)
	const source = "testdata/suppressed.cc"
	codec := testkit.Compile(t, "g++", "libcodec-2.7.so", "-g", "-DCODEC", "-shared", "-fPIC", "-Wl,-soname,libcodec.so.2", source)
	dir := t.TempDir()
	if err := os.Symlink(codec, filepath.Join(dir, "libcodec.so.2")); err != nil {
		t.Fatal(err)
	}
	flags := []string{"-g", source, codec, "-Wl,-rpath," + dir}
	trace := recordQuestions(t, "--leak-check", "--", testkit.Compile(t, "g++", "plain", flags...))
	sanitized := testkit.Compile(t, "g++", "sanitized", append(flags, "-fsanitize=leak")...)

	const all = 1<<14 - 1<<10
	summary := regexp.MustCompile(`SUMMARY: LeakSanitizer: (\d+) byte`)
	for pattern, covered := range map[string]int64{
		"libcodec.so": 1 << 10, "posix_memalign": 1 << 11, "calloc": 1 << 12, "operator new": 1 << 13,
		"malloc": 1 << 10, "libstdc++": 0, "^make_a*d": 1 << 11, "nothing": 0,
	} {
		file := putFile(t, dir, "known.supp", "leak:"+pattern+"\n")
		cmd := exec.Command(sanitized)
		cmd.Env = append(os.Environ(), "LSAN_OPTIONS=suppressions="+file)
		said := testkit.Capture(t, cmd).Stderr
		if theirs := summary.FindStringSubmatch(said); theirs == nil || theirs[1] != strconv.FormatInt(all-covered, 10) {
			t.Errorf("%s: LeakSanitizer leaves other than %d bytes:\n%s", pattern, all-covered, said)
		}
		var verdict struct{ Budgets []struct{ Bytes int64 } }
		ours := testkit.Run(t, testkit.Binary(t), "check", trace, "--max-lost", "0", "--suppressions", file, "--format", "json").Stdout
		if err := json.Unmarshal([]byte(ours), &verdict); err != nil || len(verdict.Budgets) != 1 || verdict.Budgets[0].Bytes != all-covered {
			t.Errorf("%s: want %d bytes left; got %v in %s", pattern, all-covered, err, ours)
		}
	}
	file := putFile(t, dir, "known.supp", "leak:main\nleak:mended_long_ago\nleak:calloc\n")
	expectRun(t, 0, "matched nothing:\n  leak:mended_long_ago\n\n", "check", trace, "--max-lost", "0", "--suppressions", file)
}

func TestArgumentsAreShownOnlyOnRequest(t *testing.T) {
	t.Parallel()
	trace := recordQuestions(t, "--", "sh", "-c", "sort /dev/null --random-source=/dev/zero; env -i /bin/true secret; true")
	for _, command := range [][]string{
		{"report"}, {"report", "--format", "json"}, {"report", "--format", "html"},
		{"check", "--max-leaked", "0", "--per-process"}, {"check", "--max-leaked", "0", "--format", "json"}, {"check", "--max-leaked", "0", "--format", "junit"},
	} {
		plain := testkit.Run(t, testkit.Binary(t), append(command, trace)...)
		if said := plain.Stdout + plain.Stderr; strings.Contains(said, "secret") || strings.Contains(said, "random-source") || !strings.Contains(said, "true") {
			t.Errorf("%v: %.2000s", command, said)
		}
		if asked := testkit.Run(t, testkit.Binary(t), append(command, trace, "--arguments")...); !strings.Contains(asked.Stdout, "true secret") {
			t.Errorf("%v --arguments: %.2000s", command, asked.Stdout)
		}
	}
	expectRun(t, 0, "(allowed)", "check", trace, "--max-leaked", "1G", "--allow-unrecorded", "true secret")
}

func TestJUnitIsValidAndItsNamesAreStable(t *testing.T) {
	t.Parallel()
	trace := recordQuestions(t, "--", "sh", "-c", "sort /dev/null; sort /dev/null; env -i /bin/true; true")
	type suite struct {
		Errors int `xml:"errors,attr"`
		Cases  []struct {
			Name string `xml:"name,attr"`
		} `xml:"testcase"`
	}
	suiteOf := func(args ...string) suite {
		var document struct {
			Suite suite `xml:"testsuite"`
		}
		result := testkit.Run(t, testkit.Binary(t), append([]string{"check", "--format", "junit"}, args...)...)
		if err := xml.Unmarshal([]byte(result.Stdout), &document); err != nil || result.Status == 0 {
			t.Fatalf("%v: %v in %+v", args, err, result)
		}
		return document.Suite
	}
	names := map[string]bool{}
	for _, test := range suiteOf(trace, "--max-peak", "1G", "--per-process").Cases {
		if names[test.Name] || regexp.MustCompile(`pid|[^#]\d`).MatchString(test.Name) {
			t.Errorf("%q is not unique, or not the same in each run", test.Name)
		}
		names[test.Name] = true
	}
	if !names["heap peak in sort #2"] || !names["recorded /bin/true"] {
		t.Errorf("got %v", names)
	}
	for _, args := range [][]string{{"missing.htrace", "--max-peak", "0"}, {trace, "--max-lost", "0"}, {trace}} {
		if got := suiteOf(args...); got.Errors != 1 {
			t.Errorf("%v: got %+v", args, got)
		}
	}
}
