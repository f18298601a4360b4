package stats

import "nativehook/internal/event"

// Pools nest: one takes pages from another, and its first object has the address of its page. A
// table holds one block at an address, so each inner block is kept one byte above the block around it.
// Heap.nested says how many inner blocks an address has had.

const deepestNesting = 7

// tagAt returns the tag and the size of the traced block that is kept at an address.
func (h *Heap) tagAt(addr uint64) (tag string, size uint64, isLive bool) {
	i := h.traced.find(addr)
	if h.traced.slots[i].addr == 0 {
		return "", 0, false
	}
	b := h.traced.at(i)
	return h.Site(b.site).Tag, b.size, true
}

// placeInPools returns where a new traced block is kept. One of the same pool is replaced, since that pool has reused the address.
func (h *Heap) placeInPools(ev *event.Event) uint64 {
	depth := 0
	for ; depth < deepestNesting && ev.Size > uint64(depth+1); depth++ {
		tag, size, isLive := h.tagAt(ev.Addr + uint64(depth))
		if !isLive || tag == string(ev.Text) || size < ev.Size {
			break
		}
	}
	if depth > 0 {
		h.nested[ev.Addr] = max(h.nested[ev.Addr], depth)
	}
	return ev.Addr + uint64(depth)
}

// freeInPools releases the block of the event's pool, or else the innermost. The blocks within it go with it.
func (h *Heap) freeInPools(ev *event.Event) {
	deepest := h.nested[ev.Addr]
	chosen := -1
	for depth := deepest; depth >= 0; depth-- {
		tag, _, isLive := h.tagAt(ev.Addr + uint64(depth))
		if isLive && (tag == string(ev.Text) || chosen < 0 && !ev.Completes) {
			chosen = depth
		}
	}
	if chosen < 0 {
		if !ev.Completes {
			h.free(&h.traced, ev.Addr, ev.TID) // which counts it as unknown
		}
		return
	}
	for depth := deepest; depth >= chosen; depth-- {
		if _, _, isLive := h.tagAt(ev.Addr + uint64(depth)); isLive {
			h.free(&h.traced, ev.Addr+uint64(depth), ev.TID)
		}
	}
	if chosen <= 1 {
		delete(h.nested, ev.Addr)
	}
}
