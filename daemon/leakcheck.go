package daemon

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"time"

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

var (
	libcName   = regexp.MustCompile(`^(libc\.so|libc-[\d.]+so|ld-musl-)`)
	loaderName = regexp.MustCompile(`^(ld-linux|ld-[\d.]+so|ld-musl-)`)
)

func isLibc(path string) bool { return libcName.MatchString(filepath.Base(path)) }

func (p *process) checksLeaks() bool { return p.session.options.LeakCheck && p.native != nil }

// stop ends the logging. Before a leak check it has to go on until the threads are stopped.
func (p *process) stop() {
	if p.checksLeaks() {
		p.client.Wake()
	} else {
		p.client.Stop()
	}
}

// leakCheckIsDue reports that the recording is to end, with finishLeakCheck.
func (p *process) leakCheckIsDue() bool {
	return p.checksLeaks() && (p.exitRegisters != 0 || p.session.isStopping())
}

// finishLeakCheck scans the process if it is still there. No event may be counted after it.
func (p *process) finishLeakCheck() {
	if !p.checksLeaks() || p.failure != nil {
		return
	}
	err := ptrace.ErrGone
	if p.leakCheckIsDue() {
		err = ptrace.Do(p.stopAndScan)
	}
	if errors.Is(err, ptrace.ErrGone) {
		p.client.Ended()
		_ = p.drain() // what it logged last; a broken ring has been reported already
		err = errors.New("it ended by _exit, exec or a signal")
	}
	if heap, _ := p.counts.Totals(stats.Malloc); err != nil && heap.LiveAllocations > 0 {
		p.notef("process %d (%s) has no leak check: %v", p.pid, p.info.Name, err)
	}
}

func (p *process) stopAndScan() error {
	p.native.HoldResizes()
	for attempt := 1; ; attempt++ {
		if p.client.Ended() { // so the pid may be another program's
			return ptrace.ErrGone
		}
		threads, err := ptrace.StopAll(p.pid)
		if err != nil {
			return err
		}
		if err = p.drain(); p.client.Ended() {
			err = ptrace.ErrGone
		}
		settled := p.native.Drained() && !p.counts.Resizing()
		done := err != nil || settled || attempt == settleAttempts
		if done && err == nil {
			err = p.scan(threads, settled)
		}
		if ptrace.Resume(threads...); done {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

func (p *process) scan(threads []*ptrace.Thread, settled bool) error {
	target := reach.Process{PID: threads[0].ID, WordSize: p.arch.WordSize, IsAllocator: isLibc}
	if target.Incomplete = !settled || p.client.Lost() > 0 || p.native.HasOlderBlocks(); target.Incomplete {
		p.notef("process %d (%s) has blocks that were not recorded, so its leak check may take lost blocks for reachable", p.pid, p.info.Name)
	}
	memory, err := os.Open(procfs.Path(target.PID, "mem"))
	if err != nil {
		return err
	}
	defer memory.Close()
	for _, t := range threads {
		target.Threads = append(target.Threads, p.rootsOf(t, memory))
	}
	var blocks []reach.Block
	for b := range p.counts.Live() {
		if b.Type == stats.Malloc {
			blocks = append(blocks, reach.Block{Addr: b.Addr, Size: b.Size, Owner: uint32(b.Site)})
		}
	}
	if err := reach.Classify(target, blocks); err != nil {
		return err
	}
	p.reach = map[stats.SiteID]writer.Reach{}
	for _, b := range blocks {
		sums := p.reach[stats.SiteID(b.Owner)]
		*[]*uint64{reach.Lost: &sums.Lost, reach.IndirectlyLost: &sums.IndirectlyLost, reach.Reachable: &sums.Reachable}[b.State] += b.Size
		p.reach[stats.SiteID(b.Owner)] = sums
	}
	return nil
}

func (p *process) rootsOf(t *ptrace.Thread, memory *os.File) reach.Thread {
	regs := t.Registers()
	roots := reach.Thread{StackInUse: regs[p.arch.SP] - ptrace.RedZone, Pointer: t.Pointer(), Registers: regs}
	const waitFrames = 4096 // more than the client uses below its saved registers
	if p.exitRegisters-regs[p.arch.SP] < waitFrames {
		return p.rootsAtExit(roots, memory)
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
func (p *process) rootsAtExit(roots reach.Thread, memory *os.File) reach.Thread {
	saved := make([]byte, 16*p.arch.WordSize)
	if _, err := memory.ReadAt(saved, int64(p.exitRegisters)); err != nil {
		return roots
	}
	roots.Registers = p.native.SavedRegisters(saved)
	roots.StackInUse = p.exitRegisters
	frames, result := stackOf(p.code.space, memory, roots.Registers, true)
	if result.End != unwind.Complete || len(frames) < 2 {
		return roots
	}
	for _, frame := range frames[1 : len(frames)-1] { // between the client and _start
		if at, _ := p.code.space.Locate(frame.Site()); !isLibc(at.Path) {
			return roots
		}
	}
	return reach.Thread{StackInUse: frames[len(frames)-1].SP, Pointer: roots.Pointer}
}

// stackOf unwinds a stopped thread.
func stackOf(space *unwind.Space, memory *os.File, regs []uint64, fromCall bool) ([]unwind.Frame, unwind.Result) {
	stack := make([]byte, 1<<20)
	got, _ := memory.ReadAt(stack, int64(regs[space.Arch().SP])) // it ends where the stack does
	return space.Unwind(regs, stack[:got], unwind.Options{MaxFrames: 1 << 14, FromCall: fromCall}, nil)
}
