package daemon

import (
	"os"

	"nativehook/internal/linux/procfs"
)

func inOtherPIDNamespace(pid int) bool {
	return len(procfs.Numbers(pid, "NSpid")) > len(procfs.Numbers(os.Getpid(), "NSpid"))
}

// translateThread gives a new thread in another pid namespace the number that we see it
// by. One that has ended by now keeps its own.
func (p *process) translateThread(tid uint32) {
	if p.outerTIDs == nil {
		return
	}
	if outer := p.outerTIDs[tid]; outer == 0 || innerID(int(outer)) != tid {
		clear(p.outerTIDs)
		for _, outer := range procfs.IDs(procfs.Path(p.pid, "task")) {
			p.outerTIDs[innerID(outer)] = uint32(outer)
		}
	}
	if outer := p.outerTIDs[tid]; outer != 0 {
		p.counts.Thread(tid).ShownTID = outer
	}
}

func innerID(tid int) uint32 {
	if ids := procfs.Numbers(tid, "NSpid"); len(ids) > 0 {
		return uint32(ids[len(ids)-1])
	}
	return 0
}
