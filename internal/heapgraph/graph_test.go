package heapgraph

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

// A sketch is a graph whose pointers are all to the starts of blocks, unless they are in middles.
type sketch struct {
	blocks          int
	links, middles  [][2]uint32
	roots, weakOnes []uint32
}

func (s sketch) graph(t testing.TB) *Graph {
	g := New(make([]Block, s.blocks))
	t.Cleanup(g.Close)
	links := slices.Clone(s.links)
	for _, middle := range s.middles {
		links = append(links, [2]uint32{middle[0], uint32(LinkTo(middle[1], false))})
	}
	slices.SortStableFunc(links, func(a, b [2]uint32) int { return cmp.Compare(a[0], b[0]) })
	for _, link := range links {
		g.Add(link[0], Link(link[1]))
	}
	g.Seal()
	for i, root := range slices.Concat(s.roots, s.weakOnes) {
		g.Roots = append(g.Roots, Root{To: Link(root), IsWeak: i >= len(s.roots)})
	}
	return g
}

const none = -1

// holders returns the block that holds each.
func holders(g *Graph) []int {
	g.Classify()
	d := g.Dominance()
	defer d.Close()
	all := make([]int, len(d.Order)-1)
	for i := 1; i < len(d.Order); i++ {
		all[d.Order[i]] = none
		if above := d.Holders[i]; above != 0 {
			all[d.Order[i]] = int(d.Order[above])
		}
	}
	return all
}

func TestClassify(t *testing.T) {
	for name, tc := range map[string]struct {
		links [][2]uint32
		roots []uint32
		want  []State
	}{
		"a list that runs backwards": {[][2]uint32{{1, 0}, {2, 1}}, nil, []State{IndirectlyLost, IndirectlyLost, Lost}},
		"a cycle has one lost block": {[][2]uint32{{0, 1}, {1, 2}, {2, 0}}, nil, []State{Lost, IndirectlyLost, IndirectlyLost}},
		"a cycle entered past its first block keeps that one lost, as in memcheck": {[][2]uint32{{0, 1}, {1, 0}, {2, 1}}, nil, []State{Lost, IndirectlyLost, Lost}},
		"a root outranks a leak": {[][2]uint32{{0, 1}, {1, 2}}, []uint32{1}, []State{Lost, Reachable, Reachable}},
	} {
		g := sketch{blocks: 3, links: tc.links, roots: tc.roots}.graph(t)
		g.Classify()
		if got := []State{g.Blocks[0].State, g.Blocks[1].State, g.Blocks[2].State}; !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}

func TestWeakerEvidenceCountsOnlyWhereThereIsNoOther(t *testing.T) {
	for name, tc := range map[string]struct {
		sketch
		want     []int
		byMiddle bool // of block 2
	}{
		"a start outranks a middle": {sketch{3, [][2]uint32{{0, 2}}, [][2]uint32{{1, 2}}, []uint32{1, 0}, nil}, []int{none, none, 0}, false},
		"a middle alone holds":      {sketch{3, nil, [][2]uint32{{1, 2}}, []uint32{0, 1}, nil}, []int{none, none, 1}, true},
		"two middles share":         {sketch{3, nil, [][2]uint32{{0, 2}, {1, 2}}, []uint32{0, 1}, nil}, []int{none, none, none}, true},
		"a start from what the block holds itself is no way to it": {
			sketch{3, [][2]uint32{{2, 1}, {1, 2}}, [][2]uint32{{0, 2}}, []uint32{0}, nil}, []int{none, 2, 0}, true,
		},
		"a start behind a middle outranks a nearer middle": {
			sketch{3, [][2]uint32{{1, 2}}, [][2]uint32{{0, 2}, {0, 1}}, []uint32{0}, nil}, []int{none, 0, 1}, false,
		},
		"a weak root shares nothing":  {sketch{3, [][2]uint32{{0, 2}}, nil, []uint32{0}, []uint32{1, 2}}, []int{none, none, 0}, false},
		"a lost block shares nothing": {sketch{3, [][2]uint32{{0, 2}, {1, 2}}, nil, []uint32{0}, nil}, []int{none, none, 0}, false},
	} {
		g := tc.graph(t)
		if got := holders(g); !slices.Equal(got, tc.want) || g.Blocks[2].IsHeldByMiddle() != tc.byMiddle {
			t.Errorf("%s: the holders are %v, want %v; by its middle: %v", name, got, tc.want, g.Blocks[2].IsHeldByMiddle())
		}
	}
}

// reached returns what some blocks lead to without another.
func (s sketch) reached(from []uint32, without int) []bool {
	isReached := make([]bool, s.blocks)
	for pending := slices.Clone(from); len(pending) > 0; pending = pending[1:] {
		if block := pending[0]; int(block) != without && !isReached[block] {
			isReached[block] = true
			for _, link := range s.links {
				if link[0] == block {
					pending = append(pending, link[1])
				}
			}
		}
	}
	return isReached
}

func randomSketch(random *rand.Rand) sketch {
	s := sketch{blocks: 1 + random.IntN(24)}
	for range random.IntN(1 + 5*s.blocks/2) {
		from := random.IntN(s.blocks)
		to := []int{random.IntN(s.blocks), (from + 1) % s.blocks}[random.IntN(2)] // long paths matter most
		s.links = append(s.links, [2]uint32{uint32(from), uint32(to)})
	}
	for range random.IntN(3) {
		s.roots = append(s.roots, uint32(random.IntN(s.blocks)))
	}
	return s
}

// A block holds another if that one cannot be reached without it.
func TestHoldersAgreeWithTheDefinition(t *testing.T) {
	random := rand.New(rand.NewPCG(35, 1))
	for range 1500 {
		s := randomSketch(random)
		g := s.graph(t)
		got := holders(g)
		isReachable, dropped := s.reached(s.roots, none), s.checkDropped(t, g)
		for holder := range s.blocks {
			fromRoots, fromDropped := s.reached(s.roots, holder), s.reached(dropped, holder)
			for block := range s.blocks {
				want := isReachable[block] && !fromRoots[block] || !isReachable[block] && !fromDropped[block]
				isAbove := false
				for at := block; at != none; at = got[at] {
					isAbove = isAbove || at == holder
				}
				if isAbove != want {
					t.Fatalf("in %+v, that %d holds %d is %v; the holders are %v", s, holder, block, want, got)
				}
			}
		}
		g.Close()
	}
}

// checkDropped expects one dropped block in each ring that no other lost block leads to, and none elsewhere.
func (s sketch) checkDropped(t *testing.T, g *Graph) (dropped []uint32) {
	t.Helper()
	isReachable := s.reached(s.roots, none)
	leadsTo := make([][]bool, s.blocks)
	for i := range leadsTo {
		leadsTo[i] = s.reached([]uint32{uint32(i)}, none)
	}
	for block := range s.blocks {
		isFirst, isOnRing := !isReachable[block], false
		for other := range s.blocks {
			if other != block && leadsTo[other][block] {
				isFirst, isOnRing = isFirst && other > block && leadsTo[block][other], true
			}
		}
		if b := &g.Blocks[block]; b.IsDropped() != isFirst || b.LeadsRing() != (isFirst && isOnRing) {
			t.Fatalf("in %+v, block %d is dropped: %v, and leads a ring: %v", s, block, b.IsDropped(), b.LeadsRing())
		}
		if isFirst {
			dropped = append(dropped, uint32(block))
		}
	}
	return dropped
}

// A list whose payloads a table also has takes a simpler algorithm quadratic time, and a recursive one all of its stack.
func TestALongListBesideATable(t *testing.T) {
	const nodes, table = 200_000, 400_000
	s := sketch{blocks: table + 1, roots: []uint32{0, table}}
	for i := range uint32(nodes) {
		s.links = append(s.links, [2]uint32{i, min(i+1, nodes-1)}, [2]uint32{i, nodes + i})
	}
	for i := range uint32(nodes) {
		s.links = append(s.links, [2]uint32{table, nodes + i})
	}
	got := holders(s.graph(t))
	if got[nodes-1] != nodes-2 || got[table-1] != none {
		t.Errorf("the last node is held by %d, and its payload by %d", got[nodes-1], got[table-1])
	}
}

func TestSortKeepsEachBlockWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(35, 4))
	for _, count := range []int{0, 100, 70_000} {
		blocks := make([]Block, count)
		for i := range blocks {
			address := random.Uint64N(1<<(8*(1+random.IntN(6)))) * 16
			blocks[i] = Block{Addr: address, Size: address + 1}
		}
		want := slices.SortedFunc(slices.Values(blocks), func(a, b Block) int { return cmp.Compare(a.Addr, b.Addr) })
		if Sort(blocks); !slices.Equal(blocks, want) {
			t.Errorf("%d blocks are out of order", count)
		}
	}
}
