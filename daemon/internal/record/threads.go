package record

import (
	"nativehook/internal/linux/procfs"
	"nativehook/stats"
)

// threadIDs translates the tids of a process in another pid namespace, which logs its own
// numbers for them, into those that we see.
type threadIDs struct {
	pid          int
	inOtherSpace bool
	outer        map[uint32]uint32 // by the process's own number
}

func newThreadIDs(pid int) threadIDs {
	return threadIDs{pid: pid, inOtherSpace: procfs.InOtherPIDNamespace(pid), outer: map[uint32]uint32{}}
}

// translate gives a new thread the number that we see it by. One that has ended by now keeps its own.
func (ids *threadIDs) translate(thread *stats.Thread) {
	if !ids.inOtherSpace {
		return
	}
	outer := ids.outer[thread.TID]
	if outer == 0 || innerID(int(outer)) != thread.TID {
		ids.readAll()
		outer = ids.outer[thread.TID]
	}
	if outer != 0 {
		thread.ShownTID = outer
	}
}

func (ids *threadIDs) readAll() {
	clear(ids.outer)
	for _, outer := range procfs.IDs(procfs.Path(ids.pid, "task")) {
		ids.outer[innerID(outer)] = uint32(outer)
	}
}

// innerID returns a thread's number in its own namespace, or 0 if it has ended.
func innerID(tid int) uint32 {
	ids := procfs.Numbers(tid, "NSpid")
	if len(ids) == 0 {
		return 0
	}
	return uint32(ids[len(ids)-1])
}

// A threadSweep finds the threads that have ended. No client says so, since a thread's last
// destructor may still allocate.
type threadSweep struct {
	dueAt int             // the number of threads at which /proc is asked next
	gone  []*stats.Thread // these have logged their last, but that may not have been read yet
}

// findEndedThreads is called before a drain.
func (l *Loop) findEndedThreads() {
	const fewThreads = 256
	sweep := &l.sweep
	if sweep.gone != nil || l.heap.LiveThreadCount() < max(sweep.dueAt, fewThreads) {
		return
	}
	running := map[uint32]bool{}
	for _, tid := range procfs.IDs(procfs.Path(l.target.PID, "task")) {
		running[uint32(tid)] = true
		if l.threads.inOtherSpace { // one that has not been translated may run all the same
			running[innerID(tid)] = true
		}
	}
	if len(running) == 0 { // it has exited, or hides from us
		sweep.dueAt = 2 * l.heap.LiveThreadCount()
		return
	}
	for thread := range l.heap.LiveThreads() {
		if !running[thread.TID] && thread.TID != 0 {
			sweep.gone = append(sweep.gone, thread)
		}
	}
	sweep.dueAt = 2 * (l.heap.LiveThreadCount() - len(sweep.gone))
}

// forgetEndedThreads is called after a drain.
func (l *Loop) forgetEndedThreads() {
	if l.traits.IsHeldUp != nil && l.traits.IsHeldUp() {
		return
	}
	for _, thread := range l.sweep.gone {
		l.heap.EndThread(thread)
		l.shown.Code.Stacks.ForgetThread(thread.TID)
	}
	l.sweep.gone = nil
}
