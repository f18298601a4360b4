package holders

import (
	"cmp"
	"maps"
	"slices"

	"nativehook/internal/formats/pb"
)

// What is stored stays under a megabyte. The largest of each are kept, and the rest is summed.
const (
	storedHolders    = 1000
	storedNodes      = 10_000
	storedTypes      = 2000
	storedClassBytes = 256 << 10
	longestName      = 200
)

// A store fills in the message.
type store struct {
	*pb.Holders
	sources    *sources
	allClasses []string
	classes    map[uint16]uint32
	classBytes int
	modules    map[*module]uint32
	places     map[place]uint32
}

func newStore(m *pb.Holders, classes []string, s *sources) *store {
	m.Held, m.Types = new(pb.HeldBlocks), new(pb.BlockTypes)
	return &store{Holders: m, sources: s, allClasses: classes, classes: map[uint16]uint32{}, modules: map[*module]uint32{}, places: map[place]uint32{}}
}

// addTree stores the nodes from the largest down. None is larger than its parent, so the parent is there first.
func (s *store) addTree(whole *tree) {
	t := pruned(whole)
	bytes, blocks := t.retained()
	holderOf, rowOf := make([]uint32, len(t.nodes)), make([]uint32, len(t.nodes))
	for _, i := range largestFirst(bytes, blocks) {
		n := &t.nodes[i]
		if n.depth == 0 {
			holderOf[i] = s.addHolder(n)
			continue
		}
		holderOf[i] = holderOf[n.parent]
		rows := s.Held
		rows.Holder = append(rows.Holder, holderOf[i])
		rows.Parent = append(rows.Parent, rowOf[n.parent])
		rows.Site = append(rows.Site, n.site)
		rows.Class = append(rows.Class, s.classNumber(n.class))
		rows.Blocks = append(rows.Blocks, n.blocks)
		rows.Bytes = append(rows.Bytes, n.bytes)
		rows.ByMiddle = append(rows.ByMiddle, n.byMiddle)
		rows.ClosesRing = append(rows.ClosesRing, n.closesRing)
		rows.IsRest = append(rows.IsRest, n.isRest)
		rowOf[i] = uint32(len(rows.Holder))
	}
}

// largestFirst returns the nodes that have any block beneath them.
func largestFirst(bytes, blocks []uint64) (order []uint32) {
	for i := 1; i < len(bytes); i++ {
		if blocks[i] > 0 {
			order = append(order, uint32(i))
		}
	}
	slices.SortStableFunc(order, func(a, b uint32) int { return cmp.Compare(bytes[b], bytes[a]) })
	return order
}

// pruned returns a tree in which the smaller nodes are summed under the nearest that stays.
func pruned(whole *tree) *tree {
	t := newTree()
	moved, isKept := make([]uint32, len(whole.nodes)), make([]bool, len(whole.nodes))
	for rank, i := range largestFirst(whole.retained()) {
		n := whole.nodes[i]
		switch {
		case n.depth == 0:
			isKept[i] = len(t.holders) < storedHolders && !n.holder.isRest
			if !isKept[i] {
				n.holder = n.holder.rest()
			}
			moved[i] = t.holderNode(n.holder)
			t.nodes[moved[i]].dropped += n.dropped
		case isKept[n.parent] && rank < storedNodes && !n.isRest:
			n.parent, isKept[i] = moved[n.parent], true
			moved[i] = t.newNode(n)
		default:
			moved[i] = moved[n.parent]
			if !t.nodes[moved[i]].isRest {
				moved[i] = t.restUnder(moved[i])
			}
			t.nodes[moved[i]].blocks += n.blocks
			t.nodes[moved[i]].bytes += n.bytes
		}
	}
	return t
}

func (s *store) addHolder(n *node) uint32 {
	h := &pb.Holder{Kind: n.holder.kind, Dropped: n.dropped, IsRest: n.holder.isRest}
	if h.Kind == pb.HolderKind_ROOTS && !h.IsRest {
		var chief []place
		chief, h.HasMore = s.sources.chiefPlaces(n.holder)
		for _, p := range chief {
			h.Places = append(h.Places, s.placeNumber(p))
		}
		h.Places = slices.Compact(h.Places)
	}
	s.Holders.Holders = append(s.Holders.Holders, h)
	return uint32(len(s.Holders.Holders))
}

func (s *store) placeNumber(p place) uint32 {
	p.lastAddress = 0
	if s.places[p] != 0 {
		return s.places[p]
	}
	m := &pb.Place{Kind: p.of.kind, Module: s.moduleNumber(p.of.module), Address: p.address, Name: shortened(p.of.name), Site: p.of.site}
	if f := p.frame; f != nil {
		m.Module, m.Address, m.Thread, m.Name = s.moduleNumber(f.module), f.address, m.Name, nil
		m.Tid = uint32(p.of.start)
		if f.module != nil {
			function, _ := f.module.file.Symbol(f.address)
			m.Name = shortened(function.Name)
		}
	}
	s.Places = append(s.Places, m)
	s.places[p] = uint32(len(s.Places))
	return s.places[p]
}

func shortened(name string) []byte { return []byte(name[:min(len(name), longestName)]) }

func (s *store) moduleNumber(m *module) uint32 {
	if m != nil && s.modules[m] == 0 {
		s.Modules = append(s.Modules, &pb.Module{Path: []byte(m.path), BuildId: slices.Clone(m.file.BuildID())})
		s.modules[m] = uint32(len(s.Modules))
	}
	return s.modules[m]
}

func (s *store) classNumber(class uint16) uint32 {
	if class != 0 && s.classes[class] == 0 && s.classBytes < storedClassBytes {
		name := shortened(s.allClasses[class])
		s.Classes, s.classBytes = append(s.Classes, name), s.classBytes+len(name)
		s.classes[class] = uint32(len(s.Classes))
	}
	return s.classes[class]
}

func (s *store) addTypes(all types) {
	keys := slices.SortedFunc(maps.Keys(all), func(a, b typeKey) int {
		return cmp.Or(cmp.Compare(all[b].bytes, all[a].bytes), cmp.Compare(a.class, b.class), cmp.Compare(a.size, b.size))
	})
	rows := s.Types
	for i, key := range keys {
		if i >= storedTypes {
			key = typeKey{}
		}
		if i <= storedTypes {
			rows.Class = append(rows.Class, s.classNumber(key.class))
			rows.Size = append(rows.Size, key.size)
			rows.Blocks = append(rows.Blocks, 0)
			rows.Bytes = append(rows.Bytes, 0)
		}
		rows.Blocks[len(rows.Blocks)-1] += all[keys[i]].blocks
		rows.Bytes[len(rows.Bytes)-1] += all[keys[i]].bytes
	}
}
