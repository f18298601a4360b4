package census

import (
	"iter"
	"math/bits"
	"sort"

	"nativehook/internal/linux/pages"
	"nativehook/stats"
)

// A page is what a census knows of one.
type page struct {
	used   uint32 // bytes of live blocks
	blocks uint16
	class  Class // of the rest
	age    age
}

// An age says whether a page is resident, and since when.
type age uint8

const (
	absent    age = iota
	usedSince     // the recording began
	usedEarlier
)

const pagesOfAChunk = 512

// A chunk is an aligned stretch of pages, of which at least one is resident.
type chunk struct {
	number uint64 // its first address, in units of a chunk
	pages  [pagesOfAChunk]page
}

type cachedChunk struct {
	number uint64 // a copy of the chunk's, which spares a cache miss
	*chunk
}

// residentPages take room only where something is resident.
type residentPages struct {
	size     uint64   // of a page
	shift    int      // its logarithm
	chunks   []*chunk // ascending
	byNumber map[uint64]*chunk
	recent   [1 << 13]cachedChunk // a cache of byNumber, since blocks come in no order
	fetched  uint32               // see fetch
	absent   page                 // stands for each page outside the chunks
}

func newResidentPages(pageSize uint64) *residentPages {
	return &residentPages{size: pageSize, shift: bits.TrailingZeros64(pageSize), byNumber: map[uint64]*chunk{}}
}

// addRegion takes regions in ascending order. It adds no more than the region's RSS, even if it has grown since.
func (r *residentPages) addRegion(region *pages.Region, find func(*pages.Region) ([]pages.Span, error)) (err error) {
	runs := []pages.Span{{Start: region.Start, End: region.End}}
	isPartly := region.RSS > 0 && region.RSS < region.End-region.Start
	if isPartly {
		runs, err = find(region)
	}
	left := region.RSS
	for _, run := range runs {
		end := run.Start + min(left, run.End-run.Start)
		left -= end - run.Start
		for address := run.Start; address < end; address += r.size {
			r.add(address >> r.shift)
		}
	}
	return err
}

func (r *residentPages) add(pageNumber uint64) {
	number := pageNumber / pagesOfAChunk
	if len(r.chunks) == 0 || r.chunks[len(r.chunks)-1].number != number {
		r.byNumber[number] = &chunk{number: number}
		r.chunks = append(r.chunks, r.byNumber[number])
	}
	r.chunks[len(r.chunks)-1].pages[pageNumber%pagesOfAChunk].age = usedSince
}

func (r *residentPages) isOnOnePage(span pages.Span) bool {
	return span.Start&(r.size-1)+span.End-span.Start <= r.size
}

// at returns the page that holds an address, resident or not.
func (r *residentPages) at(address uint64) *page {
	pageNumber := address >> (r.shift & 63)
	number := pageNumber / pagesOfAChunk
	cached := &r.recent[number%uint64(len(r.recent))]
	if cached.chunk == nil || cached.number != number {
		found := r.byNumber[number]
		if found == nil {
			return &r.absent
		}
		*cached = cachedChunk{number, found}
	}
	return &cached.pages[pageNumber%pagesOfAChunk]
}

// fetch reads the pages of many blocks in a loop that does nothing else. The processor then
// waits for all of them at once, and not for one after the other.
func (r *residentPages) fetch(blocks []stats.Block) {
	sum := uint32(0)
	for i := range blocks {
		sum += r.at(blocks[i].Addr & addressBits).used
	}
	r.fetched = sum // or the compiler would leave the reads out
}

// within yields the resident pages that overlap a span, with their addresses.
func (r *residentPages) within(span pages.Span) iter.Seq2[uint64, *page] {
	return func(yield func(uint64, *page) bool) {
		first, end := span.Start>>r.shift, (span.End+r.size-1)>>r.shift
		if end-first <= 2 { // a small block across a boundary needs no search
			for number := first; number < end; number++ {
				if p := r.at(number << r.shift); p.age != absent && !yield(number<<r.shift, p) {
					return
				}
			}
			return
		}
		i := sort.Search(len(r.chunks), func(i int) bool { return r.chunks[i].number >= first/pagesOfAChunk })
		for ; i < len(r.chunks) && r.chunks[i].number*pagesOfAChunk < end; i++ {
			base := r.chunks[i].number * pagesOfAChunk
			for number := max(first, base); number < min(end, base+pagesOfAChunk); number++ {
				if p := &r.chunks[i].pages[number-base]; p.age != absent && !yield(number<<r.shift, p) {
					return
				}
			}
		}
	}
}

// claim gives a class to the resident pages of a span that have none, and returns their bytes.
func (r *residentPages) claim(span pages.Span, class Class) (bytes uint64) {
	for _, p := range r.within(span) {
		if p.class == unclaimed {
			p.class = class
			bytes += r.size
		}
	}
	return bytes
}
