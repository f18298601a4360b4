package reach

import (
	"math/rand/v2"
	"slices"
	"testing"

	"nativehook/internal/heapgraph"
)

func TestTheIndexAgreesWithASearchOfEveryBlock(t *testing.T) {
	random := rand.New(rand.NewPCG(35, 3))
	anyLength := func() uint64 { return random.Uint64N(1 << (4 * (1 + random.IntN(5)))) }
	blocks, end := make([]heapgraph.Block, 500), uint64(1<<30)
	for i := range blocks {
		blocks[i] = heapgraph.Block{Addr: end + anyLength(), Size: anyLength()}
		end = blocks[i].End()
	}
	x := newIndex(blocks)
	defer x.close()
	for _, near := range blocks {
		for _, address := range []uint64{near.Addr - 1, near.Addr, near.Addr + near.Size/2, near.End() - 1, near.End(), near.End() + anyLength()} {
			want := slices.IndexFunc(blocks, func(b heapgraph.Block) bool { return b.Addr <= address && address < b.End() })
			if got, found := x.find(address); found != (want >= 0) || found && got != heapgraph.LinkTo(uint32(want), address == blocks[want].Addr) {
				t.Fatalf("%#x is in block %d; got %#x, %v", address, want, got, found)
			}
		}
	}
}
