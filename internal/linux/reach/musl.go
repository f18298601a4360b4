package reach

// This file knows musl's allocator, from 1.2.1. Blocks lie in the equal slots of a group. The group
// begins with the address of its description, which says which slots are free, and lies in a page of others.

const (
	muslUnit = 16
	muslPage = 4096
)

// muslSlotUnits are the sizes of the slots, by class.
var muslSlotUnits = [...]uint64{
	1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 18, 20, 25, 31, 36, 42, 50, 63, 72, 84, 102, 127,
	146, 170, 204, 255, 292, 340, 409, 511, 584, 682, 818, 1023, 1169, 1364, 1637, 2047, 2340, 2730, 3276, 4095, 4680, 5460, 6552, 8191,
}

// freeSlotsOfMusl finds the pages of descriptions from the known blocks. Each address that the process gives is checked against another.
func (s *scan) freeSlotsOfMusl() (free []span) {
	headers, descriptions := wordReader{scan: s}, wordReader{scan: s}
	word := s.word64()
	visited := map[uint64]bool{0: true}
	for i := range s.blocks {
		block := s.blocks[i].Addr
		offset := headers.bytesAt(block-2, 2)
		if headers.bytesAt(block-4, 1) != 0 { // a large alignment has put it far into its slot
			offset = headers.bytesAt(block-8, 4)
		}
		group := block - muslUnit*offset - muslUnit
		description := headers.at(group)
		if visited[description&^(muslPage-1)] || descriptions.at(description+2*word) != group {
			continue
		}
		for page := description &^ (muslPage - 1); !visited[page] && s.regionAt(page) != nil; page = descriptions.at(page + 8) {
			visited[page] = true
			free = append(free, s.freeSlotsDescribedIn(page)...)
		}
	}
	return free
}

func (s *scan) freeSlotsDescribedIn(page uint64) (free []span) {
	words := wordReader{scan: s}
	word := s.word64()
	first, size := page+8+2*word, 4*word+8 // after a secret, the next page and a count
	for description := first; description+size <= page+muslPage; description += size {
		group := words.at(description + 2*word)
		if group == 0 || s.wordAt(group, 0) != description {
			continue
		}
		freeSlots := words.bytesAt(description+3*word, 4) | words.bytesAt(description+3*word+4, 4)
		packed := words.at(description + 3*word + 8)
		last, class, pages := packed&31, packed>>6&63, packed>>12
		var stride uint64
		switch {
		case last == 0 && pages != 0:
			stride = pages*muslPage - muslUnit
		case class < uint64(len(muslSlotUnits)):
			stride = muslUnit * muslSlotUnits[class]
		}
		for slot := range last + 1 {
			if start := group + muslUnit + slot*stride; freeSlots&(1<<slot) != 0 {
				free = append(free, span{start, start + stride})
			}
		}
	}
	return free
}
