package tables

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

func memoryOf[T any](table []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(table))), Bytes(table))
}

// withCapacity returns the table, which may be nil, with more room. The room is zero.
func withCapacity[T any](table []T, capacity int) []T {
	size := capacity * int(unsafe.Sizeof(table[0]))
	var memory []byte
	var err error
	if table == nil {
		memory, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	} else {
		memory, err = unix.Mremap(memoryOf(table), size, unix.MREMAP_MAYMOVE)
	}
	if err != nil { // as when Go's own heap is exhausted
		panic(fmt.Errorf("no memory for a table of %d bytes: %w", size, err))
	}
	if size >= HugePage {
		_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // a hint, which spares most page faults and TLB misses
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), capacity)[:len(table)]
}

// New returns a table of zeros, which must be discarded. Its pages would each fault twice,
// when probed and when filled, so those of a small one are asked for at once.
func New[T any](length int) []T {
	table := withCapacity[T](nil, length)[:length]
	if memory := memoryOf(table); len(memory) < HugePage {
		_ = unix.Madvise(memory, unix.MADV_POPULATE_WRITE) // since Linux 5.14
	}
	return table
}

// Release gives back the pages of a part of a table that will not be read again.
func Release[T any](part []T) {
	_ = unix.Madvise(memoryOf(part[:len(part):len(part)]), unix.MADV_DONTNEED)
}

// Discard gives back a table, which may be nil.
func Discard[T any](table *[]T) {
	if *table != nil {
		_ = unix.Munmap(memoryOf(*table))
		*table = nil
	}
}
