package leaks

import (
	"nativehook/internal/formats/pb"
	"nativehook/internal/heapgraph"
)

// Past these, what is deeper is counted further up.
const (
	deepestLostNode = 16
	mostLostNodes   = 50_000
)

// A lostTree sums the lost blocks by the sites of those that hold them. Its nodes are numbered from 1.
type lostTree struct {
	*pb.LostTree
	nodes map[lostKey]uint32
}

type lostKey struct{ parent, site uint32 }

// add counts a block under the node of its holder, or under 0, and returns its own node.
func (t *lostTree) add(holder uint32, b heapgraph.Block) uint32 {
	key := lostKey{holder, b.Owner}
	node := t.nodes[key]
	if node == 0 {
		node = t.place(key)
		t.nodes[key] = node
	}
	t.Blocks[node-1]++
	t.Bytes[node-1] += b.Size
	return node
}

// place folds a list or a tree: a site that comes again on the way down keeps its node. The
// topmost node is not used so, since it has only the blocks that the program dropped.
func (t *lostTree) place(key lostKey) uint32 {
	depth, top := 0, key.parent
	for ; top != 0 && t.Parent[top-1] != 0; top = t.Parent[top-1] {
		if t.Site[top-1] == key.site {
			return top
		}
		depth++
	}
	if depth >= deepestLostNode || len(t.Site) >= mostLostNodes {
		key.parent = top
	}
	if node := t.nodes[key]; node != 0 {
		return node
	}
	t.Parent = append(t.Parent, key.parent)
	t.Site = append(t.Site, key.site)
	t.Blocks = append(t.Blocks, 0)
	t.Bytes = append(t.Bytes, 0)
	t.nodes[key] = uint32(len(t.Site))
	return t.nodes[key]
}
