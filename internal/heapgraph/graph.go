// Package heapgraph answers two questions about the pointers between heap blocks: which blocks can
// still be reached, and what holds each. It reads no process, so it can work while that runs on.
//
// Blocks are numbered in order of address. A Graph belongs to one goroutine at a time.
package heapgraph

import "nativehook/internal/tables"

// A Block is a live heap block.
type Block struct {
	Addr, Size uint64
	Owner      uint32 // for the caller
	Class      uint16 // for the caller
	State      State
	marks      mark
}

// End returns the first address past the block. An empty block still takes one.
func (b *Block) End() uint64 { return b.Addr + max(b.Size, 1) }

// A Link is a pointer to a block.
type Link uint32

const intoMiddle Link = 1 << 31

// The limits of a graph.
const (
	MostBlocks = 1<<31 - 2
	MostLinks  = 1<<31 - 1
)

// LinkTo returns a pointer to a block's start, or else into its middle.
func LinkTo(block uint32, isToStart bool) Link {
	if isToStart {
		return Link(block)
	}
	return Link(block) | intoMiddle
}

// Block returns the number of the block that it points to.
func (l Link) Block() uint32 { return uint32(l &^ intoMiddle) }

func (l Link) isToStart() bool { return l&intoMiddle == 0 }

// A Root is a pointer that lies outside every block.
type Root struct {
	At uint64 // its address, or for a register the thread's stack pointer
	To Link
	// IsWeak says that it may be a leftover. It keeps a block reachable, but holds only what nothing else leads to.
	IsWeak bool
}

// A Graph is the blocks and the pointers to them.
type Graph struct {
	Blocks []Block
	Roots  []Root
	// Doubtful are the pointers in memory that may not be in use; see Unchecked.
	Doubtful []Root

	links []Link
	first []uint32 // where each block's links begin
}

// New returns a graph with no pointer yet, which must be closed.
func New(blocks []Block) *Graph {
	return &Graph{Blocks: blocks, links: newList[Link](), first: tables.New[uint32](len(blocks) + 1)[:0]}
}

func newList[T any]() []T { return tables.New[T](1024)[:0] }

// Close gives back the pointers. The blocks stay.
func (g *Graph) Close() {
	tables.Discard(&g.links)
	tables.Discard(&g.first)
	g.Roots, g.Doubtful = nil, nil
}

// Add adds a pointer that lies in a block. Calls come in ascending order of that block, and then comes Seal.
func (g *Graph) Add(from uint32, to Link) {
	g.closeBefore(from)
	own := g.links[g.first[from]:]
	isRepeat := len(own) > 0 && own[len(own)-1] == to
	if to.Block() != from && !isRepeat {
		g.links = tables.Append(g.links, to)
	}
}

// Seal says that every pointer has been added.
func (g *Graph) Seal() { g.closeBefore(uint32(len(g.Blocks))) }

func (g *Graph) closeBefore(block uint32) {
	for uint32(len(g.first)) <= block {
		g.first = append(g.first, uint32(len(g.links)))
	}
}

// LinkCount returns how many pointers lie in blocks.
func (g *Graph) LinkCount() int { return len(g.links) }

func (g *Graph) linksOf(block uint32) []Link { return g.links[g.first[block]:g.first[block+1]] }

// keepLinks drops the other pointers between blocks.
func (g *Graph) keepLinks(wanted func(from *Block, to Link) bool) {
	kept := uint32(0)
	for from := range g.Blocks {
		links := g.linksOf(uint32(from))
		g.first[from] = kept
		for _, link := range links {
			if wanted(&g.Blocks[from], link) {
				g.links[kept] = link
				kept++
			}
		}
	}
	g.first[len(g.Blocks)] = kept
	g.links = g.links[:kept]
}
