package stats

import (
	"math"
	"slices"

	"nativehook/internal/event"
)

// A release is memory that a call under way gives up if it succeeds.
type release struct {
	addr, size uint64 // size is 0 for a heap block
	before     uint64 // the first mapping made after the call began
	time       int64  // unless 0, mappings made after it are not the call's either
}

// spares reports whether a mapping is newer than the call.
func (r release) spares(m *mapping) bool {
	return m.serial >= r.before || r.time != 0 && m.time > r.time
}

// A pendingRelease has been announced, and its outcome is still to come. A thread has
// more than one when a signal handler releases memory inside such a call.
type pendingRelease struct {
	release
	thread *Thread
}

// mostNestedReleases bounds what is kept for a thread whose outcomes are lost or jumped over.
const mostNestedReleases = 8

// unknownBlock stands for one that is older than the recording. No block has this address.
const unknownBlock = math.MaxUint64

func (h *Heap) beginRelease(t *Thread, ev *event.Event) {
	if t.pendingReleases == mostNestedReleases {
		oldest := slices.IndexFunc(h.pending, func(p pendingRelease) bool { return p.thread == t })
		h.removePending(oldest)
	}
	r := release{addr: ev.Addr, size: ev.Size, before: h.mappings.made + 1}
	if r.size == event.WholeMapping {
		r = h.wholeMappingAt(r)
	}
	if r.size == 0 && r.addr != 0 && h.heap.slots[h.heap.find(r.addr)].addr == 0 {
		r.addr = unknownBlock // or the outcome would release another thread's new block at that address
	}
	h.pending = append(h.pending, pendingRelease{r, t})
	t.pendingReleases++
}

// wholeMappingAt widens a release to the mapping that begins at its address. Without one, it releases nothing.
func (h *Heap) wholeMappingAt(r release) release {
	for p := range h.mappings.within(r.addr, r.addr+1) {
		if p.of.addr == r.addr {
			r.size = p.of.size
			return r
		}
	}
	return release{}
}

// takeRelease ends the thread's innermost call, and returns what it was to release.
func (h *Heap) takeRelease(t *Thread) release {
	for i, p := range slices.Backward(h.pending) {
		if p.thread == t {
			h.removePending(i)
			return p.release
		}
	}
	return release{}
}

func (h *Heap) removePending(i int) {
	h.pending[i].thread.pendingReleases--
	h.pending = slices.Delete(h.pending, i, i+1)
}

func (h *Heap) forgetReleases(t *Thread) {
	for t.pendingReleases > 0 {
		h.takeRelease(t)
	}
}

func (h *Heap) completeRelease(t *Thread) { h.carryOut(t, h.takeRelease(t)) }

func (h *Heap) carryOut(t *Thread, r release) {
	if r.size != 0 {
		h.releaseRange(r)
	} else if r.addr != 0 {
		h.free(&h.heap, r.addr, t.TID)
	}
}

// freeIfResizing frees a block that a realloc has moved and not yet said so. It reports whether there is one.
func (h *Heap) freeIfResizing(addr uint64) bool {
	for i, p := range h.pending {
		if p.addr == addr && p.size == 0 {
			h.pending[i].release = release{} // it keeps its place, or its outcome would end an outer call
			h.free(&h.heap, addr, p.thread.TID)
			return true
		}
	}
	return false
}

// Resizing reports whether any thread is inside a realloc, when a block may have moved
// to an address that is not known yet.
func (h *Heap) Resizing() bool {
	return slices.ContainsFunc(h.pending, func(p pendingRelease) bool { return p.addr != 0 && p.size == 0 })
}
