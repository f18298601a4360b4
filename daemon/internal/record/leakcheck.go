package record

import (
	"encoding/binary"
	"errors"
	"os"
	"time"

	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/ptrace"
	"nativehook/internal/linux/reach"
	"nativehook/stats"
	"nativehook/unwind"
	"nativehook/writer"
)

// settleAttempts bounds how often a process is stopped in the hope that no thread is
// half-way through a record or a realloc.
const settleAttempts = 500

// leakCheck is the state of a process's leak check.
type leakCheck struct {
	// exitRegisters is where a thread that waits to exit has saved its registers, or 0.
	exitRegisters uint64
	reach         map[stats.SiteID]writer.Reach // nil until the scan
}

func (l *Loop) checksLeaks() bool { return l.options.LeakCheck && l.traits.Scanned != nil }

// leakCheckIsDue reports that the recording is to end, with finishLeakCheck.
func (l *Loop) leakCheckIsDue() bool {
	return l.checksLeaks() && (l.leaks.exitRegisters != 0 || l.stopping.Load())
}

// finishLeakCheck scans the process if it is still there. No event may be counted after it.
func (l *Loop) finishLeakCheck() {
	if !l.checksLeaks() || l.outputError != nil {
		return
	}
	err := ptrace.ErrGone
	if l.leakCheckIsDue() {
		err = ptrace.Do(l.stopAndScan)
	}
	if errors.Is(err, ptrace.ErrGone) {
		l.client.Ended()
		_ = l.drain() // what it logged last; a broken ring has been reported already
		err = errors.New("it ended by _exit, exec or a signal")
	}
	if heap, _ := l.heap.Totals(stats.Malloc); err != nil && heap.LiveAllocations > 0 {
		l.notef("%s has no leak check: %v", l.title(), err)
	}
}

func (l *Loop) stopAndScan() error {
	l.traits.Scanned.HoldResizes()
	for attempt := 1; ; attempt++ {
		if l.client.Ended() { // so the pid may be another program's
			return ptrace.ErrGone
		}
		threads, err := ptrace.StopAll(l.target.PID)
		if err != nil {
			return err
		}
		if err = l.drain(); l.client.Ended() {
			err = ptrace.ErrGone
		}
		settled := l.traits.Scanned.Drained() && !l.heap.Resizing()
		done := err != nil || settled || attempt == settleAttempts
		if done && err == nil {
			err = l.scan(threads, settled)
		}
		if ptrace.Resume(threads...); done {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

func (l *Loop) scan(threads []*ptrace.Thread, settled bool) error {
	target := reach.Process{PID: threads[0].ID, WordSize: l.target.Arch.WordSize, IsAllocator: libraries.IsLibc}
	if target.Incomplete = !settled || l.client.Lost() > 0 || l.traits.Scanned.HasOlderBlocks(); target.Incomplete {
		l.notef("%s has blocks that were not recorded, so its leak check may take lost blocks for reachable", l.title())
	}
	memory, err := os.Open(procfs.Path(target.PID, "mem"))
	if err != nil {
		return err
	}
	defer memory.Close()
	for _, t := range threads {
		target.Threads = append(target.Threads, l.rootsOf(t, memory))
	}
	var blocks []reach.Block
	for b := range l.heap.Live() {
		if b.Type == stats.Malloc {
			blocks = append(blocks, reach.Block{Addr: b.Addr, Size: b.Size, Owner: uint32(b.Site)})
		}
	}
	if err := reach.Classify(target, blocks); err != nil {
		return err
	}
	l.leaks.reach = map[stats.SiteID]writer.Reach{}
	for _, b := range blocks {
		sums := l.leaks.reach[stats.SiteID(b.Owner)]
		*[]*uint64{reach.Lost: &sums.Lost, reach.IndirectlyLost: &sums.IndirectlyLost, reach.Reachable: &sums.Reachable}[b.State] += b.Size
		l.leaks.reach[stats.SiteID(b.Owner)] = sums
	}
	return nil
}

func (l *Loop) rootsOf(t *ptrace.Thread, memory *os.File) reach.Thread {
	regs := t.Registers()
	roots := reach.Thread{StackInUse: regs[l.target.Arch.SP] - ptrace.RedZone, Pointer: t.Pointer(), Registers: regs}
	const waitFrames = 4096 // more than the client uses below its saved registers
	if l.leaks.exitRegisters-regs[l.target.Arch.SP] < waitFrames {
		return l.rootsAtExit(roots, memory)
	}
	if !t.InSystemCall() { // a copy under way may hold a pointer nowhere else
		for vectors := t.Vectors(); len(vectors) >= 8; vectors = vectors[8:] {
			roots.Registers = append(roots.Registers, binary.LittleEndian.Uint64(vectors))
		}
	}
	return roots
}

// rootsAtExit takes the exiting thread as it was on entering the client. If main has
// returned, it also leaves out the frames of exit, whose unused slots hold what main left there.
func (l *Loop) rootsAtExit(roots reach.Thread, memory *os.File) reach.Thread {
	saved := make([]byte, 16*l.target.Arch.WordSize)
	if _, err := memory.ReadAt(saved, int64(l.leaks.exitRegisters)); err != nil {
		return roots
	}
	roots.Registers = l.traits.Scanned.SavedRegisters(saved)
	roots.StackInUse = l.leaks.exitRegisters
	frames, result := ptrace.Unwind(l.frames.Space(), memory, roots.Registers, true)
	if result.End != unwind.Complete || len(frames) < 2 {
		return roots
	}
	for _, frame := range frames[1 : len(frames)-1] { // between the client and _start
		if at, _ := l.frames.Space().Locate(frame.Site()); !libraries.IsLibc(at.Path) {
			return roots
		}
	}
	return reach.Thread{StackInUse: frames[len(frames)-1].SP, Pointer: roots.Pointer}
}
