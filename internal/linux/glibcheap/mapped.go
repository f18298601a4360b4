package glibcheap

import (
	"fmt"
	"slices"
	"strings"

	"nativehook/internal/linux/pages"
)

// A large block has a mapping to itself, and is in no list. So such mappings are known by their first
// words, and have to add up to the allocator's count of their bytes.

// findMapped returns those blocks.
func (r *reading) findMapped(main arena, arenas []stretch) (found []stretch, err error) {
	expected, isKnown := r.mappedBytes(main, arenas)
	total, next := uint64(0), uint64(0)
	for i := range r.Regions {
		region := &r.Regions[i]
		isArena := slices.ContainsFunc(arenas, func(s stretch) bool { return s.Start < region.End && region.End <= alignUp(s.End, r.PageSize) })
		isAnonymous := region.IsAnonymous() || strings.HasPrefix(region.Path, "[anon: glibc: malloc")
		if isKnown && total == expected || !isAnonymous || isArena && region.Start%r.heapAlignment() == 0 || region.RSS+region.Swap == 0 {
			continue
		}
		runs, err := r.Written(region)
		if err != nil {
			return nil, err
		}
		for _, run := range runs {
			for page := max(run.Start, next); page < run.End; page = max(page+r.PageSize, next) {
				if s, isBlock := r.mappedAt(page); isBlock && !slices.ContainsFunc(arenas, s.overlaps) {
					found, total, next = append(found, s), total+s.End-s.Start, s.End
				}
			}
		}
	}
	if isKnown && total != expected {
		return nil, fmt.Errorf("the allocator has mapped %d bytes for large blocks, and %d were found", expected, total)
	}
	return found, nil
}

func (s stretch) overlaps(other stretch) bool { return s.Start < other.End && other.Start < s.End }

// mappedBytes reads struct malloc_par, in which that count lies two words before the start of the main arena's memory.
func (r *reading) mappedBytes(main arena, arenas []stretch) (bytes uint64, isKnown bool) {
	if r.at(r.fieldOf(main, systemBytesField)) == 0 {
		return 0, false
	}
	for at := main.home.Start + 2*r.word; at < min(main.home.End, main.home.Start+mostLibcData); at += r.word {
		isInArena := main.start <= at && at < r.fieldOf(main, fieldsFromNext)
		if r.at(at) != arenas[0].Start || isInArena {
			continue
		}
		if now, most := r.at(at-2*r.word), r.at(at-r.word); now <= most && (now|most)%r.PageSize == 0 {
			return now, true
		}
	}
	return 0, false
}

// mappedAt returns the block whose mapping begins at a page. An aligned one has a second header, further in.
func (r *reading) mappedAt(page uint64) (stretch, bool) {
	end, isBlock := r.endOfMapped(page, 0)
	if !isBlock {
		return stretch{}, false
	}
	overhead := 2 * r.word
	s := stretch{Span: pages.Span{Start: page, End: end}, first: page + overhead, mapped: true}
	const largestAlignment = 1 << 48 // the size may be any number that a program has left there
	for alignment := 2 * overhead; alignment < min(end-page, largestAlignment); alignment *= 2 {
		nearest := alignUp(page+overhead, alignment)
		for _, block := range []uint64{nearest, nearest + alignment} { // the nearest may leave too little room before it
			if ownEnd, isAligned := r.endOfMapped(page, block-overhead-page); isAligned && block < end {
				s.first, s.End = block, ownEnd
				return s, r.isPrivate(s.Span)
			}
		}
	}
	return s, r.isPrivate(s.Span)
}

// endOfMapped reads a header that gives its own distance from the mapping's start. From 2.43 its size leaves the header out.
func (r *reading) endOfMapped(page, offset uint64) (end uint64, isBlock bool) {
	header := r.at(page + offset + r.word)
	size := header &^ sizeFlags
	end = alignUp(page+offset+size, r.PageSize)
	slack := end - (page + offset + size)
	return end, header&sizeFlags == isMapped && r.at(page+offset) == offset && size > 0 && end > page && (slack == 0 || slack == 2*r.word)
}
