// Package testkit holds what the tests of several packages share: building the
// binary and small programs, running them, and finding optional inputs.
package testkit

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

// Root returns the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Shared returns a path under the folder of real inputs beside the checkout, and
// skips the test where that is absent.
func Shared(t testing.TB, path ...string) string {
	t.Helper()
	full := filepath.Join(append([]string{Root(), "..", "shared"}, path...)...)
	if _, err := os.Stat(full); err != nil {
		Skip(t, NoRealInputs, err)
	}
	return full
}

// OnVirtualDevice reports whether the tests run on the machine that scripts/device boots.
func OnVirtualDevice() bool { return os.Getenv("NATIVEHOOK_VIRTUAL_DEVICE") != "" }

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int // -1 when a signal ended it
}

// Command prepares a command that is killed when the test ends or after three minutes.
func Command(t testing.TB, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// Capture runs cmd to its end and collects its output.
func Capture(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run runs a command that may fail.
func Run(t testing.TB, name string, args ...string) Result {
	t.Helper()
	return Capture(t, Command(t, name, args...))
}

// MustRun runs a command that has to succeed, and returns its stdout.
func MustRun(t testing.TB, name string, args ...string) string {
	t.Helper()
	result := Run(t, name, args...)
	if result.Status != 0 {
		t.Fatalf("%s %q: exit status %d\n%s%s", name, args, result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}
