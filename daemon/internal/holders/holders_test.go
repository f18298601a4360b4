package holders

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"nativehook/internal/formats/pb"
	"nativehook/internal/heapgraph"
	"nativehook/internal/linux/pages"
	"nativehook/internal/linux/reach"
	"nativehook/internal/stacks"
)

// holdersOf takes blocks of one byte by their sites, the links of each, and the blocks that each of some mappings points to.
func holdersOf(sites []uint32, links map[int][]uint32, roots ...[]uint32) *pb.Holders {
	g := heapgraph.New(make([]heapgraph.Block, len(sites)))
	defer g.Close()
	same := make(kinds, slices.Max(sites)+1)
	for i, site := range sites {
		g.Blocks[i].Owner, g.Blocks[i].Size, same[site] = site, 1, site
		for _, to := range links[i] {
			g.Add(uint32(i), heapgraph.LinkTo(to, true))
		}
	}
	g.Seal()
	var mappings areas
	for i, blocks := range roots {
		mappings = append(mappings, area{Span: pages.Span{Start: uint64(i), End: uint64(i + 1)}, kind: pb.PlaceKind_MAPPING, name: fmt.Sprint("m", i)})
		for _, block := range blocks {
			g.Roots = append(g.Roots, heapgraph.Root{At: uint64(i), To: heapgraph.LinkTo(block, true)})
		}
	}
	g.Classify()
	return (&Survey{found: &reach.Result{Graph: g}, places: &places{[]areas{mappings}}, kinds: same}).Holders()
}

// rowsOf gives each row as its holder, the sites on the way to it, and its blocks.
func rowsOf(m *pb.Holders) (rows []string) {
	paths := []string{""}
	for i, number := range m.Held.Holder {
		path := paths[m.Held.Parent[i]]
		if h := m.Holders[number-1]; path == "" && h.Kind != pb.HolderKind_ROOTS {
			path = fmt.Sprint(h.Dropped, " ", h.Kind)
		} else if path == "" {
			for _, place := range h.Places {
				path += string(m.Places[place-1].Name)
			}
			path += map[bool]string{true: "..."}[h.HasMore]
		}
		paths = append(paths, fmt.Sprint(path, ">", m.Held.Site[i]))
		rows = append(rows, fmt.Sprint(paths[i+1], "x", m.Held.Blocks[i]))
	}
	slices.Sort(rows)
	return rows
}

func TestTree(t *testing.T) {
	for want, m := range map[string]*pb.Holders{
		"m0>1>2x2 m0>1x3":            holdersOf([]uint32{1, 1, 1, 2, 2}, map[int][]uint32{0: {1, 3}, 1: {2}, 2: {4}}, []uint32{0}),
		"m0>1>2x2 m0>1x2":            holdersOf([]uint32{1, 2, 1, 2}, map[int][]uint32{0: {1}, 1: {2}, 2: {3}}, []uint32{0}),
		"m0>1x1 m0m1>2>3x1 m0m1>2x1": holdersOf([]uint32{1, 2, 3}, map[int][]uint32{0: {1}, 1: {2}}, []uint32{0}, []uint32{1}),
		"m0m1m2>1x1":                 holdersOf([]uint32{1}, nil, []uint32{0}, []uint32{0}, []uint32{0}),
		"m0m1m2m5...>1x1":            holdersOf([]uint32{1}, nil, []uint32{0}, []uint32{0}, []uint32{0}, []uint32{0}, []uint32{0}, []uint32{0}),
		// The second ring's blocks lie the other way round.
		"2 CYCLE>1>2x2 2 CYCLE>1x2":        holdersOf([]uint32{1, 2, 2, 1}, map[int][]uint32{0: {1}, 1: {0}, 2: {3}, 3: {2}}),
		"0 SEVERAL_LOST>2x1 2 DROPPED>1x2": holdersOf([]uint32{1, 1, 2}, map[int][]uint32{0: {2}, 1: {2}}),
	} {
		if got := strings.Join(rowsOf(m), " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAVastTreeIsStoredSmallAndLosesNoByte(t *testing.T) {
	const blocks = 120_000
	random := rand.New(rand.NewPCG(35, 2))
	sites, links, roots := make([]uint32, blocks), map[int][]uint32{}, make([][]uint32, 3000)
	for i := range sites {
		sites[i] = uint32(1 + random.IntN(blocks))
		if holder := i - 1 - random.IntN(4); holder >= 0 && random.IntN(50) > 0 {
			links[holder] = append(links[holder], uint32(i))
		} else if root := random.IntN(2 * len(roots)); root < len(roots) {
			roots[root] = append(roots[root], uint32(i))
		}
	}
	m := holdersOf(sites, links, roots...)
	sum := func(values []uint64) (total uint64) {
		for _, value := range values {
			total += value
		}
		return total
	}
	if held, typed := sum(m.Held.Bytes), sum(m.Types.Bytes); held != blocks || typed != blocks || !slices.Contains(m.Held.IsRest, true) {
		t.Errorf("%d bytes are held, and %d have a type", held, typed)
	}
	if size := proto.Size(m); size > 512<<10 {
		t.Errorf("it takes %d bytes", size)
	}
}

func TestStacksThatDifferOnlyInRecursionAreOne(t *testing.T) {
	s := straightener{Table: stacks.NewTable(), known: map[stacks.ID]*step{}, steps: map[step]*step{}}
	defer s.Close()
	of := func(frames ...uint32) *step { return s.of(s.Intern(0, frames)) }
	if of(1, 2, 9) != of(1, 2, 3, 2, 3, 2, 9) || of(1, 2, 9) == of(1, 3, 9) {
		t.Error("a loop makes a stack differ, or another caller does not")
	}
}
