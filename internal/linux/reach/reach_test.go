package reach

import (
	"slices"
	"testing"
)

func TestClassify(t *testing.T) {
	for name, tc := range map[string]struct {
		links [][2]int // in order of their first block
		roots []uint32
		want  []State
	}{
		"a list that runs backwards": {[][2]int{{1, 0}, {2, 1}}, nil, []State{IndirectlyLost, IndirectlyLost, Lost}},
		"a cycle has one lost block": {[][2]int{{0, 1}, {1, 2}, {2, 0}}, nil, []State{Lost, IndirectlyLost, IndirectlyLost}},
		"a cycle entered past its first block keeps that one lost, as in memcheck": {[][2]int{{0, 1}, {1, 0}, {2, 1}}, nil, []State{Lost, IndirectlyLost, Lost}},
		"a root outranks a leak": {[][2]int{{0, 1}, {1, 2}}, []uint32{1}, []State{Lost, Reachable, Reachable}},
	} {
		g := newGraph([]Block{{Addr: 16, Size: 8}, {Addr: 32, Size: 8}, {Addr: 48, Size: 8}})
		for _, link := range tc.links {
			g.link(link[0], uint32(link[1]))
		}
		g.classify(tc.roots)
		if got := []State{g.blocks[0].State, g.blocks[1].State, g.blocks[2].State}; !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}
