package leaks

import (
	"slices"
	"testing"

	"nativehook/internal/heapgraph"
)

func block(addr uint64, site uint32, state heapgraph.State) heapgraph.Block {
	return heapgraph.Block{Addr: addr, Size: 10, Owner: site, State: state}
}

func TestFindingsOfAnEarlierScan(t *testing.T) {
	const unjudged = heapgraph.Lost
	for isRecent, ofReachable := range map[bool]heapgraph.State{true: heapgraph.Reachable, false: heapgraph.Unchecked} {
		f := findings{blocks: []heapgraph.Block{
			block(100, 1, heapgraph.Reachable), block(200, 1, heapgraph.Lost), block(300, 1, heapgraph.Lost), block(400, 1, heapgraph.IndirectlyLost), block(500, 1, heapgraph.Lost),
		}}
		f.held = []heapgraph.Holding{{Holder: 2, Block: 3}}
		// The holder at 300 has been freed, another site has the address 500, and 600 is new.
		f.bringUpTo([]heapgraph.Block{
			block(100, 1, unjudged), block(200, 1, unjudged), block(400, 1, unjudged), block(500, 2, unjudged), block(600, 1, unjudged),
		}, isRecent)
		var got []heapgraph.State
		for _, b := range f.blocks {
			got = append(got, b.State)
		}
		if want := []heapgraph.State{ofReachable, heapgraph.Lost, heapgraph.Lost, heapgraph.Unchecked, heapgraph.Unchecked}; !slices.Equal(got, want) {
			t.Errorf("recent %v: got %v, want %v", isRecent, got, want)
		}
	}
}

// chain is a dropped block that holds a block of each further site, one through the other.
func chain(sites ...uint32) *findings {
	f := &findings{blocks: []heapgraph.Block{block(16, sites[0], heapgraph.Lost)}}
	for i, site := range sites[1:] {
		f.blocks = append(f.blocks, block(uint64(32+16*i), site, heapgraph.IndirectlyLost))
		f.held = append(f.held, heapgraph.Holding{Holder: uint32(i), Block: uint32(i + 1)})
	}
	return f
}

func TestALostListIsOneNodeUnderItsHead(t *testing.T) {
	tree := chain(7, 7, 7, 7, 8).message().LostTree
	if !slices.Equal(tree.Parent, []uint32{0, 1, 2}) || !slices.Equal(tree.Site, []uint32{7, 7, 8}) || !slices.Equal(tree.Bytes, []uint64{10, 30, 10}) {
		t.Errorf("got %v", tree)
	}
}

func TestADeepLostTreeIsBoundedAndLosesNoByte(t *testing.T) {
	sites := make([]uint32, 1000)
	for i := range sites {
		sites[i] = uint32(i + 1)
	}
	tree := chain(sites...).message().LostTree
	var total uint64
	for i, bytes := range tree.Bytes {
		total += bytes
		depth := 0
		for node := tree.Parent[i]; node != 0; node = tree.Parent[node-1] {
			depth++
		}
		if depth > deepestLostNode {
			t.Fatalf("node %d is %d deep", i+1, depth)
		}
	}
	if total != 10_000 {
		t.Errorf("the tree has %d bytes", total)
	}
}
