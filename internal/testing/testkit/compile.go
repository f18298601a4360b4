package testkit

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
)

// A compilation is the output of one command, which every test of a package shares.
type compilation struct {
	sync.Mutex
	output []byte // nil until the command has succeeded
}

var compilations sync.Map // compilationKey → *compilation

// Compile returns the path of a compiler's output, which is called name. The file is the test's
// own to change, and is removed with it. The compiler runs once for the same arguments and inputs.
func Compile(t testing.TB, compiler, name string, args ...string) string {
	t.Helper()
	Need(t, compiler)
	path := filepath.Join(t.TempDir(), name)
	command := append([]string{"-o", path}, args...)
	if slices.Contains(args, "-gsplit-dwarf") { // the output names further files beside it
		MustRun(t, compiler, command...)
		return path
	}

	entry, _ := compilations.LoadOrStore(compilationKey(compiler, name, args), new(compilation))
	c := entry.(*compilation)
	c.Lock()
	defer c.Unlock()
	if c.output != nil {
		WriteProgram(t, path, c.output)
		return path
	}
	MustRun(t, compiler, command...)
	output, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	c.output = output
	return path
}

func compilationKey(compiler, name string, args []string) string {
	key := sha256.New()
	dir, _ := os.Getwd()
	fmt.Fprintf(key, "%q %q %q %q", dir, compiler, name, args)
	for _, arg := range args {
		input, _ := os.ReadFile(arg) // most arguments are no files
		key.Write(input)
	}
	return string(key.Sum(nil))
}

// WriteProgram writes a file that can be run at once.
func WriteProgram(t testing.TB, path string, contents []byte) {
	t.Helper()
	// A child that another test forks meanwhile would inherit the descriptor, and a file that is open for writing cannot be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path, contents, 0o755); err != nil {
		t.Fatal(err)
	}
}
