package record

import (
	"encoding/binary"
	"errors"
	"os"
	"sync/atomic"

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

	// A signal may end the process with no chance of a scan, so one is made before it is sent.
	wantedEarly atomic.Pointer[chan struct{}] // closed when that is done
	lostEarly   map[reach.Block]bool          // nil unless one was made
}

func (l *Loop) checksLeaks() bool { return l.options.LeakCheck && l.traits.Scanned != nil }

// leakCheckIsDue reports that the recording is to end, with finishLeakCheck.
func (l *Loop) leakCheckIsDue() bool {
	return l.checksLeaks() && (l.leaks.exitRegisters != 0 || l.stopping.Load())
}

// CheckLeaksEarly asks for a scan whose result stands if the process ends without another.
// The channel is closed after it, unless the loop ends first. Any goroutine may call it.
func (l *Loop) CheckLeaksEarly() <-chan struct{} {
	done := make(chan struct{})
	l.leaks.wantedEarly.Store(&done)
	l.client.Wake()
	return done
}

func (l *Loop) checkLeaksEarlyIfAsked() {
	done := l.leaks.wantedEarly.Swap(nil)
	if done == nil {
		return
	}
	defer close(*done)
	blocks, err := l.stopAndScan()
	l.traits.Scanned.ReleaseResizes()
	if err != nil {
		return // finishLeakCheck says that there was none
	}
	l.leaks.lostEarly = map[reach.Block]bool{}
	for _, b := range blocks {
		if b.State != reach.Reachable {
			l.leaks.lostEarly[b] = true
		}
	}
}

// finishLeakCheck scans the process if it is still there. No event may be counted after it.
func (l *Loop) finishLeakCheck() {
	if !l.checksLeaks() || l.outputError != nil {
		return
	}
	var blocks []reach.Block
	err := ptrace.ErrGone
	if l.leakCheckIsDue() {
		blocks, err = l.stopAndScan()
	}
	if errors.Is(err, ptrace.ErrGone) {
		l.client.Ended()
		_ = l.drain() // what it logged last; a broken ring has been reported already
		blocks, err = l.statesFromEarlyScan()
	}
	if err == nil {
		l.leaks.reach = sumBySite(blocks)
	} else if heap, _ := l.heap.Totals(stats.Malloc); heap.LiveAllocations > 0 {
		l.notef("%s has no leak check: %v", l.title(), err)
	}
}

// statesFromEarlyScan relies on a lost block staying lost. Any newer one counts as reachable.
func (l *Loop) statesFromEarlyScan() ([]reach.Block, error) {
	if l.leaks.lostEarly == nil {
		return nil, errors.New("it ended by _exit, exec or a signal")
	}
	l.notef("%s was checked for leaks just before it was sent a signal; blocks that it lost later count as reachable", l.title())
	blocks := l.liveBlocks()
	for i := range blocks {
		b := &blocks[i]
		b.Addr = reach.Untagged(b.Addr)
		for b.State != reach.Reachable && !l.leaks.lostEarly[*b] {
			b.State++
		}
	}
	return blocks, nil
}

func (l *Loop) liveBlocks() (blocks []reach.Block) {
	for b := range l.heap.Live() {
		if b.Type == stats.Malloc {
			blocks = append(blocks, reach.Block{Addr: b.Addr, Size: b.Size, Owner: uint32(b.Site)})
		}
	}
	return blocks
}

func sumBySite(blocks []reach.Block) map[stats.SiteID]writer.Reach {
	bySite := map[stats.SiteID]writer.Reach{}
	for _, b := range blocks {
		sums := bySite[stats.SiteID(b.Owner)]
		switch b.State {
		case reach.Lost:
			sums.Lost += b.Size
		case reach.IndirectlyLost:
			sums.IndirectlyLost += b.Size
		case reach.Reachable:
			sums.Reachable += b.Size
		}
		bySite[stats.SiteID(b.Owner)] = sums
	}
	return bySite
}

var errUnsettled = errors.New("a thread is inside a record or a realloc")

// stopAndScan returns the live blocks with their states.
func (l *Loop) stopAndScan() (blocks []reach.Block, err error) {
	if l.client.Ended() { // so the pid may be another program's
		return nil, ptrace.ErrGone
	}
	l.traits.Scanned.HoldResizes()
	pause := ptrace.Pause // under Yama, only its ancestors may trace a launched program
	if l.target.Injected != "" {
		pause = ptrace.PauseByDeputy
	}
	attempts := 0
	pauseError := pause(l.target.PID, func(threads []ptrace.State) (again bool) {
		attempts++
		blocks, err = l.tryScan(threads, attempts == settleAttempts)
		return errors.Is(err, errUnsettled)
	})
	if pauseError != nil {
		return nil, pauseError
	}
	return blocks, err
}

func (l *Loop) tryScan(threads []ptrace.State, isLastAttempt bool) ([]reach.Block, error) {
	err := l.drain()
	if l.client.Ended() {
		return nil, ptrace.ErrGone
	}
	if err != nil {
		return nil, err
	}
	settled := l.traits.Scanned.Drained() && !l.heap.Resizing()
	if !settled && !isLastAttempt {
		return nil, errUnsettled
	}
	return l.scan(threads, settled)
}

func (l *Loop) scan(threads []ptrace.State, settled bool) ([]reach.Block, error) {
	target := reach.Process{
		PID:         threads[0].ID,
		WordSize:    l.target.Arch.WordSize,
		Incomplete:  !settled || l.client.Lost() > 0 || l.traits.Scanned.HasOlderBlocks(),
		IsAllocator: libraries.IsLibc,
		OpenMapped:  l.target.OpenMapped,
	}
	isFirstScan := l.leaks.lostEarly == nil
	if target.Incomplete && isFirstScan {
		l.notef("%s has blocks that were not recorded, so its leak check may take lost blocks for reachable", l.title())
	}
	if l.allocators.HasOtherThanLibc() && isFirstScan {
		l.notef("%s uses %s, whose own tables and free memory count as roots, so its leak check may take lost blocks for reachable", l.title(), l.allocators.Names())
	}
	memory, err := os.Open(procfs.Path(target.PID, "mem"))
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	for _, t := range threads {
		target.Threads = append(target.Threads, l.rootsOf(t, memory))
	}
	blocks := l.liveBlocks()
	partlyRead, err := reach.Classify(target, blocks)
	if len(partlyRead) > 0 && isFirstScan {
		l.notef("the leak check of %s read only the resident pages of %q, so a block that only their other pages point to counts as lost", l.title(), partlyRead)
	}
	return blocks, err
}

func (l *Loop) rootsOf(t ptrace.State, memory *os.File) reach.Thread {
	regs := t.Registers
	roots := reach.Thread{StackInUse: regs[l.target.Arch.SP] - ptrace.RedZone, Pointer: t.Pointer, Registers: regs}
	const waitFrames = 4096 // more than the client uses below its saved registers
	if l.leaks.exitRegisters-regs[l.target.Arch.SP] < waitFrames {
		return l.rootsAtExit(roots, memory)
	}
	// A copy under way may hold a pointer nowhere else.
	for vectors := t.Vectors; len(vectors) >= 8; vectors = vectors[8:] {
		roots.Registers = append(roots.Registers, binary.LittleEndian.Uint64(vectors))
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
