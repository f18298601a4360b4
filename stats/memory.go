package stats

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The large tables hold no pointers and live outside Go's heap. There they grow without
// being copied, cost nothing until they are touched, and leave no garbage.

const hugePage = 2 << 20

func bytesOf[T any](table []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(table))), cap(table)*int(unsafe.Sizeof(table[0])))
}

// withCapacity returns the table, which may be nil, with more room. The room is zero.
func withCapacity[T any](table []T, capacity int) []T {
	size := capacity * int(unsafe.Sizeof(table[0]))
	var memory []byte
	var err error
	if table == nil {
		memory, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	} else {
		memory, err = unix.Mremap(bytesOf(table), size, unix.MREMAP_MAYMOVE)
	}
	if err != nil { // as when Go's own heap is exhausted
		panic(fmt.Errorf("no memory for a table of %d bytes: %w", size, err))
	}
	if size >= hugePage {
		_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // a hint, which spares most page faults and TLB misses
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), capacity)[:len(table)]
}

// newTable returns a table that is going to be used all over. Its pages would each fault
// twice, when probed and when filled, so those of a small one are asked for at once.
func newTable[T any](length int) []T {
	table := withCapacity[T](nil, length)[:length]
	if memory := bytesOf(table); len(memory) < hugePage {
		_ = unix.Madvise(memory, unix.MADV_POPULATE_WRITE) // since Linux 5.14
	}
	return table
}

func appendTo[T any](table []T, value T) []T {
	if len(table) == cap(table) {
		table = withCapacity(table, 2*len(table))
	}
	return append(table, value)
}

func discard[T any](table *[]T) {
	if *table != nil {
		_ = unix.Munmap(bytesOf(*table))
		*table = nil
	}
}

// MemoryBytes returns about how much memory the Heap takes.
func (h *Heap) MemoryBytes() uint64 {
	// What an entry costs in Go's maps and trees, with the value that it points to.
	const mapEntry, mappingEntry, threadEntry = 64, 128, 2048
	tables := len(bytesOf(h.heap.slots)) + len(bytesOf(h.traced.slots)) +
		len(bytesOf(h.Stacks.nodes)) + len(bytesOf(h.Stacks.branches)) + len(bytesOf(h.Stacks.whole.slots)) +
		len(bytesOf(h.sites.states)) + len(bytesOf(h.sites.identities)) + len(bytesOf(h.sites.raw)) + len(bytesOf(h.threads.all))
	entries := len(h.heap.wide) + len(h.traced.wide) + len(h.debts.births) + len(h.debts.blocks) +
		len(h.sites.byKey) + len(h.sites.labels.ids) + len(h.sites.tags.ids)
	bytes := uint64(tables) + uint64(entries)*mapEntry + uint64(len(h.threads.byTID))*threadEntry + h.sites.tagBytes
	if h.mappings.pieces != nil {
		bytes += uint64(h.mappings.pieces.Len()) * mappingEntry
	}
	return bytes
}
