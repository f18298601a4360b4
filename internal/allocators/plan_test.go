package allocators

import (
	"strings"
	"testing"

	"nativehook/elf"
	"nativehook/internal/frames"
	"nativehook/internal/testing/testkit"
	"nativehook/unwind"
)

func spaceOfFiles(t *testing.T) *unwind.Space {
	return unwind.NewSpace(unwind.AMD64, func(m unwind.Mapping) *elf.File {
		file, err := elf.Open(m.Path, m.Offset, elf.Options{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(file.Close)
		return file
	})
}

func TestASecondCLibraryIsNotToldByItsInodeAlone(t *testing.T) {
	program := testkit.Compile(t, "x86_64-linux-gnu-gcc", "pool", "-O0", "testdata/pool.c")
	libc := strings.TrimSpace(testkit.MustRun(t, "x86_64-linux-gnu-gcc", "-print-file-name=libc.so.6"))
	for first, wantFailures := range map[string]int{program: 0, libc: 1} {
		space := spaceOfFiles(t)
		for i, path := range []string{first, libc} {
			start := uint64(i+1) << 32
			space.Map(unwind.Mapping{Start: start, End: start + 4<<20, Inode: 7, Path: path, Executable: true})
		}
		_, failures := NewFinder(nil, false).NewPlanner().Plan(space, frames.MapsChange{Added: space.Mappings()}, space.Mappings)
		if len(failures) != wantFailures {
			t.Errorf("after %s, the failures are %v", first, failures)
		}
	}
}

// A forked child has its parent's code in pieces, since patching has changed the protection of some pages.
func TestCodeInSeveralMappingsIsPlannedOnce(t *testing.T) {
	program := testkit.Compile(t, "x86_64-linux-gnu-gcc", "pool", "-O0", "testdata/pool.c")
	space := spaceOfFiles(t)
	const loaded, page = 0x555500000000, 0x1000
	for offset := uint64(page); offset < 3*page; offset += page {
		space.Map(unwind.Mapping{Start: loaded + offset, End: loaded + offset + page, Offset: offset, Inode: 7, Path: program, Executable: true})
	}
	planner := NewFinder([]string{"take:drop"}, false).NewPlanner()
	for _, want := range []int{2, 0} {
		detours, failures := planner.Plan(space, frames.MapsChange{Added: space.Mappings()}, space.Mappings)
		if len(detours) != want || len(failures) != 0 {
			t.Errorf("%d detours, want %d; failures: %v", len(detours), want, failures)
		}
	}
}
