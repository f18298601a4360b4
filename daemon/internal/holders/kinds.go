package holders

import (
	"math/bits"

	"nativehook/daemon/internal/feature"
	"nativehook/internal/heapgraph"
	"nativehook/internal/stacks"
	"nativehook/stats"
)

// A kind is what blocks must share to be summed.
type kind struct {
	site  uint32
	class uint16
	size  uint16 // see sizeClass; only where neither a stack nor a class tells blocks apart
}

// kinds has for each site the first whose stack is the same, but for recursion. A tree that is built by a
// function that calls itself has a stack for each of its nodes.
type kinds []uint32

func newKinds(parts feature.Parts) kinds {
	all := make(kinds, parts.Heap.SiteCount()+1)
	straight := straightener{Table: parts.Frames.Table().Stacks, known: map[stacks.ID]*step{}, steps: map[step]*step{}}
	firstWith := map[*step]uint32{}
	for site := 1; site < len(all); site++ {
		id := stats.SiteID(site)
		if parts.Heap.Site(id).Type != stats.Malloc || parts.Heap.Observed(id).LiveAllocations == 0 {
			continue
		}
		stack := straight.of(parts.Heap.Site(id).Stack)
		if firstWith[stack] == 0 {
			firstWith[stack] = uint32(site)
		}
		all[site] = firstWith[stack]
	}
	return all
}

func (k kinds) of(b *heapgraph.Block) kind {
	if b.Owner == 0 && b.Class == 0 {
		return kind{size: sizeClass(b.Size)}
	}
	return kind{site: k[b.Owner], class: b.Class}
}

// sizeClass keeps small sizes apart, since each is likely to be one type's. Larger ones share a class with those within a quarter.
func sizeClass(size uint64) uint16 {
	const exact = 1024
	if size <= exact {
		return uint16(size)
	}
	length := bits.Len64(size)
	return uint16(exact + 4*length + int(size>>(length-3)&3))
}

// A step is a stack in which no frame comes twice.
type step struct {
	caller *step
	frame  uint32
}

// A straightener cuts the loops out of stacks.
type straightener struct {
	*stacks.Table
	known map[stacks.ID]*step
	steps map[step]*step
}

func (s *straightener) of(stack stacks.ID) *step {
	const farthestLoop = 64 // keeps the cost of a deep stack in proportion
	if known, isKnown := s.known[stack]; isKnown || stack < stacks.Roots {
		return known
	}
	frame, callerID := s.Node(stack)
	next := step{s.of(callerID), frame}
	for earlier, distance := next.caller, 0; earlier != nil && distance < farthestLoop; earlier, distance = earlier.caller, distance+1 {
		if earlier.frame == frame {
			next = *earlier
			break
		}
	}
	if s.steps[next] == nil {
		s.steps[next] = &next
	}
	s.known[stack] = s.steps[next]
	return s.steps[next]
}
