// Package unrecorded finds the heap blocks that a process had before its recording began.
package unrecorded

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"nativehook/internal/linux/glibcheap"
	"nativehook/internal/linux/pages"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/reach"
	"nativehook/stats"
)

// Find returns the blocks that glibc's allocator has handed out and that the heap lacks. It fails unless
// every block of the heap is among the allocator's. The result must be closed.
func Find(pid, wordSize int, heap *stats.Heap) (*glibcheap.Heap, error) {
	found, err := readAll(pid, wordSize)
	if err != nil {
		return nil, err
	}
	for b := range heap.Live() {
		if b.Type != stats.Malloc {
			continue
		}
		i, isFound := slices.BinarySearchFunc(found.Blocks, reach.Untagged(b.Addr), func(b pages.Span, start uint64) int { return cmp.Compare(b.Start, start) })
		if !isFound {
			found.Close()
			return nil, fmt.Errorf("the allocator does not know the block at %#x", b.Addr)
		}
		found.Blocks[i].End = 0
	}
	found.Blocks = slices.DeleteFunc(found.Blocks, func(b pages.Span) bool { return b.End == 0 })
	return found, nil
}

func readAll(pid, wordSize int) (*glibcheap.Heap, error) {
	memory, memoryError := os.Open(procfs.Path(pid, "mem"))
	if memoryError == nil {
		defer memory.Close()
	}
	table, tableError := pages.OpenTable(pid)
	if tableError == nil {
		defer table.Close()
	}
	regions, regionsError := pages.Regions(pid)
	if err := errors.Join(memoryError, tableError, regionsError); err != nil {
		return nil, err
	}
	return glibcheap.Read(glibcheap.Process{Memory: memory, WordSize: wordSize, PageSize: uint64(os.Getpagesize()), Regions: regions, Written: table.Written})
}
