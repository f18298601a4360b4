package endings

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/cgroup"
	"nativehook/internal/linux/procfs"
)

// A Ledger keeps the processes of a session that a parent may yet report on. Any goroutine may use it.
type Ledger struct {
	list func(*pb.Reaped)

	mutex sync.Mutex
	lives map[int]*life // the latest address space of each pid
	kills *oomKills
}

// A life is one address space.
type life struct {
	pid       int
	startedNs uint64
	parent    *life
	highest   uint64
	// ofOthers is the most that the kernel's figure for the process may owe to anything else: to the
	// program that it was before, to the parent whose memory it shared until its exec, and to its children.
	ofOthers uint64
}

// NewLedger returns a Ledger that passes on what parents report.
func NewLedger(list func(*pb.Reaped)) *Ledger {
	return &Ledger{list: list, lives: map[int]*life{}, kills: newOOMKills(os.Getpid())}
}

func (l *Ledger) begin(pid int, startedNs uint64, status procfs.StatusFile, isForked bool) *life {
	born := &life{pid: pid, startedNs: startedNs}
	parent := append(status.Numbers("PPid"), 0)[0]
	if !isForked {
		born.ofOthers = procfs.ReadStatus(parent).Bytes("VmHWM")
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	born.parent = l.lives[parent]
	if earlier := l.lives[pid]; earlier != nil && !isForked {
		born.ofOthers = max(born.ofOthers, earlier.highest, earlier.ofOthers)
	}
	l.lives[pid] = born
	return born
}

func (l *Ledger) raise(of *life, highest uint64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	of.raise(highest)
}

func (f *life) raise(highest uint64) {
	f.highest = max(f.highest, highest)
	for above := f.parent; above != nil && above.ofOthers < highest; above = above.parent {
		above.ofOthers = highest
	}
}

// end forgets a process of which a parent can tell no more.
func (l *Ledger) end(of *life, how *pb.Ending) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if how.Status != nil && l.lives[of.pid] == of {
		delete(l.lives, of.pid)
	}
}

// Reaped takes what waiting for a process has given. highestRSS may be 0.
func (l *Ledger) Reaped(pid int, status unix.WaitStatus, highestRSS uint64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	reaped := l.lives[pid]
	if reaped == nil {
		return
	}
	delete(l.lives, pid)
	message := &pb.Reaped{Pid: int32(pid), StartedNs: reaped.startedNs, Ending: l.kills.ending(status), HighestRssBytes: highestRSS}
	const slack = 256 << 10 // the kernel sums its counters in batches
	message.HighestIsExact = highestRSS > reaped.ofOthers+slack
	reaped.raise(highestRSS)
	l.list(message)
}

// oomKills tells which of a control group's SIGKILLs were for lack of memory.
type oomKills struct {
	group   cgroup.Group
	counted uint64
}

func newOOMKills(pid int) *oomKills {
	group := cgroup.Of(pid)
	return &oomKills{group, group.Kills()}
}

func (k *oomKills) ending(status unix.WaitStatus) *pb.Ending {
	if !status.Signaled() {
		return &pb.Ending{How: "exit", Status: proto.Int32(int32(status.ExitStatus()))}
	}
	ending := &pb.Ending{How: "signal", Signal: signalName(status.Signal())}
	if status.Signal() == unix.SIGKILL && k.group.Kills() > k.counted {
		k.counted++
		ending.OutOfMemory = true
	}
	return ending
}

func signalName(signal syscall.Signal) string {
	return cmp.Or(unix.SignalName(signal), fmt.Sprintf("signal %d", signal))
}
