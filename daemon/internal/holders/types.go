package holders

import "nativehook/internal/heapgraph"

// A typeKey is a class, or for other blocks their size.
type typeKey struct {
	class uint16
	size  uint64
}

type typeSum struct{ blocks, bytes uint64 }

// types sums all blocks by what they are.
type types map[typeKey]*typeSum

// mostSizes bounds the sizes that are kept apart. Later ones are summed under the size 0.
const mostSizes = 100_000

func newTypes() types { return types{} }

func (t types) add(b *heapgraph.Block) {
	key := typeKey{class: b.Class}
	if b.Class == 0 {
		key.size = b.Size
	}
	sum := t[key]
	if sum == nil {
		if len(t) >= mostSizes {
			key.size = 0
		}
		sum = t.sumOf(key)
	}
	sum.blocks++
	sum.bytes += b.Size
}

func (t types) sumOf(key typeKey) *typeSum {
	if t[key] == nil {
		t[key] = new(typeSum)
	}
	return t[key]
}
