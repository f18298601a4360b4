package e2e

import (
	"os"
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"
)

func TestALateMapDoesNotNameCodeThatWasReplaced(t *testing.T) {
	t.Parallel()
	r := newRecorder(t, nil, buildProgram(t, "latemap.c"))
	defer os.Remove(testkit.Capture(t, r.Cmd).Stdout)
	report := reportOn(t, r.trace)
	for callee, want := range map[string]string{"below_kept": "still_here", "below_replaced": "[unknown]+0x", "below_last": "last"} {
		if stacks := report.stacksThrough("malloc", callee); len(stacks) != 1 || !strings.HasPrefix(stacks[0].functions()[1], want) {
			t.Errorf("the stacks through %s are %+v, want its caller to be %s", callee, stacks, want)
		}
	}
}
