package stats

import "math/bits"

// StackID names a node of a Stacks table, and so the stack whose innermost frame it is.
type StackID uint32

// Roots is how many ids stand for an empty stack. The caller gives them their
// meaning, such as why unwinding ended, so that a cut stack differs from a whole one.
const Roots = 32

type node struct {
	caller StackID
	frame  uint32
	hash   uint32 // of the whole path from the root
	site   SiteID // of its plain heap blocks, saving a lookup for each
}

// Stacks is the unique stack table: a prefix tree of frame ids in a flat array.
type Stacks struct {
	nodes []node
	index []StackID // open-addressed by path hash; 0 is empty
	shift uint8
}

func newStacks() Stacks {
	s := Stacks{nodes: make([]node, Roots, 256)}
	for i := range s.nodes {
		s.nodes[i].hash = pathHash(1, uint32(i))
	}
	s.reindex(1024)
	return s
}

func pathHash(caller, frame uint32) uint32 {
	return (bits.RotateLeft32(caller, 15) ^ frame) * 0x9e3779b1
}

// Extend appends to path, which holds a root and then a node for each frame of a
// stack, the nodes for more frames, outermost first. Frame 0 adds nothing to the
// stack and repeats the node before it.
//
// Slots are found by the hash of the frames and not by the caller's id, so the
// processor can fetch all of them at once.
func (s *Stacks) Extend(path []StackID, frames []uint32) []StackID {
	id := path[len(path)-1]
	hash := s.nodes[id].hash
	for _, frame := range frames {
		if frame != 0 {
			hash = pathHash(hash, frame)
			found := s.index[hash>>(s.shift&31)]
			if n := &s.nodes[found]; n.caller != id || n.frame != frame {
				found = s.findOrAdd(node{caller: id, frame: frame, hash: hash})
			}
			id = found
		}
		path = append(path, id)
	}
	return path
}

func (s *Stacks) findOrAdd(want node) StackID {
	mask := uint32(len(s.index) - 1)
	slot := want.hash >> s.shift
	for ; s.index[slot] != 0; slot = (slot + 1) & mask {
		if n := &s.nodes[s.index[slot]]; n.caller == want.caller && n.frame == want.frame {
			return s.index[slot]
		}
	}
	id := StackID(len(s.nodes))
	s.nodes = append(s.nodes, want)
	s.index[slot] = id
	// A sparse index makes the first probe nearly always right; a huge one saves memory instead.
	if used := len(s.nodes); used*2 > len(s.index) || used < 1<<16 && used*8 > len(s.index) {
		s.reindex(2 * len(s.index))
	}
	return id
}

func (s *Stacks) reindex(slots int) {
	s.index, s.shift = make([]StackID, slots), uint8(32-bits.TrailingZeros(uint(slots)))
	for id := Roots; id < len(s.nodes); id++ {
		slot := int(s.nodes[id].hash >> s.shift)
		for s.index[slot] != 0 {
			slot = (slot + 1) & (slots - 1)
		}
		s.index[slot] = StackID(id)
	}
}

// Node returns the innermost frame of a stack that is not a root, and the rest of it.
func (s *Stacks) Node(id StackID) (frame uint32, caller StackID) {
	return s.nodes[id].frame, s.nodes[id].caller
}

// Frames appends a stack's frames, innermost first, and also returns its root.
func (s *Stacks) Frames(id StackID, frames []uint32) ([]uint32, StackID) {
	for ; id >= Roots; id = s.nodes[id].caller {
		frames = append(frames, s.nodes[id].frame)
	}
	return frames, id
}
