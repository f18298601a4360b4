package holders

import (
	"nativehook/internal/formats/pb"
	"nativehook/internal/heapgraph"
	"nativehook/internal/tables"
)

// mostGroups is how many of the variables or threads that share a block are named.
const mostGroups = 4

// A groupSet is a list of groups in ascending order. Set 0 is empty.
type groupSet struct {
	earlier uint32 // the set without its last group
	group   uint32
	place   uint32 // the first of that group
	size    uint8  // one above mostGroups says that there are more
}

// sources says which roots lead to each reachable block.
type sources struct {
	*heapgraph.Graph
	places []place // entry 0 is none
	sets   []groupSet
	// By block.
	setOf, first, last []uint32
}

func findSources(graph *heapgraph.Graph, all *places) *sources {
	table := func() []uint32 { return tables.New[uint32](len(graph.Blocks) + 1) }
	s := &sources{Graph: graph, sets: make([]groupSet, 1), setOf: table(), first: table(), last: table()}
	var roots []placedRoot
	s.places, roots = all.placeRoots(graph)
	flood := graph.NewFlood()
	defer flood.Close()
	flood.ByBlock = s.setOf
	s.spreadGroups(flood, roots)
	flood.ByBlock = s.last
	for i := len(roots) - 1; i >= 0; i-- {
		flood.From(roots[i].to, func(link heapgraph.Link) bool {
			isNew := s.last[link.Block()] == 0
			if isNew {
				s.last[link.Block()] = roots[i].place
			}
			return isNew
		})
	}
	return s
}

func (s *sources) close() {
	tables.Discard(&s.setOf)
	tables.Discard(&s.first)
	tables.Discard(&s.last)
}

// spreadGroups visits a block once for each of the first few groups that lead to it.
func (s *sources) spreadGroups(flood *heapgraph.Flood, roots []placedRoot) {
	var group, firstPlace, current uint32
	var widened map[uint32]uint32 // each set with the current group added
	enter := func(link heapgraph.Link) bool {
		block := link.Block()
		old := s.setOf[block]
		if s.sets[old].group == group || s.sets[old].size > mostGroups {
			return false
		}
		if old == 0 {
			s.first[block] = current
		}
		if widened[old] == 0 {
			widened[old] = uint32(len(s.sets))
			s.sets = append(s.sets, groupSet{earlier: old, group: group, place: firstPlace, size: s.sets[old].size + 1})
		}
		s.setOf[block] = widened[old]
		return true
	}
	for _, root := range roots {
		current = root.place
		if s.places[current].group != group {
			group, firstPlace, widened = s.places[current].group, current, map[uint32]uint32{}
		}
		flood.From(root.to, enter)
	}
}

// holderOf takes a block that no other holds.
func (s *sources) holderOf(number uint32, k kind) holder {
	switch b := &s.Blocks[number]; {
	case b.State == heapgraph.Reachable:
		return holder{kind: pb.HolderKind_ROOTS, groups: s.setOf[number], first: s.first[number], last: s.last[number]}
	case b.State == heapgraph.Unchecked:
		return holder{kind: pb.HolderKind_DOUBTFUL}
	case b.State == heapgraph.OfAllocator:
		return holder{kind: pb.HolderKind_ALLOCATOR}
	case b.LeadsRing():
		return holder{kind: pb.HolderKind_CYCLE, dropped: k}
	case b.IsDropped():
		return holder{kind: pb.HolderKind_DROPPED, dropped: k}
	}
	return holder{kind: pb.HolderKind_SEVERAL_LOST}
}

// chiefPlaces returns where a holder's first root is, one in each group between, and where its last is.
func (s *sources) chiefPlaces(h holder) (chief []place, hasMore bool) {
	last := s.places[h.last]
	last.address = last.lastAddress
	chief = []place{last}
	for set := s.sets[h.groups]; set.size > 1; set = s.sets[set.earlier] {
		if set.group != last.group && set.size < mostGroups {
			chief = append([]place{s.places[set.place]}, chief...)
		}
	}
	return append([]place{s.places[h.first]}, chief...), s.sets[h.groups].size > mostGroups
}
