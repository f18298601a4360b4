package unwind

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"nativehook/elf"
	"nativehook/internal/testing/testkit"
)

// A build is one way to compile testdata/program.c and its library.
type build struct {
	arch         *Arch
	compiler     string
	flags        string
	libraryFlags string
}

var (
	emulators = map[*Arch][]string{
		ARM64: {"qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu"},
		ARM:   {"qemu-arm-static", "-L", "/usr/arm-linux-gnueabihf"},
	}
	plainBuild = build{AMD64, "gcc", "", ""}
)

func (b build) compile(t testing.TB) string {
	flags := strings.Fields("-O2 -Wall -Wextra -Werror -fno-stack-protector " + b.flags)
	library := testkit.Compile(t, b.compiler, "libtrail.so",
		slices.Concat(flags, strings.Fields(b.libraryFlags), []string{"-shared", "-fPIC", "-Wl,-soname,libtrail.so", "testdata/library.c"})...)
	return testkit.Compile(t, b.compiler, "program", append(flags, "testdata/program.c", library, "-pthread", "-Wl,-rpath,"+filepath.Dir(library))...)
}

// A stopped is the snapshot that the program took of itself, and its own record of its calls.
type stopped struct {
	arch     *Arch
	regs     []uint64
	stack    []byte
	mappings []Mapping
	trail    []call // innermost first
}

type call struct {
	function      string
	returnAddress uint64
}

func (b build) run(t testing.TB, program, mode string, env ...string) *stopped {
	argv := append(slices.Clone(emulators[b.arch]), program, mode)
	testkit.Need(t, argv[0])
	cmd := testkit.Command(t, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = t.TempDir(), env
	result := testkit.Capture(t, cmd)
	if result.Status != 0 {
		t.Fatalf("%s: %+v", cmd, result)
	}
	s := &stopped{arch: b.arch, stack: must(os.ReadFile(cmd.Dir + "/stack.bin"))}
	s.mappings = must(ParseMaps(must(os.ReadFile(cmd.Dir + "/maps"))))
	regs := must(os.ReadFile(cmd.Dir + "/regs"))
	for i := range b.arch.Registers {
		value, _ := word(regs, uint64(i*b.arch.WordSize), b.arch.WordSize)
		s.regs = append(s.regs, value)
	}
	for line := range strings.Lines(result.Stdout) {
		fields := strings.Fields(line)
		s.trail = slices.Insert(s.trail, 0, call{fields[0], must(strconv.ParseUint(fields[1], 0, 64))})
	}
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *stopped) space(t testing.TB) *Space {
	space := NewSpace(s.arch, func(m Mapping) *elf.File {
		file, _ := elf.Open(m.Path, m.Offset, elf.Options{})
		t.Cleanup(file.Close)
		return file
	})
	for _, m := range s.mappings {
		space.Map(m)
	}
	return space
}

func functionOf(space *Space, frame Frame) string {
	location, _ := space.Locate(frame.Site())
	if location.File == nil {
		return ""
	}
	symbol, _ := location.File.Symbol(location.Address)
	name, _, _ := strings.Cut(symbol.Name, ".") // with_floats.isra.0
	return name
}

// check compares a walk with the program's own record.
func (s *stopped) check(t *testing.T, space *Space) []Frame {
	t.Helper()
	frames, result := space.Unwind(s.regs, s.stack, Options{}, nil)
	var names []string
	for _, frame := range frames {
		names = append(names, functionOf(space, frame))
	}
	if result.End != Complete {
		t.Fatalf("the walk ended with %v after %q: %#x", result.End, names, pcsOf(frames))
	}
	i := 0
	for _, want := range s.trail {
		if frames[i].Signal {
			if i++; !frames[i].Exact {
				t.Errorf("the interrupted frame %d is not exact", i)
			}
		}
		if i+1 >= len(frames) || names[i] != want.function || frames[i+1].PC != space.Strip(want.returnAddress) {
			t.Fatalf("frame %d should be %s, returning to %#x; got %q: %#x", i, want.function, want.returnAddress, names, pcsOf(frames))
		}
		i++
	}
	return frames
}

// walkAsClient applies rules as Rule's comment tells an in-process walker to.
func (s *stopped) walkAsClient(space *Space) (pcs []uint64, last Rule) {
	start, size := s.regs[s.arch.SP], s.arch.WordSize
	bases := [3]uint64{start, s.regs[s.arch.fp[0]], s.regs[s.arch.fp[1]]}
	for pc := space.Strip(s.regs[s.arch.PC]); pc != 0; pc &= space.CodeMask() {
		pcs = append(pcs, pc)
		if last = space.Rule(pc); last.Kind != RuleStep {
			break
		}
		bases[0] = bases[last.Base] + uint64(last.CFAOffset)
		pc, _ = word(s.stack, bases[0]+uint64(last.RAOffset)-start, size)
		for i, offset := range last.FPOffset {
			if offset != 0 {
				bases[1+i], _ = word(s.stack, bases[0]+uint64(offset)-start, size)
			}
		}
	}
	return pcs, last
}
