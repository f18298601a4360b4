package reach

import (
	"cmp"
	"slices"
	"sort"
)

type span struct{ start, end uint64 }

func (s span) holds(address uint64) bool { return s.start <= address && address < s.end }

// A spanSet is disjoint spans in ascending order.
type spanSet []span

func newSpanSet(spans []span) (set spanSet) {
	for _, s := range slices.SortedFunc(slices.Values(spans), func(a, b span) int { return cmp.Compare(a.start, b.start) }) {
		switch last := len(set) - 1; {
		case s.start >= s.end:
		case last >= 0 && s.start <= set[last].end:
			set[last].end = max(set[last].end, s.end)
		default:
			set = append(set, s)
		}
	}
	return set
}

// from returns the spans that end above an address.
func (set spanSet) from(address uint64) spanSet {
	return set[sort.Search(len(set), func(i int) bool { return set[i].end > address }):]
}

func (set spanSet) holds(address uint64) bool {
	rest := set.from(address)
	return len(rest) > 0 && rest[0].start <= address
}

// outside returns the parts of some spans that are not in the set.
func (set spanSet) outside(spans ...span) (parts []span) {
	for _, s := range spans {
		for _, hole := range set.from(s.start) {
			if hole.start >= s.end {
				break
			}
			if hole.start > s.start {
				parts = append(parts, span{s.start, hole.start})
			}
			s.start = hole.end
		}
		if s.start < s.end {
			parts = append(parts, s)
		}
	}
	return parts
}
