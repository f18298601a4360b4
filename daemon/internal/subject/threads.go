package subject

import (
	"nativehook/internal/linux/procfs"
	"nativehook/internal/stacks"
	"nativehook/stats"
)

// Threads follows the lives of a process's threads. No client says that one has ended, since
// its last destructor may still allocate, so /proc is asked whenever their number has doubled.
type Threads struct {
	pid    int
	heap   *stats.Heap
	stacks *stacks.Table

	// A process in another pid namespace logs its own numbers for its threads.
	inOtherSpace bool
	outer        map[uint32]uint32 // ours, by its own

	sweepAt int             // the number of threads at which /proc is asked next
	gone    []*stats.Thread // these have logged their last, but that may not have been read yet
}

// NewThreads returns the Threads of a process that has logged nothing yet.
func NewThreads(pid int, heap *stats.Heap, table *stacks.Table) *Threads {
	return &Threads{pid: pid, heap: heap, stacks: table, inOtherSpace: procfs.InOtherPIDNamespace(pid), outer: map[uint32]uint32{}}
}

// Started gives a new thread the number that we see it by. One that has ended by now keeps its own.
func (t *Threads) Started(tid uint32) {
	t.stacks.ForgetThread(tid)
	if !t.inOtherSpace {
		return
	}
	outer := t.outer[tid]
	if outer == 0 || procfs.InnerTID(int(outer)) != tid {
		t.readAll()
		outer = t.outer[tid]
	}
	if outer != 0 {
		t.heap.Thread(tid).ShownTID = outer
	}
}

func (t *Threads) readAll() {
	clear(t.outer)
	for _, outer := range procfs.IDs(procfs.Path(t.pid, "task")) {
		t.outer[procfs.InnerTID(outer)] = uint32(outer)
	}
}

// FindEnded is called before a drain.
func (t *Threads) FindEnded() {
	const fewThreads = 256
	if t.gone != nil || t.heap.LiveThreadCount() < max(t.sweepAt, fewThreads) {
		return
	}
	running := map[uint32]bool{}
	for _, tid := range procfs.IDs(procfs.Path(t.pid, "task")) {
		running[uint32(tid)] = true
		if t.inOtherSpace { // one that has not been translated may run all the same
			running[procfs.InnerTID(tid)] = true
		}
	}
	if len(running) == 0 { // it has exited, or hides from us
		t.sweepAt = 2 * t.heap.LiveThreadCount()
		return
	}
	for thread := range t.heap.LiveThreads() {
		if !running[thread.TID] && thread.TID != 0 {
			t.gone = append(t.gone, thread)
		}
	}
	t.sweepAt = 2 * (t.heap.LiveThreadCount() - len(t.gone))
}

// ForgetEnded is called after a drain that has read all that was logged before it.
func (t *Threads) ForgetEnded() {
	for _, thread := range t.gone {
		if t.heap.EndThread(thread) {
			t.stacks.ForgetThread(thread.TID)
		}
	}
	t.gone = nil
}
