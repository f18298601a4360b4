package stats

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// Marks divide the time, and each live block knows between which two it was allocated.
//
// A slot has no room for that, and counting must not pay for it. So a mark moves the blocks that
// are newer than the previous mark to aliases of their threads: further entries of threadTable.all
// that lead to the same Thread. A block whose id is no alias is newer than every mark.

type marks struct {
	afterMark    map[uint32]uint32 // for each alias: how many marks came before its blocks
	mappingsMade []uint64          // at each mark
}

// A Survivor is the live blocks of one site that were allocated between the same two marks.
type Survivor struct {
	Site               SiteID
	AfterMark          uint32 // from 1
	Allocations, Bytes uint64
}

// Compare orders survivors by site, and then by mark.
func (s Survivor) Compare(other Survivor) int {
	return cmp.Or(cmp.Compare(s.Site, other.Site), cmp.Compare(s.AfterMark, other.AfterMark))
}

// Marks returns how many marks there have been.
func (h *Heap) Marks() uint32 { return uint32(len(h.marks.mappingsMade)) }

// Mark sets a mark. Its time grows with the number of live blocks.
func (h *Heap) Mark() {
	if h.marks.afterMark == nil {
		h.marks.afterMark = map[uint32]uint32{}
	}
	moves := make([]uint32, len(h.threads.all)) // the id that each id's blocks get; 0 until one is needed
	for alias := range h.marks.afterMark {
		moves[alias] = alias
	}
	for _, book := range []*pool{&h.heap, &h.traced} {
		for i := range book.slots {
			if book.slots[i].addr == 0 {
				continue
			}
			b := book.at(i)
			if moves[b.thread] == 0 {
				moves[b.thread] = h.newAlias(h.threads.all[b.thread])
			}
			if moves[b.thread] != b.thread {
				b.thread = moves[b.thread]
				book.replaceAt(i, b)
			}
		}
	}
	h.marks.mappingsMade = append(h.marks.mappingsMade, h.mappings.made)
	for _, book := range h.ledgers() {
		book.foldRecentPeak()
		book.sinceMarks = append(book.sinceMarks, sinceMark{olderBytes: book.LiveBytes})
	}
}

// releaseOfThread comes before the release of a block whose thread id may be an alias.
func (m *marks) releaseOfThread(book *ledger, id uint32, bytes uint64) {
	if afterMark, isAlias := m.afterMark[id]; isAlias {
		book.releaseOlder(int(afterMark), bytes)
	}
}

// before returns how many marks came before a mapping.
func (m *marks) before(mapped *mapping) int {
	return sort.Search(len(m.mappingsMade), func(i int) bool { return m.mappingsMade[i] >= mapped.serial })
}

// PeaksSinceMarks returns, for each mark, the most bytes of a type's ledger that were live at once of all that was allocated after it.
func (h *Heap) PeaksSinceMarks(kind Type) (peaks []uint64) {
	book := h.ledger(kind)
	for _, since := range book.sinceMarks {
		peaks = append(peaks, max(since.peakBytes, book.recentPeak-since.olderBytes))
	}
	return peaks
}

func (h *Heap) newAlias(t *Thread) uint32 {
	alias := uint32(len(h.threads.all))
	h.threads.all = append(h.threads.all, t)
	t.aliases = append(t.aliases, alias)
	h.marks.afterMark[alias] = h.Marks()
	return alias
}

// Survivors returns what is live of all that was allocated after the first mark, by site and then by mark.
func (h *Heap) Survivors() []Survivor {
	type key struct {
		site      SiteID
		afterMark uint32
	}
	// Most sites have survivors from one mark only, and those need no hashing.
	firsts := make([]Survivor, h.SiteCount()+1)
	others := map[key]*Survivor{}
	add := func(site SiteID, afterMark uint32, w charge) {
		survivor := &firsts[site]
		if survivor.Site == 0 {
			survivor.Site, survivor.AfterMark = site, afterMark
		} else if survivor.AfterMark != afterMark {
			survivor = others[key{site, afterMark}]
		}
		if survivor == nil {
			survivor = &Survivor{Site: site, AfterMark: afterMark}
			others[key{site, afterMark}] = survivor
		}
		survivor.Allocations += w.count
		survivor.Bytes += w.bytes
	}

	afterMark := slices.Repeat([]uint32{h.Marks()}, len(h.threads.all))
	for alias, mark := range h.marks.afterMark {
		afterMark[alias] = mark
	}
	for _, book := range []*pool{&h.heap, &h.traced} {
		for i := range book.slots {
			b := book.at(i)
			if book.slots[i].addr != 0 && afterMark[b.thread] > 0 {
				add(b.site, afterMark[b.thread], h.charge(book.kind, b.size))
			}
		}
	}
	counted := map[*mapping]bool{}
	for p := range h.mappings.within(0, math.MaxUint64) {
		mark := h.marks.before(p.of)
		if mark > 0 && !counted[p.of] {
			counted[p.of] = true
			add(p.of.site, uint32(mark), h.chargeLeft(p.of))
		}
	}

	survivors := slices.DeleteFunc(firsts, func(s Survivor) bool { return s.Site == 0 })
	for _, survivor := range others {
		survivors = append(survivors, *survivor)
	}
	for i := range survivors {
		survivors[i].Allocations = h.wholeCount(survivors[i].Allocations)
	}
	slices.SortFunc(survivors, Survivor.Compare)
	return survivors
}
