// Package stacks gives each distinct call stack of a process one id.
//
// It knows a frame only as a number. A Table belongs to one goroutine, and its memory grows with
// the distinct stacks and the running threads.
package stacks

import (
	"math/bits"
	"slices"

	"nativehook/internal/event"
	"nativehook/internal/tables"
)

// ID names a node of a Table, and so the stack whose innermost frame it is.
type ID uint32

// Roots is how many ids stand for an empty stack. The caller gives them their
// meaning, such as why unwinding ended, so that a cut stack differs from a whole one.
const Roots = 32

type node struct {
	caller ID
	frame  uint32
}

// A Table is the unique stack table: a prefix tree of frame ids in a flat array.
//
// A new stack's new frames are added together, so most nodes lie right after their
// caller. Only the others, at most one for each stack, are in the index.
type Table struct {
	// FrameLimit, unless 0, is above every valid frame id. Others are left out, and counted in Invalid.
	FrameLimit, Invalid uint32

	nodes    []node
	branches []ID // open-addressed by caller and frame; 0 is empty
	branched int
	whole    wholeStacks
	interned path
	learned  []uint32 // the frame for each id from event.FirstLearned

	threads threads
	broken  labeled
	walked  [event.LongestRun]walked // scratch, for a run
}

// NewTable returns an empty Table, which must be closed.
func NewTable() *Table {
	return &Table{
		nodes:    tables.New[node](256)[:Roots],
		branches: tables.New[ID](1024),
		whole:    newWholeStacks(),
		threads:  threads{byTID: map[uint32]*thread{}},
		broken:   labeled{stack: Broken},
	}
}

// MemoryBytes returns about how much memory the Table takes.
func (s *Table) MemoryBytes() uint64 {
	const threadEntry = 1024
	return tables.Bytes(s.nodes) + tables.Bytes(s.branches) + tables.Bytes(s.whole.slots) + uint64(len(s.threads.byTID))*threadEntry
}

// Close gives back the memory.
func (s *Table) Close() {
	tables.Discard(&s.nodes)
	tables.Discard(&s.branches)
	tables.Discard(&s.whole.slots)
}

// Intern returns the stack that has these frames, outermost first, after a root.
func (s *Table) Intern(root ID, frames []uint32) ID {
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
func (s *Table) Extend(path []ID, frames []uint32) []ID {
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
func (s *Table) Alias(number, frame uint32) {
	for next := uint32(len(s.learned)); next <= number; next++ {
		s.learned = append(s.learned, event.FirstLearned+next) // threads log their numbers out of order
	}
	s.learned[number] = frame
}

func (s *Table) add(caller ID, frame uint32) ID {
	s.nodes = tables.Append(s.nodes, node{caller: caller, frame: frame})
	return ID(len(s.nodes) - 1)
}

// branch finds or adds a node that does not lie right after its caller.
func (s *Table) branch(caller ID, frame uint32) ID {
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

func (s *Table) branchHome(caller ID, frame uint32) int {
	return int((uint64(caller)<<32 | uint64(frame)) * tables.Golden >> (bits.LeadingZeros64(uint64(len(s.branches)-1)) & 63))
}

func (s *Table) branchSlot(caller ID, frame uint32) *ID {
	for i := s.branchHome(caller, frame); ; i = (i + 1) & (len(s.branches) - 1) {
		if id := s.branches[i]; id == 0 || s.nodes[id].caller == caller && s.nodes[id].frame == frame {
			return &s.branches[i]
		}
	}
}

func (s *Table) reindex(slots int) {
	tables.Discard(&s.branches)
	s.branches = tables.New[ID](slots)
	for id := ID(Roots); int(id) < len(s.nodes); id++ {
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
func (s *Table) Node(id ID) (frame uint32, caller ID) {
	return s.nodes[id].frame, s.nodes[id].caller
}

// Frames appends a stack's frames, innermost first, and also returns its root.
func (s *Table) Frames(id ID, frames []uint32) ([]uint32, ID) {
	for ; id >= Roots; id = s.nodes[id].caller {
		frames = append(frames, s.nodes[id].frame)
	}
	return frames, id
}
