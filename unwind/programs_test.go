package unwind

import (
	"os"
	"slices"
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"

	"pgregory.net/rapid"
)

const (
	clangARM64 = "--target=aarch64-linux-gnu -fuse-ld=lld "
	clangARM   = "--target=arm-linux-gnueabihf -fuse-ld=lld -funwind-tables "
	noTables   = "-fno-asynchronous-unwind-tables -fno-unwind-tables "
)

var builds = map[string]build{
	"amd64 ld":             plainBuild,
	"amd64 fixed address":  {AMD64, "gcc", "-no-pie -fno-omit-frame-pointer", ""},
	"amd64 lld":            {AMD64, "clang", "-fuse-ld=lld", ""},
	"amd64 no header":      {AMD64, "gcc", "-Wl,--no-eh-frame-hdr", ""},
	"amd64 debug_frame":    {AMD64, "gcc", noTables + "-g -gz", ""},
	"amd64 musl":           {AMD64, "musl-gcc", "", ""},
	"arm64 ld":             {ARM64, "aarch64-linux-gnu-gcc", "-fomit-frame-pointer", ""},
	"arm64 signed":         {ARM64, "aarch64-linux-gnu-gcc", "-mbranch-protection=pac-ret", ""},
	"arm64 lld b-key":      {ARM64, "clang", clangARM64 + "-mbranch-protection=pac-ret+b-key", ""},
	"arm64 frame pointers": {ARM64, "aarch64-linux-gnu-gcc", "-fno-omit-frame-pointer", noTables},
	"arm ld thumb":         {ARM, "arm-linux-gnueabihf-gcc", "-funwind-tables -mthumb", ""},
	"arm ld mixed":         {ARM, "arm-linux-gnueabihf-gcc", "-funwind-tables -marm -fno-omit-frame-pointer", "-mthumb"},
	"arm lld":              {ARM, "clang", clangARM + "-mthumb", "-marm"},
	"arm debug_frame":      {ARM, "arm-linux-gnueabihf-gcc", "-g", ""},
}

func TestRealProgramsMatchTheirOwnRecord(t *testing.T) {
	for name, b := range builds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := b.compile(t)
			for _, mode := range []string{"main", "thread", "signal", "coroutine"} {
				if mode == "coroutine" && b.compiler == "musl-gcc" {
					continue
				}
				t.Run(mode, func(t *testing.T) {
					s := b.run(t, program, mode)
					space := s.space(t)
					frames := s.check(t, space)
					if slices.ContainsFunc(frames, func(f Frame) bool { return f.Signal }) != (mode == "signal") {
						t.Errorf("signal frames are wrong: %+v", frames)
					}
					s.checkTrail(t, space, Options{}, false)
					if pcs, _ := s.walkAsClient(space); len(pcs) > len(frames) || !slices.Equal(pcs, pcsOf(frames[:len(pcs)])) {
						t.Errorf("rules give %#x, Unwind %#x", pcs, pcsOf(frames))
					}
				})
			}
			t.Run("rules suffice", func(t *testing.T) {
				s := b.run(t, program, "thread", "PLAIN=1")
				space := s.space(t)
				frames := s.check(t, space)
				pcs, last := s.walkAsClient(space)
				if b.libraryFlags != noTables && (!slices.Equal(pcs, pcsOf(frames)) || last != Rule{Kind: RuleStop, End: Complete}) {
					t.Errorf("rules give %#x and end in %+v; Unwind gives %#x", pcs, last, pcsOf(frames))
				}
				s.checkWalksAgree(t, space)
				s.checkTrail(t, space, Options{}, b.libraryFlags != noTables)
				s.checkTrail(t, space, Options{MaxFrames: 3, FromCall: true}, false)
			})
		})
	}
}

func pcsOf(frames []Frame) (pcs []uint64) {
	for _, frame := range frames {
		pcs = append(pcs, frame.PC)
	}
	return pcs
}

// checkWalksAgree damages and cuts the stack, and holds the fast walk to the full one.
func (s *stopped) checkWalksAgree(t *testing.T, space *Space) {
	whole, _ := space.Unwind(s.regs, s.stack, Options{}, nil)
	size := s.arch.WordSize
	rapid.Check(t, func(t *rapid.T) {
		stack := slices.Clone(s.stack)
		for range rapid.IntRange(0, 3).Draw(t, "changes") {
			at := int(rapid.SampledFrom(whole[1:]).Draw(t, "frame").SP-whole[0].SP) - size*rapid.IntRange(1, 2).Draw(t, "slot")
			other := rapid.SampledFrom(whole).Draw(t, "other")
			value := rapid.SampledFrom([]uint64{0, other.PC, other.SP, other.PC + 4, ^other.PC}).Draw(t, "value")
			copy(stack[max(at, 0):], le.AppendUint64(nil, value)[:size])
		}
		stack = stack[:len(stack)-rapid.IntRange(0, len(stack)).Draw(t, "cut")]
		opts := Options{MaxFrames: rapid.IntRange(1, 40).Draw(t, "limit"), FromCall: rapid.Bool().Draw(t, "from call")}
		got, result := space.Unwind(s.regs, stack, opts, nil)
		full := Result{StackStart: result.StackStart}
		want := space.walkByRows(s.regs, stack, opts, nil, &full)
		if !slices.Equal(got, want) || result.End != full.End || result.Address != full.Address {
			t.Fatalf("fast: %v %+v\nfull: %v %+v", got, result, want, full)
		}
	})
}

func TestLibraryInsideArchive(t *testing.T) {
	for _, name := range []string{"amd64 lld", "arm64 ld", "arm lld"} {
		b := builds[name]
		s := b.run(t, b.compile(t), "main")
		for i, m := range s.mappings {
			if strings.HasSuffix(m.Path, "libtrail.so") {
				archive, start := testkit.Archive(t, "libs/renamed.so", must(os.ReadFile(m.Path)))
				s.mappings[i].Path, s.mappings[i].Offset = archive, m.Offset+start
			}
		}
		space := s.space(t)
		if location, _ := space.Locate(s.check(t, space)[2].PC); !strings.HasSuffix(location.File.Name(), ".hap!libtrail.so") {
			t.Errorf("%s: the module is called %s", name, location.File.Name())
		}
	}
}

func TestEnds(t *testing.T) {
	s := plainBuild.run(t, plainBuild.compile(t), "main", "PLAIN=1")
	space := s.space(t)
	whole := s.check(t, space)
	expect := func(name string, stack []byte, opts Options, count int, end End, address uint64) {
		t.Helper()
		frames, result := space.Unwind(s.regs, stack, opts, nil)
		if !slices.Equal(frames, whole[:count]) || result.End != end || result.Address != address {
			t.Errorf("%s: got %d frames and %+v, want %d, %v at %#x", name, len(frames), result, count, end, address)
		}
	}
	used := whole[4].SP - whole[0].SP
	expect("the last word of the copy is read", s.stack[:used], Options{}, 5, MemoryInvalid, whole[5].SP-8)
	expect("one byte less", s.stack[:used-1], Options{}, 4, MemoryInvalid, whole[4].SP-8)
	expect("exactly the limit", s.stack, Options{MaxFrames: len(whole)}, len(whole), Complete, 0)
	expect("past the limit", s.stack, Options{MaxFrames: 3}, 3, MaxFramesExceeded, 0)

	library, _ := space.Locate(whole[2].PC)
	space.Unmap(library.Start, library.End)
	expect("an unloaded library", s.stack, Options{}, 2, InvalidMap, whole[2].PC)
	space.Map(Mapping{Start: library.Start, End: library.End})
	expect("generated code in its place", s.stack, Options{}, 3, UnwindInfo, 0)
	if _, result := space.Unwind(s.regs, s.stack, Options{}, nil); !result.MissingJITInfo {
		t.Error("generated code is not flagged")
	}
	space.Map(Mapping{Start: library.Start, End: library.End, Path: "/nonexistent.so"})
	expect("a missing file in its place", s.stack, Options{}, 3, InvalidELF, 0)
	space.Map(library.Mapping)
	expect("the library again", s.stack, Options{}, len(whole), Complete, 0)

	space = s.space(t)
	space.Locate(whole[2].PC)
	if err := os.Truncate(library.Path, 0); err != nil {
		t.Fatal(err)
	}
	expect("a file truncated while mapped", s.stack, Options{}, 3, InvalidELF, 0)
}

func TestCodeWithoutTablesIsNoEntry(t *testing.T) {
	for _, b := range []build{{AMD64, "gcc", "", noTables}, {ARM, "arm-linux-gnueabihf-gcc", "-funwind-tables", noTables}} {
		s := b.run(t, b.compile(t), "main")
		space := s.space(t)
		frames, result := space.Unwind(s.regs, s.stack, Options{}, nil)
		if len(frames) != 3 || result.End != UnwindInfo || space.Rule(frames[2].PC) != (Rule{Kind: RuleStop, End: UnwindInfo}) {
			t.Errorf("%s: got %d frames and %v, want 3 and unwind_info", b.arch.Name, len(frames), result.End)
		}
	}
}

func TestWarmWalksDoNotAllocate(t *testing.T) {
	program := plainBuild.compile(t)
	for _, mode := range []string{"main", "signal"} {
		s := plainBuild.run(t, program, mode, "PLAIN="+mode)
		space := s.space(t)
		frames := s.check(t, space)
		if count := testing.AllocsPerRun(10, func() { space.Unwind(s.regs, s.stack, Options{}, frames) }); count != 0 {
			t.Errorf("%s: %v allocations", mode, count)
		}
	}
}

func BenchmarkUnwind(b *testing.B) {
	for _, name := range []string{"amd64 ld", "arm64 ld", "arm ld thumb"} {
		program := builds[name].compile(b)
		for _, mode := range []string{"main", "signal"} {
			s := builds[name].run(b, program, mode, "PLAIN=1")
			space := s.space(b)
			b.Run(name+" "+mode, func(b *testing.B) {
				var frames []Frame
				for b.Loop() {
					frames, _ = space.Unwind(s.regs, s.stack, Options{}, frames)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(frames)), "ns/frame")
			})
		}
	}
}
