package stats

import (
	"iter"
	"math"
	"math/bits"
	"slices"

	"github.com/google/btree"

	"nativehook/internal/event"
	"nativehook/internal/stacks"
)

// A mapping is one mmap call. It is live until its last piece is gone.
type mapping struct {
	kind       Type
	site       SiteID
	serial     uint64
	addr, size uint64
	left       uint64
	time       int64
}

// A piece is a part of a mapping that is still mapped. The last one ends at the
// length asked for, not at a page boundary, so that sizes stay exact.
type piece struct {
	start, end uint64
	of         *mapping
}

type mappingTable struct {
	pieces *btree.BTreeG[piece] // disjoint, by their ends; nil until the first
	made   uint64
}

func (t *mappingTable) put(p piece) {
	if t.pieces == nil {
		const degree = 16
		t.pieces = btree.NewG(degree, func(a, b piece) bool { return a.end < b.end })
	}
	t.pieces.ReplaceOrInsert(p)
}

// within yields the pieces that overlap a range, in ascending order. The table must not change meanwhile.
func (t *mappingTable) within(start, end uint64) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		if t.pieces == nil || start >= end {
			return
		}
		t.pieces.AscendGreaterOrEqual(piece{end: start + 1}, func(p piece) bool { return p.start < end && yield(p) })
	}
}

// pagesEnd returns where the kernel ends a range: at a page boundary.
func (h *Heap) pagesEnd(addr, size uint64) uint64 {
	pages := (size + h.options.PageSize - 1) &^ (h.options.PageSize - 1)
	if pages < size || addr+pages < addr {
		return math.MaxUint64
	}
	return addr + pages
}

func (h *Heap) mmap(kind Type, ev *event.Event, stack stacks.ID) {
	table, tag := &h.mappings, ev.Text
	if ev.Completes { // mremap, whose result is of the same type
		t := h.Thread(ev.TID)
		r := h.takeRelease(t)
		for p := range table.within(r.addr, r.addr+1) {
			old := h.Site(p.of.site)
			kind, tag = old.Type, []byte(old.Tag)
		}
		h.carryOut(t, r)
	}
	if ev.Addr == 0 || ev.Addr+ev.Size <= ev.Addr {
		return
	}
	table.made++
	if h.options.LateFrees {
		h.oweMunmaps(ev)
	}
	h.releaseRange(release{addr: ev.Addr, size: ev.Size, before: table.made})
	m := &mapping{kind, h.site(stack, kind, tag, ev.Size), table.made, ev.Addr, ev.Size, ev.Size, ev.Time}
	table.put(piece{m.addr, m.addr + m.size, m})

	w := h.charge(kind, m.size)
	h.sites.touch(m.site, h.mapped.PeakBytes).add(w)
	h.mapped.add(w)
	if h.sampled {
		h.sites.raw[m.site].add(charge{1, m.size})
	}
	if h.Observe != nil {
		h.tell(Block{kind, m.site, m.addr, m.size}, Allocated)
	}
}

func (h *Heap) munmap(ev *event.Event) {
	h.releaseRange(h.releaseOf(ev))
}

// releaseRange releases what lies in the range, of the mappings older than r.before.
func (h *Heap) releaseRange(r release) {
	table, end := &h.mappings, h.pagesEnd(r.addr, r.size)
	for _, p := range slices.Collect(table.within(r.addr, end)) {
		if r.spares(p.of) {
			continue
		}
		gone := piece{max(p.start, r.addr), min(p.end, end), p.of}
		left := make([]piece, 0, 2)
		if p.start < gone.start {
			left = append(left, piece{p.start, gone.start, p.of})
		}
		if gone.end < p.end {
			left = append(left, piece{gone.end, p.end, p.of})
		}
		table.pieces.Delete(p)
		for _, rest := range left {
			table.put(rest)
		}
		h.shrink(p.of, gone.end-gone.start)
		if h.Observe != nil {
			h.tellUnmapped(p, gone, left)
		}
	}
}

// chargeLeft returns what the rest of a mapping counts for.
func (h *Heap) chargeLeft(m *mapping) charge {
	w := h.charge(m.kind, m.size)
	hi, lo := bits.Mul64(w.bytes, m.left)
	w.bytes, _ = bits.Div64(hi, lo, m.size)
	return w
}

func (h *Heap) shrink(m *mapping, bytes uint64) {
	before := h.chargeLeft(m)
	m.left -= bytes
	// Differences of shares add up to the full charge, whatever the rounding.
	w := charge{bytes: before.bytes - h.chargeLeft(m).bytes}
	raw := charge{bytes: bytes}
	if m.left == 0 {
		w.count, raw.count = before.count, 1
	}
	h.mapped.releaseOlder(h.marks.before(m), w.bytes)
	h.sites.touch(m.site, h.mapped.PeakBytes).subtract(w, 0)
	h.mapped.subtract(w, 0)
	if h.sampled {
		h.sites.raw[m.site].subtract(raw, 0)
	}
}

func (p piece) block() Block { return Block{p.of.kind, p.of.site, p.start, p.end - p.start} }

func (h *Heap) tellUnmapped(whole, gone piece, left []piece) {
	if len(left) > 0 {
		h.change.GoneAddr = gone.start
		h.change.GoneSize = gone.end - gone.start
	}
	h.tell(whole.block(), Released)
	h.change.GoneAddr, h.change.GoneSize = 0, 0
	for _, p := range left {
		h.tell(p.block(), Remainder)
	}
}
