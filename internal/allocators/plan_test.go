package allocators

import (
	"testing"

	"nativehook/elf"
	"nativehook/internal/frames"
	"nativehook/internal/testing/testkit"
	"nativehook/unwind"
)

// A forked child has its parent's code in pieces, since patching has changed the protection of some pages.
func TestCodeInSeveralMappingsIsPlannedOnce(t *testing.T) {
	program := testkit.Compile(t, "x86_64-linux-gnu-gcc", "pool", "-O0", "testdata/pool.c")
	space := unwind.NewSpace(unwind.AMD64, func(m unwind.Mapping) *elf.File {
		file, err := elf.Open(m.Path, m.Offset, elf.Options{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(file.Close)
		return file
	})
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
