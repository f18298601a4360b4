package elf

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"
)

// Functions of very different sizes, some inside others and some after a gap, so that
// ranges are crowded, empty and spanned.
func TestEveryAddressOfAnUnevenLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var source strings.Builder
	var owners []string // of each byte
	fill := func(owner string, size int) {
		size *= 2 // an odd address would be taken for Thumb
		fmt.Fprintf(&source, ".skip %d\n", size)
		owners = append(owners, slices.Repeat([]string{owner}, size)...)
	}
	count := 0
	var define func(nested bool)
	define = func(nested bool) {
		name := fmt.Sprint("f", count)
		count++
		fmt.Fprintf(&source, ".globl %s\n.type %[1]s, %%function\n%[1]s:\n", name)
		fill(name, 1+random.IntN(12))
		if !nested && random.IntN(100) == 0 {
			for range random.IntN(40) {
				define(true)
			}
			fill(name, 1+random.IntN(8000))
		}
		fmt.Fprintf(&source, ".size %s, . - %[1]s\n", name)
	}
	for range 1500 {
		if define(false); random.IntN(200) == 0 {
			fill("", 1+random.IntN(5000))
		}
	}
	path := filepath.Join(t.TempDir(), "uneven.s")
	if err := os.WriteFile(path, []byte(source.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	library := testkit.Compile(t, "cc", "uneven.so", "-shared", "-nostdlib", path)
	file, want := open(t, library, Options{}), functions(t, library)
	for _, offset := range random.Perm(len(owners)) {
		if got, _ := file.Symbol(want["f0"].Address + uint64(offset)); got != want[owners[offset]] {
			t.Fatalf("byte %d is in %+v, want %+v", offset, got, want[owners[offset]])
		}
	}
	listed := slices.Collect(file.Symbols())
	for i, symbol := range listed {
		if symbol != want[fmt.Sprint("f", i)] {
			t.Fatalf("function %d is listed as %+v", i, symbol)
		}
	}
	if len(listed) != count {
		t.Errorf("%d of %d functions are listed", len(listed), count)
	}
	for _, address := range []uint64{0, 1<<64 - 1} {
		if got, ok := file.Symbol(address); ok {
			t.Errorf("%#x is in %+v", address, got)
		}
	}
}
