package reach

import (
	"sort"

	"nativehook/internal/heapgraph"
	"nativehook/internal/tables"
)

const (
	bucketShift = 8
	// widestGap between two blocks' starts keeps them in one run, and so bounds the buckets of a block.
	widestGap = 16 << 10
)

// A run is blocks that begin close together.
type run struct {
	start       uint64
	firstBucket int
}

// An index finds blocks by address. A search of millions would miss the cache at most of its steps, so the
// address picks a bucket, which leaves a few blocks to search.
type index struct {
	blocks      []heapgraph.Block
	runs        []run    // and one more, for the end of the buckets
	buckets     []uint32 // the first block that begins in each or later; and one more
	low, span   uint64
	addressBits uint64 // the bits of a pointer that are not its tag
}

func newIndex(blocks []heapgraph.Block) index {
	x := index{blocks: blocks, buckets: tables.New[uint32](1024)[:0], addressBits: 1<<48 - 1}
	for i := range blocks {
		start := blocks[i].Addr
		if i == 0 || start-blocks[i-1].Addr > widestGap {
			x.runs = append(x.runs, run{start, len(x.buckets)})
		}
		for bucket := x.runs[len(x.runs)-1].bucketOf(start); uint64(len(x.buckets)) <= bucket; {
			x.buckets = tables.Append(x.buckets, uint32(i))
		}
		x.low = blocks[0].Addr
		x.span = max(x.span, blocks[i].End()-x.low)
	}
	x.runs = append(x.runs, run{^uint64(0), len(x.buckets)})
	x.buckets = tables.Append(x.buckets, uint32(len(blocks)))
	if x.low+x.span > x.addressBits { // a program can ask for higher addresses
		x.addressBits = Untagged(^uint64(0))
	}
	return x
}

func (r run) bucketOf(address uint64) uint64 {
	return uint64(r.firstBucket) + (address-r.start)>>bucketShift
}

func (x *index) close() { tables.Discard(&x.buckets) }

// find returns the pointer that a value is, if it lies in a block.
func (x *index) find(value uint64) (heapgraph.Link, bool) {
	address := value & x.addressBits
	if address-x.low >= x.span {
		return 0, false
	}
	return x.search(address)
}

func (x *index) search(address uint64) (heapgraph.Link, bool) {
	next := sort.Search(len(x.runs), func(i int) bool { return x.runs[i].start > address })
	bucket := min(x.runs[next-1].bucketOf(address), uint64(x.runs[next].firstBucket-1))
	first, end := x.buckets[bucket], x.buckets[bucket+1]
	i := first + uint32(sort.Search(int(end-first), func(i int) bool { return x.blocks[int(first)+i].Addr > address })) - 1
	return heapgraph.LinkTo(i, address == x.blocks[i].Addr), address < x.blocks[i].End()
}
