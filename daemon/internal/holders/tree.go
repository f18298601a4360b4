package holders

import (
	"nativehook/internal/formats/pb"
	"nativehook/internal/heapgraph"
)

// Past these limits, blocks are summed with others under a node further up.
const (
	deepestNode = 32
	mostNodes   = 200_000
	mostHolders = 50_000
)

// A node is a holder, or the blocks of one kind beneath another node. Its parent has a lower number.
type node struct {
	parent uint32
	depth  uint8 // 0 for a holder
	isRest bool  // it sums blocks of many kinds
	kind
	holder holder

	blocks, bytes uint64
	byMiddle      uint64 // how many blocks are held through a pointer into their middle
	dropped       uint64 // how many were dropped
	closesRing    bool
}

type childKey struct {
	parent uint32
	kind
}

// A tree sums blocks by what holds them. Node 0 is none.
type tree struct {
	nodes    []node
	holders  map[holder]uint32
	children map[childKey]uint32
	rests    map[uint32]uint32

	lastKey  childKey // most blocks are like the one before
	lastNode uint32
}

func newTree() *tree {
	return &tree{nodes: make([]node, 1), holders: map[holder]uint32{}, children: map[childKey]uint32{}, rests: map[uint32]uint32{}}
}

func (t *tree) newNode(n node) uint32 {
	t.nodes = append(t.nodes, n)
	return uint32(len(t.nodes) - 1)
}

func (t *tree) holderNode(h holder) uint32 {
	if t.holders[h] == 0 && len(t.holders) >= mostHolders {
		h = h.rest()
	}
	if t.holders[h] == 0 {
		t.holders[h] = t.newNode(node{holder: h})
	}
	return t.holders[h]
}

// add counts a block beneath a node, and returns the block's own node.
func (t *tree) add(above uint32, k kind, b *heapgraph.Block) uint32 {
	if key := (childKey{above, k}); key != t.lastKey {
		t.lastKey, t.lastNode = key, t.nodeFor(key)
	}
	n := &t.nodes[t.lastNode]
	n.blocks++
	n.bytes += b.Size
	n.closesRing = n.closesRing || b.ClosesRing()
	if b.IsHeldByMiddle() {
		n.byMiddle++
	}
	if b.IsDropped() {
		t.nodes[above].dropped++
	}
	return t.lastNode
}

// nodeFor folds a list or a tree: a kind that comes again on the way down keeps its node.
func (t *tree) nodeFor(key childKey) uint32 {
	if known := t.children[key]; known != 0 {
		return known
	}
	for at := key.parent; t.nodes[at].depth > 0; at = t.nodes[at].parent {
		if t.nodes[at].kind == key.kind || t.nodes[at].isRest {
			return at
		}
	}
	depth := t.nodes[key.parent].depth + 1
	if depth >= deepestNode || len(t.children) >= mostNodes {
		return t.restUnder(key.parent)
	}
	t.children[key] = t.newNode(node{parent: key.parent, depth: depth, kind: key.kind})
	return t.children[key]
}

func (t *tree) restUnder(parent uint32) uint32 {
	if t.rests[parent] == 0 {
		t.rests[parent] = t.newNode(node{parent: parent, depth: t.nodes[parent].depth + 1, isRest: true})
	}
	return t.rests[parent]
}

// retained returns the bytes and the blocks of each node, with all beneath it.
func (t *tree) retained() (bytes, blocks []uint64) {
	bytes, blocks = make([]uint64, len(t.nodes)), make([]uint64, len(t.nodes))
	for i := len(t.nodes) - 1; i > 0; i-- {
		n := &t.nodes[i]
		bytes[i] += n.bytes
		blocks[i] += n.blocks
		bytes[n.parent] += bytes[i]
		blocks[n.parent] += blocks[i]
	}
	return bytes, blocks
}

// A holder is what a top-level block hangs from.
type holder struct {
	kind pb.HolderKind
	// For roots: the groups of those that lead to the block, and the first and the last of their places.
	groups, first, last uint32
	dropped             kind
	isRest              bool // it stands for the holders of its kind that are too small to be kept apart
}

func (h holder) rest() holder { return holder{kind: h.kind, isRest: true} }
