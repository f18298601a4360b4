package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// A Reason says why a test cannot run.
type Reason string

// The reasons to skip a test.
const (
	MissingTool  Reason = "a program is not installed"
	OldLibrary   Reason = "the C library is too old"
	NoRealInputs Reason = "the real inputs are not beside the checkout"
	OtherMachine Reason = "the test is for another machine"
	NoPrivilege  Reason = "this user, or this container, may not do that"
	OldKernel    Reason = "the kernel is too old"
	Slow         Reason = "the test is slow"
)

// allowedInCI lists the reasons that .ci/run cannot remove by installing something.
var allowedInCI = []Reason{NoRealInputs, OtherMachine, NoPrivilege, OldKernel, Slow}

// Skip is the only way to skip a test. Under CI it fails the test instead, unless the
// reason is on a short list, so that nothing goes untested in silence.
func Skip(t testing.TB, reason Reason, details ...any) {
	t.Helper()
	message := fmt.Sprintln(append([]any{reason + ":"}, details...)...)
	if os.Getenv("CI") != "" && !slices.Contains(allowedInCI, reason) {
		t.Fatal(message)
	}
	t.Skip(message) //nolint:forbidigo // this is the one place
}

// SkipIfShort leaves a test out of `go test -short`, which is for quick rounds and for
// the runs under the race detector and UBSan.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		Skip(t, Slow, "-short leaves it out")
	}
}

// Need skips the test unless every tool, a command or an absolute path, is installed.
func Need(t testing.TB, tools ...string) {
	t.Helper()
	for _, tool := range tools {
		_, err := exec.LookPath(tool)
		if filepath.IsAbs(tool) {
			_, err = os.Stat(tool)
		}
		if err != nil {
			Skip(t, MissingTool, tool)
		}
	}
}

// NeedRoot skips the test unless root runs it.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Skip(t, NoPrivilege, "it takes root")
	}
}
