package glibcheap

import (
	"fmt"

	"nativehook/internal/linux/pages"
	"nativehook/internal/tables"
)

// The low bits of a chunk's size.
const (
	belowInUse = 1
	isMapped   = 2
	sizeFlags  = 7
)

// walk adds the blocks of the chunks that are marked as in use.
func (r *reading) walk(s stretch) error {
	if s.mapped {
		r.Blocks = tables.Append(r.Blocks, pages.Span{Start: s.first, End: s.End})
		return nil
	}
	overhead := 2 * r.word
	chunk, header := s.first, r.at(s.first+r.word)
	for chunk != s.top {
		size := header &^ sizeFlags
		if header&isMapped != 0 || size < overhead || size%overhead != 0 || chunk > s.End-overhead || size > s.End-overhead-chunk {
			return fmt.Errorf("the chunk at %#x has no valid size", chunk)
		}
		next := chunk + size
		header = r.at(next + r.word)
		switch {
		case s.top == 0 && header&^sizeFlags == 0 && s.End-next <= 2*overhead: // a filler and an empty header close such a heap
			return nil
		case size == overhead:
			return fmt.Errorf("the heap has a gap at %#x, as when the program moves the break itself", chunk)
		case header&belowInUse != 0:
			r.Blocks = tables.Append(r.Blocks, pages.Span{Start: chunk + overhead, End: next + r.word})
		case r.at(next) != size:
			return fmt.Errorf("the free chunk at %#x has two sizes", chunk)
		}
		chunk = next
	}
	return nil
}

// chunkSize returns that of a block in an arena.
func (r *reading) chunkSize(block pages.Span) uint64 { return block.End - block.Start + r.word }
