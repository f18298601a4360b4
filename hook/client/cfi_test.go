package client_test

import (
	goelf "debug/elf"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nativehook/elf"
	"nativehook/internal/testing/testkit"
	"nativehook/unwind"
)

// A reader is src/cfi.c in a program of its own.
type reader struct {
	testkit.Machine
	program string
}

func newReader(t testing.TB, m testkit.Machine) reader {
	return reader{m, testkit.Compile(t, m.Triple+"-gcc", "rules", "-O2", "-static", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error",
		"-Wall", "-Wextra", "-Werror", "-Wno-unused-function", "-Wno-unused-variable", "testdata/rules.c")}
}

// unwindData is a file's .eh_frame_hdr and .eh_frame, and the code that they describe.
type unwindData struct {
	elf.Span
	header uint64
	code   elf.Span
}

func open(t testing.TB, path string) (*elf.File, unwindData) {
	file, err := elf.Open(path, 0, elf.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(file.Close)
	header, frames := file.Segment(goelf.PT_GNU_EH_FRAME), file.Section(".eh_frame")
	start, end := min(header.Address, frames.Address), max(header.Address+uint64(len(header.Bytes)), frames.Address+uint64(len(frames.Bytes)))
	return file, unwindData{elf.Span{Address: start, Bytes: file.From(start)[:end-start]}, header.Address, file.Section(".text")}
}

func (r reader) rules(t testing.TB, data unwindData, stride int) map[uint64]unwind.Rule {
	args := []string{filepath.Join(t.TempDir(), "tables")}
	if err := os.WriteFile(args[0], data.Bytes, 0o600); err != nil {
		t.Fatal(err)
	}
	args = append(args, strings.Fields(fmt.Sprintln(data.Address, data.header, data.code.Address, data.code.Address+uint64(len(data.code.Bytes)), stride))...)
	result := testkit.Capture(t, r.Command(t, r.program, args...))
	if result.Status != 0 {
		t.Fatalf("the reader ended with status %d: %s", result.Status, result.Stderr)
	}
	rules := map[uint64]unwind.Rule{}
	for line := range strings.Lines(result.Stdout) {
		var pc uint64
		var rule unwind.Rule
		if _, err := fmt.Sscan(line, &pc, &rule.Base, &rule.CFAOffset, &rule.RAOffset, &rule.FPOffset[0]); err != nil {
			t.Fatal(err)
		}
		rules[pc] = rule
	}
	return rules
}

// expectDaemonsRules checks that the client has the daemon's rule or none, and seldom none.
func (r reader) expectDaemonsRules(t *testing.T, arch *unwind.Arch, path string, stride int) {
	file, data := open(t, path)
	const bias = 0x10000000
	address, offset := file.Code()
	space := unwind.NewSpace(arch, func(unwind.Mapping) *elf.File { return file })
	space.Map(unwind.Mapping{Start: bias + address, End: 2 * bias, Offset: offset, Path: path, Executable: true})
	rules, steps := r.rules(t, data, stride), 0
	for pc := data.code.Address; pc < data.code.Address+uint64(len(data.code.Bytes)); pc += uint64(stride) {
		want := space.Rule(bias + pc)
		if got, found := rules[pc]; found && (got != want || space.IsExact(bias+pc)) {
			t.Fatalf("%s at %#x: the client has %+v, and the daemon %+v", path, pc, got, want)
		} else if want.Kind == unwind.RuleStep {
			steps++
		}
	}
	if steps < 100 || len(rules) < steps*3/4 {
		t.Errorf("%s: the client has %d of the daemon's %d rules", path, len(rules), steps)
	}
}

func TestRulesEqualTheDaemons(t *testing.T) {
	for m, arch := range map[testkit.Machine]*unwind.Arch{testkit.AMD64: unwind.AMD64, testkit.ARM64: unwind.ARM64} {
		t.Run(m.Arch, func(t *testing.T) {
			r := newReader(t, m)
			for _, library := range []string{"libc.so.6", "libstdc++.so.6"} {
				path := strings.TrimSpace(testkit.MustRun(t, m.Triple+"-gcc", "-print-file-name="+library))
				testkit.Need(t, path)
				r.expectDaemonsRules(t, arch, path, map[testkit.Machine]int{testkit.AMD64: 7, testkit.ARM64: 12}[m])
			}
			flags := []string{"-O2", "-pthread", "-fno-omit-frame-pointer", filepath.Join(testkit.Root(), "internal/testing/e2e/testdata/programs/counting.c")}
			if m == testkit.ARM64 {
				r.expectDaemonsRules(t, arch, testkit.Compile(t, m.Triple+"-gcc", "signed", append(flags, "-mbranch-protection=standard")...), 4)
			} else {
				testkit.Need(t, "ld.lld")
				r.expectDaemonsRules(t, arch, testkit.Compile(t, "clang", "by_clang", append(flags, "-fuse-ld=lld")...), 1)
			}
		})
	}
}

// FuzzUnwindData needs the reader to come through any tables, without a bad read or an overflow.
func FuzzUnwindData(f *testing.F) {
	r := newReader(f, testkit.AMD64)
	_, whole := open(f, testkit.Compile(f, "cc", "small", "-O2", "testdata/rules.c"))
	if len(r.rules(f, whole, 3)) == 0 {
		f.Fatal("the undamaged tables give no rule")
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		damaged := slices.Clone(whole.Bytes)
		for range 1 + random.IntN(8) {
			damaged[random.IntN(len(damaged))] = []byte{0, 0x7f, 0x80, 0xff, byte(random.Uint32())}[random.IntN(5)]
		}
		f.Add(damaged[:min(len(damaged), random.IntN(3*len(damaged)))])
	}
	f.Fuzz(func(t *testing.T, damaged []byte) {
		data := whole
		data.Bytes = damaged
		for pc, rule := range r.rules(t, data, 3) {
			if rule.Base > 1 || rule.CFAOffset < 0 || rule.RAOffset == 0 {
				t.Fatalf("%#x has the rule %+v, which no walk can follow", pc, rule)
			}
		}
	})
}
