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
