package allocators

import (
	"bytes"

	"nativehook/elf"
	"nativehook/internal/linux/runtimes"
	"nativehook/internal/mapped"
)

// This file recognises an allocator in a stripped file, so that its unseen blocks are not taken for none.

// markers are texts that each allocator keeps among its constants.
var markers = []struct{ allocator, text string }{
	{"jemalloc", "<jemalloc>: "},
	{"tcmalloc", "TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD"},
	{"mimalloc", "mimalloc: warning: "},
}

func hasSymbolTable(file *elf.File) bool { return len(file.Section(".symtab").Bytes) > 0 }

// hasSpareAllocator reports a file that holds CPython. From 3.13 that has mimalloc, which it uses only when asked.
func hasSpareAllocator(file *elf.File) bool {
	return runtimes.Of(file.Name()).Name == "Python" || hasConstant(file, "PYTHONMALLOC")
}

func hasConstant(file *elf.File, text string) (found bool) {
	defer file.Release()
	_ = mapped.Guard(func() { found = bytes.Contains(file.Section(".rodata").Bytes, []byte(text)) }) // a file that was truncated has none
	return found
}

// strippedIn returns the allocator whose marker a file without a symbol table has, or "".
func strippedIn(file *elf.File) string {
	if hasSymbolTable(file) {
		return ""
	}
	for _, marker := range markers {
		if hasConstant(file, marker.text) && (marker.allocator != mimalloc.name || !hasSpareAllocator(file)) {
			return marker.allocator
		}
	}
	return ""
}

// HiddenIn returns the allocator that a stripped library keeps to itself, or "". It reads all of the file's constants.
func HiddenIn(file *elf.File) string {
	if isProgram(file) || Find(file).Name != "" {
		return ""
	}
	return strippedIn(file)
}
