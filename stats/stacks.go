package stats

import (
	"math/bits"
	"slices"
)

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
	// FrameLimit, unless 0, is above every valid frame id. Others are left out, and counted in Invalid.
	FrameLimit, Invalid uint32

	nodes []node
	index []StackID // open-addressed by path hash; 0 is empty
	shift uint8
}

func newStacks() Stacks {
	s := Stacks{nodes: newTable[node](256)[:Roots]}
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
	at := len(path)
	if at+len(frames) > cap(path) {
		path = slices.Grow(path, len(frames))
	}
	path = path[:at+len(frames)]
	for {
		known := s.follow(path[at-1], path[at:], frames)
		if known == len(frames) {
			return path
		}
		at, frames = at+known, frames[known:]
		path[at] = s.findOrAdd(path[at-1], frames[0])
		at, frames = at+1, frames[1:]
	}
}

// follow fills path with the nodes for as many frames as are found at the first probe.
func (s *Stacks) follow(id StackID, path []StackID, frames []uint32) int {
	nodes, index, shift, hash := s.nodes, s.index, s.shift&31, s.nodes[id].hash
	path = path[:len(frames)]
	for i, frame := range frames {
		hash = pathHash(hash, frame)
		found := index[hash>>shift]
		if n := &nodes[found]; n.caller != id || n.frame != frame || frame == 0 {
			return i
		}
		id, path[i] = found, found
	}
	return len(frames)
}

func (s *Stacks) findOrAdd(caller StackID, frame uint32) StackID {
	if frame == 0 {
		return caller
	}
	want := node{caller: caller, frame: frame, hash: pathHash(s.nodes[caller].hash, frame)}
	mask := uint32(len(s.index) - 1)
	slot := want.hash >> s.shift
	for ; s.index[slot] != 0; slot = (slot + 1) & mask {
		if n := &s.nodes[s.index[slot]]; n.caller == want.caller && n.frame == want.frame {
			return s.index[slot]
		}
	}
	if want.frame > s.FrameLimit-1 {
		s.Invalid++
		return want.caller
	}
	id := StackID(len(s.nodes))
	s.nodes = appendTo(s.nodes, want)
	s.index[slot] = id
	// A sparse index makes the first probe nearly always right; a huge one saves memory instead.
	if used := len(s.nodes); used*2 > len(s.index) || used < 1<<16 && used*4 > len(s.index) {
		s.reindex(2 * len(s.index))
	}
	return id
}

func (s *Stacks) reindex(slots int) {
	discard(&s.index)
	s.index, s.shift = newTable[StackID](slots), uint8(32-bits.TrailingZeros(uint(slots)))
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
