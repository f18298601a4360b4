package pages

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"os"
	"slices"
)

// Before Linux 6.7, pagemap can only be read, at eight bytes for each page: 2 GiB for a reserved
// terabyte. But smaps says how many pages a region has. So the likeliest stretches are read
// first, and the search ends when all of those pages have been found.

const (
	pagesOfAStretch = 1 << 15
	// mostWastedReads bounds a Table's search for pages that it may miss. It stands for 32 GiB of 4 KiB pages.
	mostWastedReads = 256
)

// The bits of an entry in pagemap.
const entryIsPresent, entryIsSwapped, entryIsFile, entryIsExclusive = 1 << 63, 1 << 62, 1 << 61, 1 << 56

// A search looks for the pages of one region.
type search struct {
	table  *Table
	region *Region
	wanted choice

	page, stretchBytes uint64
	stretches          uint64 // how many the region has
	isRead             map[uint64]bool
	entries            []byte

	runs  []Span // in the order found
	found uint64 // bytes that smaps has surely counted
}

func (t *Table) search(r *Region, wanted choice) ([]Span, error) {
	s := search{table: t, region: r, wanted: wanted, page: uint64(os.Getpagesize()), isRead: map[uint64]bool{}}
	s.stretchBytes = pagesOfAStretch * s.page
	s.stretches = (r.End - r.Start + s.stretchBytes - 1) / s.stretchBytes
	s.entries = make([]byte, 8*min((r.End-r.Start)/s.page, pagesOfAStretch))
	if err := s.run(); err != nil {
		return nil, err
	}
	slices.SortFunc(s.runs, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	var joined []Span
	for _, run := range s.runs {
		joined = AppendRun(joined, run)
	}
	return joined, nil
}

func (s *search) run() error {
	for _, end := range []uint64{0, s.stretches - 1} {
		if err := s.readAround(end); err != nil {
			return err
		}
	}
	// Counting with the bits reversed visits the middle, then the quarters, then the eighths.
	width := bits.Len64(s.stretches - 1)
	for i := uint64(1); i < 1<<width && !s.isDone(); i++ {
		if s.wanted.mayMiss && s.table.wastedReads >= mostWastedReads {
			return s.readNeeded()
		}
		if err := s.readAround(bits.Reverse64(i) >> (64 - width)); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) isDone() bool {
	return s.found > 0 && s.found >= s.region.RSS+s.region.Swap+s.region.HugeTLB
}

func (s *search) readNeeded() error {
	r := s.region
	for span := range s.table.Needed {
		start, end := max(span.Start, r.Start), min(span.End, r.End)
		if start >= end {
			continue
		}
		for stretch := (start - r.Start) / s.stretchBytes; stretch <= (end-1-r.Start)/s.stretchBytes; stretch++ {
			if err := s.readAround(stretch); err != nil {
				return err
			}
		}
	}
	return nil
}

// readAround reads a stretch, and its neighbours for as long as they have pages.
func (s *search) readAround(first uint64) error {
	for pending := []uint64{first}; len(pending) > 0 && !s.isDone(); pending = pending[1:] {
		stretch := pending[0]
		if stretch >= s.stretches || s.isRead[stretch] { // the one below the first wraps round
			continue
		}
		s.isRead[stretch] = true
		hasPages, err := s.read(stretch)
		if err != nil {
			return err
		}
		if hasPages {
			pending = append(pending, stretch+1, stretch-1)
		} else {
			s.table.wastedReads++
		}
	}
	return nil
}

func (s *search) read(stretch uint64) (hasPages bool, err error) {
	base := s.region.Start + stretch*s.stretchBytes
	entries := s.entries[:8*min((s.region.End-base)/s.page, pagesOfAStretch)]
	if _, err := s.table.file.ReadAt(entries, int64(base/s.page*8)); err != nil {
		return false, err
	}
	var runs []Span
	for at := base; len(entries) >= 8; at, entries = at+s.page, entries[8:] {
		entry := binary.LittleEndian.Uint64(entries)
		if entry&(entryIsPresent|entryIsSwapped) == 0 {
			continue
		}
		hasPages = true
		// Any other page may be the page of zeros, or a mere marker, which smaps does not count.
		if entry&entryIsExclusive != 0 {
			s.found += s.page
		}
		if s.wanted.has(entry, s.region) {
			runs = AppendRun(runs, Span{at, at + s.page})
		}
	}
	s.runs = append(s.runs, runs...)
	return hasPages, nil
}

func (c choice) has(entry uint64, r *Region) bool {
	if entry&entryIsPresent == 0 {
		return c.swapped
	}
	// An entry does not say that it is the page of zeros. But that is the only one to be shared without smaps counting it.
	isZero := entry&entryIsExclusive == 0 && r.WithOthers == 0 && r.IsAnonymous() && !c.swapped
	return !isZero && (c.ofFiles || entry&entryIsFile == 0)
}
