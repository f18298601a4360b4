package machinecode

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"nativehook/elf"
	"nativehook/internal/testing/testkit"
)

// eachBuild opens testdata/roles.c as each compiler builds it.
func eachBuild(t *testing.T, builds []string, test func(t *testing.T, file *elf.File)) {
	for _, build := range builds {
		t.Run(build, func(t *testing.T) {
			words := strings.Fields(build)
			file, err := elf.Open(testkit.Compile(t, words[0], "roles", append(words[1:], "-fno-builtin", "testdata/roles.c")...), 0, elf.Options{})
			if err != nil {
				t.Fatal(err)
			}
			defer file.Close()
			test(t, file)
		})
	}
}

var builds = []string{
	"x86_64-linux-gnu-gcc -O0", "x86_64-linux-gnu-gcc -O2 -fno-plt", "x86_64-linux-gnu-gcc -O2 -fcf-protection -Wl,-z,ibtplt", "clang -O2",
	"aarch64-linux-gnu-gcc -O0", "aarch64-linux-gnu-gcc -O2",
}

func TestRoles(t *testing.T) {
	eachBuild(t, builds, func(t *testing.T, file *elf.File) {
		testkit.Need(t, "llvm-objcopy")
		strippedPath := filepath.Join(t.TempDir(), "stripped")
		testkit.MustRun(t, "llvm-objcopy", "--strip-all", file.Name(), strippedPath)
		stripped, err := elf.Open(strippedPath, 0, elf.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer stripped.Close()
		judged := 0
		for symbol := range file.Symbols() {
			kind, _, _ := strings.Cut(symbol.Name, "_")
			want, isExample := map[string]Role{"wrapper": Wrapper, "fixed": FixedSize, "other": Unknown}[kind]
			if !isExample || strings.HasSuffix(symbol.Name, ".cold") {
				continue
			}
			judged++
			call := symbol.Address
			for !regexp.MustCompile(`alloc|memalign|wrapper`).MatchString(Callee(file, call+1)) && call < symbol.Address+symbol.Size {
				call++
			}
			if got, unnamed := RoleOf(file, call), RoleOf(stripped, call); got != want || unnamed != want {
				t.Errorf("%s has the role %d, and %d when it is stripped; want %d", symbol.Name, got, unnamed, want)
			}
		}
		if judged != 10 {
			t.Errorf("%d functions were found", judged)
		}
	})
}

func TestCallee(t *testing.T) {
	eachBuild(t, append(builds, "arm-linux-gnueabihf-gcc -O2", "arm-linux-gnueabihf-gcc -O2 -marm"), func(t *testing.T, file *elf.File) {
		for caller, want := range map[string]string{"other_aligns": "posix_memalign", "other_reads_into_it": "malloc read", "main": "wrapper_checked"} {
			symbol := file.Named(func(name []byte) bool { return string(name) == caller })[0]
			var callees []string
			for offset := uint64(1); offset <= symbol.Size; offset++ {
				name := Callee(file, symbol.Address&^1+offset)
				if name != "" && (callees == nil || callees[len(callees)-1] != name) {
					callees = append(callees, name)
				}
			}
			if got := strings.Join(callees, " "); got != want {
				t.Errorf("%s calls %q, want %q", caller, got, want)
			}
		}
	})
}

func FuzzFunctions(f *testing.F) {
	for _, compiler := range []string{"x86_64-linux-gnu-gcc", "aarch64-linux-gnu-gcc", "arm-linux-gnueabihf-gcc"} {
		image, err := os.ReadFile(testkit.Compile(f, compiler, "roles", "-O2", "testdata/roles.c"))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(image)
	}
	f.Fuzz(func(_ *testing.T, image []byte) {
		if file, err := elf.FromBytes("fuzzed", image); err == nil {
			for symbol := range file.Symbols() {
				RoleOf(file, symbol.Address)
				Callee(file, symbol.Address+symbol.Size/2)
			}
		}
	})
}
