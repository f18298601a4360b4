package reach

import (
	"slices"

	"nativehook/internal/heapgraph"
	"nativehook/internal/tables"
)

// An index finds blocks by address.
type index struct {
	blocks      []heapgraph.Block
	starts      []uint64 // of the blocks, packed for searching
	low, span   uint64
	addressBits uint64 // the bits of a pointer that are not its tag
}

func newIndex(blocks []heapgraph.Block) index {
	x := index{blocks: blocks, starts: tables.New[uint64](len(blocks) + 1)[:len(blocks)], addressBits: 1<<48 - 1}
	for i := range blocks {
		x.low = blocks[0].Addr
		x.starts[i] = blocks[i].Addr
		x.span = max(x.span, blocks[i].End()-x.low)
	}
	if x.low+x.span > x.addressBits { // a program can ask for higher addresses
		x.addressBits = Untagged(^uint64(0))
	}
	return x
}

func (x *index) close() { tables.Discard(&x.starts) }

// find returns the pointer that a value is, if it lies in a block.
func (x *index) find(value uint64) (heapgraph.Link, bool) {
	address := value & x.addressBits
	if address-x.low >= x.span {
		return 0, false
	}
	i, exact := slices.BinarySearch(x.starts, address)
	if exact {
		return heapgraph.LinkTo(uint32(i), true), true
	}
	return heapgraph.LinkTo(uint32(i-1), false), address < x.blocks[i-1].End()
}
