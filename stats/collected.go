package stats

import "nativehook/internal/event"

// A garbage collector that reports its objects as traced blocks also moves them, and releases whole regions.

// moveTraced counts as a realloc does, under the stack that first made the block.
func (h *Heap) moveTraced(ev *event.Event, t *Thread) {
	i := h.traced.find(ev.Addr)
	if h.traced.slots[i].addr == 0 {
		return // it is older than the recording
	}
	site := h.Site(h.traced.at(i).site)
	h.change.Stack = site.Stack
	h.free(&h.traced, ev.Addr, noThread)
	h.allocate(&h.traced, t, ev.Offset, ev.Size, site.Stack, []byte(site.Tag))
}

func (h *Heap) freeTracedIn(start, length uint64) {
	for _, addr := range h.traced.within(start, length) {
		h.free(&h.traced, addr, noThread)
		delete(h.nested, addr)
	}
}

// within returns the addresses of the blocks that begin in a range. Its cost
// grows with the length of the range, and at most with the size of the table.
func (t *blockTable) within(start, length uint64) (found []uint64) {
	const span, slotsOfSpan = 256, 16 // see home
	if length/span > uint64(len(t.slots)/slotsOfSpan) {
		for _, s := range t.slots {
			if s.addr != 0 && s.addr-start < length {
				found = append(found, s.addr)
			}
		}
		return found
	}
	first := start &^ (span - 1)
	for base := first; base-first < start-first+length; base += span {
		for i, step := t.home(base), 0; step < slotsOfSpan || t.slots[i].addr != 0; i, step = t.after(i), step+1 {
			if addr := t.slots[i].addr; addr != 0 && addr-base < span && addr-start < length {
				found = append(found, addr)
			}
		}
	}
	return found
}
