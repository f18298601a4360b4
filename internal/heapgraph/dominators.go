package heapgraph

import "nativehook/internal/tables"

// A Dominance says what holds each block: the nearest other block without which nothing would lead to it.
type Dominance struct {
	// Order has every block, each after the one that holds it. Entry 0 is none.
	Order []uint32
	// Holders has, for each place in Order, the place of the block that holds it, or 0 if no block does.
	Holders []uint32
}

// Close gives back the memory.
func (d *Dominance) Close() {
	tables.Discard(&d.Order)
	tables.Discard(&d.Holders)
}

// DominanceBytes returns about how much memory the graph takes while Dominance runs.
func (g *Graph) DominanceBytes() uint64 { return 44*uint64(len(g.Blocks)) + 8*uint64(len(g.links)) }

// Dominance comes after Classify. It leaves in the graph only the pointers that count as holding.
func (g *Graph) Dominance() *Dominance {
	g.separateStates()
	flood := g.NewFlood()
	droppedBlocks := g.findDropped(flood)
	g.preferFirmPointers(flood, droppedBlocks)
	flood.Close()

	entries := func(yield func(uint32)) {
		for _, roots := range [][]Root{g.Roots, g.Doubtful} {
			for _, root := range roots {
				yield(root.To.Block())
			}
		}
		for i := range g.Blocks {
			if b := &g.Blocks[i]; b.has(dropped) || b.State == OfAllocator {
				yield(uint32(i))
			}
		}
	}
	s := newSearch(g)
	defer s.close()
	entries(s.descend)
	s.listOtherWays(entries)
	s.findDominators()
	return &Dominance{Order: s.order, Holders: s.dominator}
}

// A search is the algorithm of Lengauer and Tarjan, with path compression. Blocks are numbered from 1 in
// depth-first order, and 0 stands for all roots. To spare memory, three tables serve two purposes in turn.
type search struct {
	*Graph
	order    []uint32
	ancestor []uint32 // at first the parent in the search
	// At first, by block, its number. Then the block with the least semidominator on the way to the ancestor.
	label []uint32
	// At first where a block's next link is, and then where its other ways begin. At last its semidominator.
	semi []uint32
	// Until it is known, a list: of the blocks that wait for this one, and then of those that wait with it.
	dominator []uint32
	otherWays []uint32 // the blocks that point to each, less its parent
	path      []uint32
}

func newSearch(g *Graph) *search {
	table := func() []uint32 { return tables.New[uint32](len(g.Blocks) + 1) }
	return &search{Graph: g, order: table()[:1], ancestor: table(), label: table(), semi: table(), dominator: table(), path: newList[uint32]()}
}

func (s *search) close() {
	for _, table := range []*[]uint32{&s.ancestor, &s.label, &s.semi, &s.otherWays, &s.path} {
		tables.Discard(table)
	}
}

// descend numbers what a block leads to. It needs no stack, however long a list is.
func (s *search) descend(entry uint32) {
	numbers, nextLink := s.label, s.semi
	enter := func(block, parent uint32) uint32 {
		number := uint32(len(s.order))
		s.order = append(s.order, block)
		numbers[block], s.ancestor[number], nextLink[number] = number, parent, s.first[block]
		return number
	}
	if numbers[entry] != 0 {
		return
	}
	for at := enter(entry, 0); at != 0; {
		if nextLink[at] == s.first[s.order[at]+1] {
			at = s.ancestor[at]
			continue
		}
		block := s.links[nextLink[at]].Block()
		nextLink[at]++
		if numbers[block] == 0 {
			at = enter(block, at)
		}
	}
}

// listOtherWays sorts the pointers that the search did not follow by the block that they lead to. Most blocks have none.
func (s *search) listOtherWays(entries func(func(uint32))) {
	numbers, start := s.label, s.semi
	eachOtherWay := func(use func(from, to uint32)) {
		consider := func(from, block uint32) {
			if to := numbers[block]; s.ancestor[to] != from {
				use(from, to)
			}
		}
		entries(func(block uint32) { consider(0, block) })
		for block := range s.Blocks {
			for _, link := range s.linksOf(uint32(block)) {
				consider(numbers[block], link.Block())
			}
		}
	}
	clear(start)
	eachOtherWay(func(_, to uint32) { start[to]++ })
	total := uint32(0)
	for i, count := range start {
		total += count
		start[i] = total
	}
	s.otherWays = tables.New[uint32](int(total) + 1)[:total]
	eachOtherWay(func(from, to uint32) {
		start[to]--
		s.otherWays[start[to]] = from
	})
}

func (s *search) findDominators() {
	waiting := s.dominator
	end := uint32(len(s.otherWays))
	for at := uint32(len(s.order) - 1); at > 0; at-- {
		s.settleWaiting(at)
		start, semi := s.semi[at], s.ancestor[at]
		for _, from := range s.otherWays[start:end] {
			if from > at {
				from = s.semi[s.leastAbove(from, at)]
			}
			semi = min(semi, from)
		}
		end = start
		s.semi[at], s.label[at] = semi, at
		if semi == s.ancestor[at] || semi == 0 {
			s.dominator[at] = semi
		} else {
			waiting[at], waiting[semi] = waiting[semi], at
		}
	}
	for at := 1; at < len(s.order); at++ {
		if s.dominator[at] != s.semi[at] {
			s.dominator[at] = s.dominator[s.dominator[at]]
		}
	}
}

// settleWaiting gives each block whose semidominator this is its dominator, or else a block that has the same.
func (s *search) settleWaiting(semi uint32) {
	for block := s.dominator[semi]; block != 0; {
		next := s.dominator[block]
		s.dominator[block] = semi
		if least := s.leastAbove(block, semi); s.semi[least] < semi {
			s.dominator[block] = least
		}
		block = next
	}
}

// leastAbove returns the block with the least semidominator among a block and its ancestors that are numbered above a limit.
func (s *search) leastAbove(block, limit uint32) uint32 {
	for at := block; s.ancestor[at] > limit; at = s.ancestor[at] {
		s.path = tables.Append(s.path, at)
	}
	for i := len(s.path) - 1; i >= 0; i-- {
		at := s.path[i]
		above := s.ancestor[at]
		if s.semi[s.label[above]] < s.semi[s.label[at]] {
			s.label[at] = s.label[above]
		}
		s.ancestor[at] = s.ancestor[above]
	}
	s.path = s.path[:0]
	return s.label[block]
}
