package stats

import (
	"unsafe"

	"nativehook/internal/event"
	"nativehook/internal/tables"
)

// A run says what will be needed next, so that is asked for while earlier ops are counted.
// Asking for much more at once does worse: the processor drops what it has no room for.
const (
	stride = 8
	// With so few, asking gains nothing. Some sites are far busier than others, and stay in the cache.
	cachedSlots, cachedSites = 1 << 12, 1 << 14
)

// strideAt returns the ops of a later stride, or none if they are not all there.
func strideAt(ops []event.Op, strides int) []event.Op {
	if len(ops) < (strides+1)*stride {
		return nil
	}
	return ops[strides*stride:][:stride]
}

func (t *blockTable) fetch(ops []event.Op) {
	at := func(op *event.Op) unsafe.Pointer { return unsafe.Pointer(&t.slots[t.home(op.Addr)]) }
	for ; len(ops) >= 4; ops = ops[4:] {
		tables.Prefetch(at(&ops[0]), at(&ops[1]), at(&ops[2]), at(&ops[3]))
	}
}

// fetchSites guesses the site of a free from the slot where its block belongs.
func (h *Heap) fetchSites(ops []event.Op) {
	at := func(op *event.Op) unsafe.Pointer {
		guess := h.heap.slots[h.heap.home(op.Addr)].site
		site := SiteID(op.Site)
		if op.Kept == 0 {
			site = guess
		}
		return unsafe.Pointer(&h.sites.states[site])
	}
	for ; len(ops) >= 4; ops = ops[4:] {
		tables.Prefetch(at(&ops[0]), at(&ops[1]), at(&ops[2]), at(&ops[3]))
	}
}

// fetchAhead is told how many ops of the run are left. It asks once for each stride, in
// however many pieces that is counted.
func (h *Heap) fetchAhead(left int) {
	for ; len(h.unfetched) >= max(left, stride); h.unfetched = h.unfetched[stride:] {
		if len(h.heap.slots) > cachedSlots {
			h.heap.fetch(strideAt(h.unfetched, 3))
		}
		if len(h.sites.states) > cachedSites {
			h.fetchSites(strideAt(h.unfetched, 1))
		}
	}
}
