package stats

import (
	"iter"
	"slices"
)

// A Thread is one life of a tid.
type Thread struct {
	ID   uint32 // from 0, in order of appearance
	TID  uint32
	Name string
	// ShownTID is TID, unless the caller knows the thread by another number.
	ShownTID uint32

	account
	path       path              // its previous delta
	known      []rememberedStack // the stacks that it has numbered
	changed    bool
	lastBlock  uint64
	lastTraced uint64
	releasing  release
	latestTime int64 // of its events whose times order them
}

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

type threadTable struct {
	all    []*Thread
	byTID  map[uint32]*Thread
	recent [256]*Thread
}

// Thread returns the thread that has this tid now.
func (h *Heap) Thread(tid uint32) *Thread {
	if t := h.threads.recent[uint8(tid)]; t != nil && t.TID == tid {
		return t
	}
	return h.threads.lookUp(tid)
}

func (table *threadTable) lookUp(tid uint32) *Thread {
	t := table.byTID[tid]
	if t == nil {
		return table.start(tid)
	}
	table.recent[uint8(tid)] = t
	return t
}

func (table *threadTable) start(tid uint32) *Thread {
	t := &Thread{ID: uint32(len(table.all)), TID: tid, ShownTID: tid}
	table.all = append(table.all, t)
	table.byTID[tid], table.recent[uint8(tid)] = t, t
	return t
}

// Resizing reports whether any thread is inside a realloc, when a block may have moved
// to an address that is not known yet.
func (h *Heap) Resizing() bool {
	return slices.ContainsFunc(h.threads.all, func(t *Thread) bool { return t.releasing.addr != 0 && t.releasing.size == 0 })
}

// Threads yields the threads with their heap totals: all that have allocated, or
// only those of them that changed in this interval.
func (h *Heap) Threads(onlyChanged bool) iter.Seq2[*Thread, Counters] {
	return func(yield func(*Thread, Counters) bool) {
		for _, t := range h.threads.all {
			if t.Allocations == 0 || onlyChanged && !t.changed {
				continue
			}
			t.savePeak(h.heap.PeakBytes)
			if !yield(t, h.whole(t.Counters)) {
				return
			}
		}
	}
}
