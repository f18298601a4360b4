package heapgraph

import "nativehook/internal/tables"

// A Flood follows pointers, as far as its caller lets it.
//
// Nearly all of its time is spent waiting for memory. So it goes breadth first, and reads what a batch
// of blocks will need in loops that do nothing else, where the processor waits for all at once.
type Flood struct {
	// ByBlock, unless nil, is the table that the caller looks at to decide, in place of the blocks.
	ByBlock []uint32

	graph       *Graph
	front, next []uint32
	fetched     uint32 // keeps the compiler from leaving those reads out
}

// NewFlood returns a Flood that may be used many times, and must be closed.
func (g *Graph) NewFlood() *Flood {
	return &Flood{graph: g, front: newList[uint32](), next: newList[uint32]()}
}

// Close gives back the memory.
func (f *Flood) Close() {
	tables.Discard(&f.front)
	tables.Discard(&f.next)
}

// From offers a link to enter, and then the links in each block for which that returns true.
func (f *Flood) From(start Link, enter func(Link) bool) {
	if enter(start) {
		f.beyond(start.Block(), enter)
	}
}

// beyond is From for the links in a block.
func (f *Flood) beyond(block uint32, enter func(Link) bool) {
	const batch = 128
	for f.front = append(f.front[:0], block); len(f.front) > 0; f.front, f.next = f.next, f.front[:0] {
		for i, from := range f.front {
			if i%batch == 0 {
				f.fetch(f.front[i:min(i+batch, len(f.front))])
			}
			for _, link := range f.graph.linksOf(from) {
				if enter(link) {
					f.next = tables.Append(f.next, link.Block())
				}
			}
		}
	}
}

func (f *Flood) fetch(blocks []uint32) {
	const mostOfABlock = 8
	g, sum := f.graph, uint32(0)
	for _, block := range blocks {
		sum += g.first[block]
	}
	for _, block := range blocks {
		if first := g.first[block]; int(first) < len(g.links) {
			sum += uint32(g.links[first])
		}
	}
	for _, block := range blocks {
		links := g.linksOf(block)
		for _, link := range links[:min(len(links), mostOfABlock)] {
			if f.ByBlock != nil {
				sum += f.ByBlock[link.Block()]
			} else {
				sum += uint32(g.Blocks[link.Block()].State)
			}
		}
	}
	f.fetched = sum
}
