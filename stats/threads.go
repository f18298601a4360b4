package stats

import (
	"iter"
	"maps"
)

// A Thread is one life of a tid.
type Thread struct {
	ID   uint32 // from 0. Above the first 1,000, that of an ended thread is used again
	TID  uint32
	Name string
	// ShownTID is TID, unless the caller knows the thread by another number.
	ShownTID uint32

	account
	aliases     []uint32 // see marks.go
	changed     bool
	hasAccounts bool // in a Tally, whose counts may be yet to come
	lastBlock   uint64
	lastTraced  uint64
	latestTime  int64 // of its events whose times order them

	pendingReleases int // how many of Heap.pending are its own
}

type threadTable struct {
	all    []*Thread // by ID, with the aliases of marks.go between them
	byTID  map[uint32]*Thread
	recent [256]*Thread

	// See threadsums.go.
	sums    map[string]*Thread
	freeIDs []uint32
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
	t := table.add(tid)
	table.byTID[tid], table.recent[uint8(tid)] = t, t
	return t
}

func (table *threadTable) add(tid uint32) *Thread {
	t := &Thread{ID: uint32(len(table.all)), TID: tid, ShownTID: tid}
	if last := len(table.freeIDs) - 1; last >= 0 {
		t.ID, table.freeIDs = table.freeIDs[last], table.freeIDs[:last]
		table.all[t.ID] = t
	} else {
		table.all = append(table.all, t)
	}
	return t
}

// LiveThreads yields the threads that have not been ended.
func (h *Heap) LiveThreads() iter.Seq[*Thread] { return maps.Values(h.threads.byTID) }

// LiveThreadCount returns how many those are.
func (h *Heap) LiveThreadCount() int { return len(h.threads.byTID) }

// EndThread says that a thread will have no more events, and lets go of what was kept for it.
// It returns false if the thread had ended already, and its tid may be another's.
func (h *Heap) EndThread(t *Thread) bool {
	table := &h.threads
	if table.byTID[t.TID] != t {
		return false
	}
	delete(table.byTID, t.TID)
	table.recent[uint8(t.TID)] = nil
	h.forgetReleases(t)
	if t.isSummed() {
		table.fold(t, h.heap.PeakBytes)
	}
	return true
}

// endEarlierThread is for a tid that starts a new life. One that has allocated nothing need not give up its row.
func (h *Heap) endEarlierThread(tid uint32) {
	t := h.threads.byTID[tid]
	switch {
	case t == nil:
	case t.Allocations == 0 && t.lastTraced == 0 && !t.hasAccounts:
		h.forgetReleases(t)
		*t = Thread{ID: t.ID, TID: tid, ShownTID: tid}
	default:
		h.EndThread(t)
	}
}

// Threads yields the threads with their heap totals: all that have allocated, or only those
// of them that changed in this interval. Threads after the first 1,000 are summed by name.
func (h *Heap) Threads(onlyChanged bool) iter.Seq2[*Thread, Counters] {
	return func(yield func(*Thread, Counters) bool) {
		for id, t := range h.threads.withOwnRows() {
			isAlias := uint32(id) != t.ID
			if isAlias || t.Allocations == 0 || onlyChanged && !t.changed {
				continue
			}
			t.savePeak(h.heap.PeakBytes)
			if !yield(t, h.whole(t.Counters)) {
				return
			}
		}
		for _, sum := range h.threads.threadSums(h.heap.PeakBytes) {
			if !yield(sum.thread, h.whole(sum.Counters)) {
				return
			}
		}
	}
}
