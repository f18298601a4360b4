package reach

import "slices"

func (s *scan) word64() uint64 { return uint64(s.WordSize) }

// A wordReader reads words that mostly lie near the one before.
type wordReader struct {
	*scan
	base uint64
	page []byte
}

// at returns 0 for a word that cannot be read.
func (r *wordReader) at(address uint64) uint64 {
	const pageBytes = 4096
	if base := address &^ (pageBytes - 1); r.page == nil || base != r.base {
		r.base = base
		r.page = slices.Grow(r.page[:0], pageBytes)[:pageBytes]
		got, _ := r.memory.ReadAt(r.page, int64(base))
		clear(r.page[got:])
	}
	return r.word(r.page[(address-r.base)&^(r.word64()-1):])
}

// bytesAt returns the value of so many bytes within one word.
func (r *wordReader) bytesAt(address uint64, count int) uint64 {
	return r.at(address) >> (8 * (address % r.word64())) & (1<<(8*count) - 1)
}
