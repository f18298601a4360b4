package heapgraph

import (
	"cmp"
	"math/bits"
	"slices"

	"nativehook/internal/tables"
)

// Sort puts blocks in order of address. The process waits for that, so millions are sorted by their digits.
func Sort(blocks []Block) {
	const many, digitBits = 1 << 16, 11
	if len(blocks) < many {
		slices.SortFunc(blocks, func(a, b Block) int { return cmp.Compare(a.Addr, b.Addr) })
		return
	}
	spare := tables.New[Block](len(blocks))
	defer tables.Discard(&spare)
	var differing uint64
	for i := range blocks {
		differing |= blocks[i].Addr ^ blocks[0].Addr
	}
	from, to := blocks, spare
	for shift := bits.TrailingZeros64(differing); differing>>shift != 0; shift += digitBits {
		var next [1 << digitBits]int
		for i := range from {
			next[from[i].Addr>>shift%(1<<digitBits)]++
		}
		start := 0
		for digit, count := range next {
			next[digit], start = start, start+count
		}
		for i := range from {
			digit := from[i].Addr >> shift % (1 << digitBits)
			to[next[digit]] = from[i]
			next[digit]++
		}
		from, to = to, from
	}
	copy(blocks, from)
}
