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
