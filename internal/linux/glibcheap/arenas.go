package glibcheap

import (
	"errors"
	"fmt"
	"slices"

	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/pages"
)

// An arena is a struct malloc_state: a lock, flags, the fast bins of releases before 2.43, the top chunk,
// the last remainder, the bins, a bitmap of them, and then the fields that are counted from next.
type arena struct {
	start uint64
	top   uint64     // the address of the field
	home  pages.Span // the variables of its module; only the main arena has them
}

const (
	fastBins     = 10
	binWords     = 254
	bitmapBytes  = 16
	mostArenas   = 1 << 14
	mostLibcData = 16 << 20
)

// The fields from next on.
const (
	nextField = iota
	_
	_
	systemBytesField
	mostSystemBytesField
	fieldsFromNext
)

func (r *reading) fieldOf(a arena, field uint64) uint64 {
	return a.top + (2+binWords+field)*r.word + bitmapBytes
}

// heapAlignment is that of the heaps of every arena but the main one, and their largest size.
func (r *reading) heapAlignment() uint64 {
	if r.word == 4 {
		return 1 << 20
	}
	return 64 << 20
}

var errNoArena = errors.New("no arena of glibc's allocator was found in use")

// findArenas returns the main arena first. No symbol names that, but its last bin is always empty, and so points at itself.
func (r *reading) findArenas() ([]arena, error) {
	for _, data := range r.libcData() {
		for bin := data.Start; bin < min(data.End, data.Start+mostLibcData); bin += r.word {
			if r.at(bin) != bin-2*r.word || r.at(bin+r.word) != bin-2*r.word {
				continue
			}
			top := bin - binWords*r.word
			withFastBins := fastBins * r.word
			for _, offset := range []uint64{8, 8 + withFastBins, alignUp(12, r.word) + withFastBins} {
				if ring := r.ringOf(arena{top - offset, top, data}); ring != nil {
					return ring, nil
				}
			}
		}
	}
	return nil, errNoArena
}

// libcData returns the initialized variables of the C library, or in a static program those of every module.
func (r *reading) libcData() (data []pages.Span) {
	isStatic := !slices.ContainsFunc(r.Regions, func(region pages.Region) bool { return libraries.IsLibc(region.Path) })
	for _, region := range r.Regions {
		if region.Writable && !region.Shared && region.HasFile() && (isStatic || libraries.IsLibc(region.Path)) {
			data = append(data, pages.Span{Start: region.Start, End: region.End})
		}
	}
	return data
}

// ringOf returns nil unless the list of arenas leads back to the main one.
func (r *reading) ringOf(main arena) []arena {
	ring := []arena{main}
	for len(ring) < mostArenas {
		next := r.at(r.fieldOf(ring[len(ring)-1], nextField))
		if next == main.start {
			return ring
		}
		if heap := next &^ (r.heapAlignment() - 1); next == 0 || r.at(heap) != next { // an arena lies in its own first heap
			break
		}
		ring = append(ring, arena{start: next, top: next + main.top - main.start})
	}
	return nil
}

// A stretch is memory that is cut into chunks from its first to its last.
type stretch struct {
	pages.Span
	first  uint64
	top    uint64 // its last chunk, which is free; 0 in a heap that the arena has left for another
	mapped bool   // it is one block, which begins at first
}

// firstChunk returns the lowest chunk from an address on whose block is aligned.
func (r *reading) firstChunk(from uint64) uint64 { return alignUp(from, 2*r.word) }

// stretchesOf returns an arena's memory, which has to add up to the arena's own figure.
func (r *reading) stretchesOf(a arena) ([]stretch, error) {
	const notContiguous = 2
	lock, flags := r.bytesAt(a.start, 4), r.bytesAt(a.start+4, 4)
	top, total := r.at(a.top), r.at(r.fieldOf(a, systemBytesField))
	end := top + r.at(top+r.word)&^sizeFlags
	switch isMain := a.home != (pages.Span{}); {
	case lock != 0:
		return nil, ErrBusy
	case total > r.at(r.fieldOf(a, mostSystemBytesField)):
		return nil, errors.New("its sizes contradict each other")
	case !isMain:
		return r.heapsOf(a, top, total)
	case total == 0:
		return nil, nil
	case flags&notContiguous != 0:
		return nil, errors.New("it is in pieces, since the program break could not grow")
	case !r.isPrivate(pages.Span{Start: end - total, End: end}):
		return nil, errors.New("its memory is not where it says")
	}
	return []stretch{{Span: pages.Span{Start: end - total, End: end}, first: r.firstChunk(end - total), top: top}}, nil
}

// heapsOf follows an arena's heaps from the newest. Each begins with its arena, the one before, and its size.
func (r *reading) heapsOf(a arena, top, total uint64) (heaps []stretch, err error) {
	oldest := a.start &^ (r.heapAlignment() - 1)
	headerBytes := a.start - oldest
	for heap := top &^ (r.heapAlignment() - 1); heap != 0; heap, top = r.at(heap+r.word), 0 {
		size := r.at(heap + 2*r.word)
		s := stretch{Span: pages.Span{Start: heap, End: heap + size}, first: r.firstChunk(heap + headerBytes), top: top}
		if r.at(heap) != a.start || size < r.PageSize || size > min(total, r.heapAlignment()) || !r.isPrivate(s.Span) || len(heaps) == mostArenas {
			return nil, fmt.Errorf("its heap at %#x is not recognised", heap)
		}
		if heap == oldest {
			s.first = r.firstChunk(r.fieldOf(a, fieldsFromNext))
		}
		heaps, total = append(heaps, s), total-size
	}
	if total != 0 {
		return nil, fmt.Errorf("%d of its bytes are in none of its heaps", total)
	}
	return heaps, nil
}
