package heapgraph

import (
	"cmp"
	"slices"
)

// This file decides which pointers count as holding a block. Each block keeps a way to it.

// A mark is what has been found out about a block.
type mark uint8

const (
	visited    mark = 1 << iota // by the step under way
	hasStart                    // some pointer is to its start
	byMiddle                    // it is reached only through a pointer into its middle
	dropped                     // see IsDropped
	onRing                      // a dropped block that leads back to itself
	closesRing                  // it points to such a block
)

func (b *Block) has(m mark) bool { return b.marks&m != 0 }

// IsDropped reports whether no other lost block leads to this one, except those that it leads to. One block of a ring stands for all.
func (b *Block) IsDropped() bool { return b.has(dropped) }

// LeadsRing reports whether a dropped block stands for a ring.
func (b *Block) LeadsRing() bool { return b.has(onRing) }

// ClosesRing reports whether the block points back to one that leads a ring.
func (b *Block) ClosesRing() bool { return b.has(closesRing) }

// IsHeldByMiddle reports whether the block is held through a pointer into its middle, which is weaker evidence.
func (b *Block) IsHeldByMiddle() bool { return b.has(byMiddle) }

// visit marks a block, and reports whether it is new.
func (g *Graph) visit(link Link) bool {
	b := &g.Blocks[link.Block()]
	isNew := !b.has(visited)
	b.marks |= visited
	return isNew
}

func (g *Graph) forgetVisits() {
	for i := range g.Blocks {
		g.Blocks[i].marks &^= visited
	}
}

// separateStates lets no lost block hold a reachable one, and so on.
func (g *Graph) separateStates() {
	g.keepLinks(func(from *Block, link Link) bool {
		to := g.Blocks[link.Block()].State
		return from.State == to && to != OfAllocator || from.State.IsLost() && to.IsLost()
	})
	g.Roots = slices.DeleteFunc(g.Roots, func(r Root) bool { return g.Blocks[r.To.Block()].State != Reachable })
	g.Doubtful = slices.DeleteFunc(g.Doubtful, func(r Root) bool { return g.Blocks[r.To.Block()].State != Unchecked })
}

// findDropped marks and returns the dropped blocks. A ring is led by its block with the lowest owner, so that rings of one kind look alike.
func (g *Graph) findDropped(flood *Flood) []uint32 {
	var lost []uint32
	for i := range g.Blocks {
		if g.Blocks[i].State.IsLost() {
			lost = append(lost, uint32(i))
		}
	}
	slices.SortFunc(lost, func(a, b uint32) int {
		return cmp.Or(cmp.Compare(g.Blocks[a].Owner, g.Blocks[b].Owner), cmp.Compare(a, b))
	})
	// No block that starts a flood can be reached from an earlier one. So of those, backwards, only the dropped ones start another.
	starts := slices.Clone(lost)
	for range 2 {
		starts = slices.DeleteFunc(starts, func(block uint32) bool {
			wasReached := g.Blocks[block].has(visited)
			flood.From(Link(block), g.visit)
			return wasReached
		})
		slices.Reverse(starts)
		g.forgetVisits()
	}
	for _, block := range starts {
		g.Blocks[block].marks |= dropped
	}
	for _, block := range lost {
		for _, link := range g.linksOf(block) {
			if to := &g.Blocks[link.Block()]; to.has(dropped) {
				to.marks |= onRing
				g.Blocks[block].marks |= closesRing
			}
		}
	}
	return starts
}

// preferFirmPointers drops each pointer into a block's middle, and each weak root, that is not needed to reach the block.
func (g *Graph) preferFirmPointers(flood *Flood, droppedBlocks []uint32) {
	g.markStarts()
	w := weighing{Graph: g, flood: flood}
	for _, block := range droppedBlocks {
		flood.From(Link(block), w.enter)
	}
	w.spreadFrom(g.Doubtful, false)
	w.spreadFrom(g.Roots, false)
	g.Roots = slices.DeleteFunc(g.Roots, func(r Root) bool { return r.IsWeak && g.Blocks[r.To.Block()].has(visited) })
	for _, root := range g.Roots {
		if root.IsWeak && root.To.isToStart() {
			g.Blocks[root.To.Block()].marks |= hasStart
		}
	}
	w.spreadFrom(g.Roots, true)
	g.forgetVisits()

	counts := func(link Link) bool { return link.isToStart() || g.Blocks[link.Block()].has(byMiddle) }
	g.keepLinks(func(_ *Block, link Link) bool { return counts(link) })
	g.Roots = slices.DeleteFunc(g.Roots, func(r Root) bool { return !counts(r.To) })
	g.Doubtful = slices.DeleteFunc(g.Doubtful, func(r Root) bool { return !counts(r.To) })
}

func (g *Graph) markStarts() {
	note := func(link Link) {
		if link.isToStart() {
			g.Blocks[link.Block()].marks |= hasStart
		}
	}
	for _, link := range g.links {
		note(link)
	}
	for _, roots := range [][]Root{g.Roots, g.Doubtful} {
		for _, root := range roots {
			if !root.IsWeak {
				note(root.To)
			}
		}
	}
}

// A weighing visits the blocks, and follows a pointer into a middle only when no other is left to try.
type weighing struct {
	*Graph
	flood  *Flood
	putOff []Link
}

func (w *weighing) enter(link Link) bool {
	b := &w.Blocks[link.Block()]
	switch {
	case b.has(visited):
		return false
	case link.isToStart():
	case b.has(hasStart):
		w.putOff = append(w.putOff, link)
		return false
	default:
		b.marks |= byMiddle
	}
	return w.visit(link)
}

func (w *weighing) spreadFrom(roots []Root, weak bool) {
	for _, root := range roots {
		if root.IsWeak == weak {
			w.flood.From(root.To, w.enter)
		}
	}
	for i := 0; i < len(w.putOff); i++ { // the pointers to its start lie in what it leads to itself
		w.Blocks[w.putOff[i].Block()].marks &^= hasStart
		w.flood.From(w.putOff[i], w.enter)
	}
	w.putOff = nil
}
