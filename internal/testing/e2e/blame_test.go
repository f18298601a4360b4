package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"
)

func TestAComparisonBlamesTheLineThatChanged(t *testing.T) {
	t.Parallel()
	record := func(edit string) (trace, program string) {
		program = putFile(t, t.TempDir(), "edited", contentsOf(t, testkit.Compile(t, "gcc", "edited", "-g", "-O1", "-fno-builtin", "-DEDIT="+edit, "testdata/names/edited.c")))
		if err := os.Chmod(program, 0o700); err != nil {
			t.Fatal(err)
		}
		return recordQuestions(t, "--", program), program
	}
	base, oldProgram := record("0")
	edits := map[string]string{}
	for edit, want := range map[string]string{
		"1": `\+488.3 KiB, .*\n +load  edited.c:21 .*\n.* // grown\n +via grab\n`,
		"2": `\+6.8 KiB, .*\n +load  edited.c:23 .*\n.* // added\n`,
		"3": `-976.6 KiB, .*\n +load  \(edited\)\n +via grab\n`,
	} {
		trace, _ := record(edit)
		edits[trace] = want
	}
	for _, state := range []string{"with the old binary", "without it"} {
		for trace, want := range edits {
			text := testkit.MustRun(t, testkit.Binary(t), "report", trace, "--base", base, "--by", "leaked")
			if !regexp.MustCompile(`  1\. `+want).MatchString(text) || strings.Contains(text, "  2. ") {
				t.Errorf("%s: want only %s in\n%s", state, want, text)
			}
		}
		_ = os.Remove(oldProgram)
	}
	expectRun(t, 0, "no source lines for edited: the file that ran is not here", "report", base)
}

func TestInlinedLambdasAreTwoFunctions(t *testing.T) {
	t.Parallel()
	source := putFile(t, t.TempDir(), "lambdas.cc", `#include <cstdlib>
void *volatile last;
template <class F> __attribute__((noinline)) void twice(F f) { f(); f(); }
void images() { twice([] { last = malloc(1000); }); }
void sounds() { twice([] { last = malloc(70); }); }
int main() { images(); sounds(); }
`)
	groups := ask(t, recordQuestions(t, "--", testkit.Compile(t, "g++", "lambdas", "-g", "-O2", source)), "--group", "function", "--focus", "lambda").Groups
	if len(groups) != 2 || !strings.HasPrefix(groups[0].Name, "images::") || groups[0].Leaked != 2000 || groups[1].Leaked != 140 {
		t.Errorf("got %+v", groups)
	}
}

func TestLostBlocksAreChargedToTheDroppedOne(t *testing.T) {
	t.Parallel()
	r := newRecorder(t, []string{"--leak-check"}, buildProgram(t, "document.c", "-g"))
	if said := testkit.Capture(t, r.Cmd).Stderr; !strings.HasSuffix(said, "leak check: 9.9 KiB lost in 21 blocks\n") {
		t.Errorf("record says\n%s", said)
	}
	want := `  1\. 9.9 KiB \(100.0%\), 1 block dropped \(80 B\), holding 9.8 KiB\n +open_document .*(?s:.*)` +
		`holds 9.8 KiB in 10 blocks from add_text .*\n +holds 80 B in 10 blocks from add_page .*\n(\n|$)`
	for _, command := range [][]string{{"report"}, {"report", "--by", "lost"}, {"check", "--max-lost", "0"}} {
		text := testkit.Run(t, testkit.Binary(t), append(command, r.trace)...).Stdout
		if !regexp.MustCompile(want).MatchString(text) {
			t.Errorf("%v gives\n%s", command, text)
		}
	}
	expectRun(t, 1, "10,000 bytes", "check", r.trace, "--max-lost", "0", "--focus", "add_text")
	dir := t.TempDir()
	expectRun(t, 0, "suppressed 10160 leaked bytes", "check", r.trace, "--max-lost", "0", "--suppressions", putFile(t, dir, "root.supp", "leak:open_document"))
	expectRun(t, 1, "(80 bytes) is over", "check", r.trace, "--max-lost", "0", "--suppressions", putFile(t, dir, "page.supp", "leak:^add_page"))
}
