package stats

import (
	"math/bits"
	"slices"

	"nativehook/internal/event"
)

// StackID names a node of a Stacks table, and so the stack whose innermost frame it is.
type StackID uint32

// Roots is how many ids stand for an empty stack. The caller gives them their
// meaning, such as why unwinding ended, so that a cut stack differs from a whole one.
const Roots = 32

type node struct {
	caller StackID
	frame  uint32
	site   SiteID // of its plain heap blocks, saving a lookup for each
}

// Stacks is the unique stack table: a prefix tree of frame ids in a flat array.
//
// A new stack's new frames are added together, so most nodes lie right after their
// caller. Only the others, at most one for each stack, are in the index.
type Stacks struct {
	// FrameLimit, unless 0, is above every valid frame id. Others are left out, and counted in Invalid.
	FrameLimit, Invalid uint32

	nodes    []node
	branches []StackID // open-addressed by caller and frame; 0 is empty
	branched int
	whole    wholeStacks
	interned path
	learned  []uint32 // the frame for each id from event.FirstLearned
}

func newStacks() Stacks {
	return Stacks{nodes: newTable[node](256)[:Roots], branches: newTable[StackID](1024), whole: newWholeStacks()}
}

func (s *Stacks) close() {
	discard(&s.nodes)
	discard(&s.branches)
	discard(&s.whole.slots)
}

// Intern returns the stack that has these frames, outermost first, after a root.
func (s *Stacks) Intern(root StackID, frames []uint32) StackID {
	p, kept := &s.interned, 0
	if len(p.nodes) == 0 || p.nodes[0] != root {
		s.restart(p, root)
	}
	for kept < min(len(frames), len(p.frames)) && frames[kept] == p.frames[kept] {
		kept++
	}
	return s.move(p, kept, frames[kept:])
}

// Extend appends to path, which holds a root and then a node for each frame of a
// stack, the nodes for more frames, outermost first. Frame 0 adds nothing to the
// stack and repeats the node before it.
func (s *Stacks) Extend(path []StackID, frames []uint32) []StackID {
	id := path[len(path)-1]
	path = slices.Grow(path, len(frames))
	for _, frame := range frames {
		if number := frame - event.FirstLearned; number < uint32(len(s.learned)) {
			frame = s.learned[number]
		}
		switch next := id + 1; {
		case frame == 0:
		case int(next) < len(s.nodes) && s.nodes[next].caller == id && s.nodes[next].frame == frame:
			id = next
		case frame > s.FrameLimit-1:
			s.Invalid++
		case int(next) == len(s.nodes): // the newest node has no callee yet
			id = s.add(id, frame)
		default:
			id = s.branch(id, frame)
		}
		path = append(path, id)
	}
	return path
}

// Alias makes the id event.FirstLearned+number, which a client has given, stand for a frame.
func (s *Stacks) Alias(number, frame uint32) {
	for next := uint32(len(s.learned)); next <= number; next++ {
		s.learned = append(s.learned, event.FirstLearned+next) // threads log their numbers out of order
	}
	s.learned[number] = frame
}

func (s *Stacks) add(caller StackID, frame uint32) StackID {
	s.nodes = appendTo(s.nodes, node{caller: caller, frame: frame})
	return StackID(len(s.nodes) - 1)
}

// branch finds or adds a node that does not lie right after its caller.
func (s *Stacks) branch(caller StackID, frame uint32) StackID {
	slot := s.branchSlot(caller, frame)
	if *slot != 0 {
		return *slot
	}
	id := s.add(caller, frame)
	*slot = id
	s.branched++
	if 3*s.branched > len(s.branches) {
		s.reindex(2 * len(s.branches))
	}
	return id
}

func (s *Stacks) branchHome(caller StackID, frame uint32) int {
	return int((uint64(caller)<<32 | uint64(frame)) * golden >> (bits.LeadingZeros64(uint64(len(s.branches)-1)) & 63))
}

func (s *Stacks) branchSlot(caller StackID, frame uint32) *StackID {
	for i := s.branchHome(caller, frame); ; i = (i + 1) & (len(s.branches) - 1) {
		if id := s.branches[i]; id == 0 || s.nodes[id].caller == caller && s.nodes[id].frame == frame {
			return &s.branches[i]
		}
	}
}

func (s *Stacks) reindex(slots int) {
	discard(&s.branches)
	s.branches = newTable[StackID](slots)
	for id := StackID(Roots); int(id) < len(s.nodes); id++ {
		if n := &s.nodes[id]; n.caller != id-1 {
			i := s.branchHome(n.caller, n.frame)
			for s.branches[i] != 0 {
				i = (i + 1) & (slots - 1)
			}
			s.branches[i] = id
		}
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
