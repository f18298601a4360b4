package allocators

import (
	"bytes"

	"nativehook/elf"
	"nativehook/internal/linux/runtimes"
	"nativehook/internal/mapped"
)

// This file recognises an allocator in a stripped executable, so that its unseen blocks are not taken for none.

// markers are texts that each allocator keeps among its constants.
var markers = []struct{ allocator, text string }{
	{"jemalloc", "<jemalloc>: "},
	{"tcmalloc", "TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD"},
	{"mimalloc", "mimalloc: warning: "},
}

// strippedIn returns the allocator whose marker an executable without a symbol table has, or "".
func strippedIn(file *elf.File) (name string) {
	hasSpareAllocator := runtimes.Of(file.Name()).Name == "Python" // from 3.13 it has mimalloc, which it uses only when asked
	if len(file.Section(".symtab").Bytes) > 0 || hasSpareAllocator {
		return ""
	}
	defer file.Release()
	_ = mapped.Guard(func() { // a file that was truncated has no marker
		constants := file.Section(".rodata").Bytes
		for _, marker := range markers {
			if name == "" && bytes.Contains(constants, []byte(marker.text)) {
				name = marker.allocator
			}
		}
	})
	return name
}
