// Package holders turns the pointers of a leak check into a small tree that says what holds each block.
//
// A Survey is made while the process stands still, and takes all that is needed of it and of the loop.
// The rest may then run on any goroutine. No block's contents are kept.
package holders

import (
	"io"
	"time"

	"nativehook/daemon/internal/feature"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/reach"
)

// A Survey is what is known of the memory in which the roots lie, and of the blocks' stacks.
type Survey struct {
	found   *reach.Result
	places  *places
	kinds   kinds
	elapsed time.Duration
	// skipsUnrecorded is for a forked child, whose inherited blocks are counted in its parent.
	skipsUnrecorded bool
}

// NewSurvey looks at a stopped process.
func NewSurvey(parts feature.Parts, threads []reach.Thread, memory io.ReaderAt, found *reach.Result) *Survey {
	return &Survey{
		found:           found,
		places:          newPlaces(parts, threads, memory, found),
		kinds:           newKinds(parts),
		elapsed:         parts.Subject.Elapsed(),
		skipsUnrecorded: parts.Subject.IsForked,
	}
}

// Holders comes after the graph's Classify. Its sites have the heap's ids.
func (s *Survey) Holders() *pb.Holders {
	s.places.markWeak(s.found.Roots)
	dominance := s.found.Dominance()
	defer dominance.Close()
	sources := findSources(s.found.Graph, s.places)
	defer sources.close()

	t, types := newTree(), newTypes()
	nodeAt := dominance.Holders // each entry is replaced once it has been read
	for i := 1; i < len(dominance.Order); i++ {
		number := dominance.Order[i]
		block := &s.found.Blocks[number]
		kind := s.kinds.of(block)
		above := nodeAt[dominance.Holders[i]]
		if dominance.Holders[i] == 0 {
			above = t.holderNode(sources.holderOf(number, kind))
		}
		nodeAt[i] = above
		if block.Owner != 0 || !s.skipsUnrecorded {
			nodeAt[i] = t.add(above, kind, block)
			types.add(block)
		}
	}
	m := &pb.Holders{ElapsedNs: uint64(s.elapsed)}
	stored := newStore(m, s.found.Classes, sources)
	stored.addTree(t)
	stored.addTypes(types)
	return m
}
