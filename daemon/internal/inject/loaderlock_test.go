package inject

import (
	goelf "debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"nativehook/internal/testing/testkit"
)

// It needs no ptrace, so it also runs under qemu-user: see TestAttachPartsOnARM64.
func TestLoaderLockIsFoundInGlibc(t *testing.T) {
	m := testkit.AMD64
	if runtime.GOARCH == "arm64" {
		m = testkit.ARM64
	}
	program := testkit.Compile(t, m.Triple+"-gcc", "loader", "testdata/loader.c")
	for _, args := range [][]string{nil, {"holding"}} {
		cmd := m.Command(t, program, args...)
		cmd.Env = []string{"QEMU_LD_PREFIX=/usr/" + m.Triple}
		globals := testkit.Capture(t, cmd).Stdout
		memory, err := os.Create(filepath.Join(t.TempDir(), "memory"))
		if err != nil {
			t.Fatal(err)
		}
		defer memory.Close()
		_, _ = memory.WriteString(globals) // a short write fails the search

		symbol := goelf.Symbol{Name: "_rtld_global", Section: 1, Size: uint64(len(globals))}
		in := &injection{memory: memory, loader: &exports{symbols: []goelf.Symbol{symbol}}}
		in.loaderLock, err = in.findLoaderLock()
		if err != nil || in.loaderIsBusy() != (args != nil) {
			t.Errorf("with %q, the lock is at %#x and busy is %v: %v", args, in.loaderLock, in.loaderIsBusy(), err)
		}
	}
}
