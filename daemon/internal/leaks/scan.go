package leaks

import (
	"encoding/binary"
	"errors"
	"os"
	"time"

	"nativehook/daemon/internal/feature"
	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/ptrace"
	"nativehook/internal/linux/reach"
	"nativehook/unwind"
)

// settleAttempts bounds how often a process is stopped in the hope that no thread is
// half-way through a record or a realloc.
const settleAttempts = 500

// A scanner stops a process, and finds the state of each of its live blocks.
type scanner struct {
	feature.Parts
	client     Client
	allocators Allocators
	drain      func() error
	// exitRegisters is where a thread that waits to exit has saved its registers, or 0.
	exitRegisters uint64
}

var errUnsettled = errors.New("a thread is inside a record or a realloc")

// stopAndScan calls afterScan while the process is still stopped, unless the scan has failed.
func (s *scanner) stopAndScan(afterScan func()) (found *findings, err error) {
	if s.Subject.Gone() {
		return nil, ptrace.ErrGone
	}
	s.client.HoldResizes()
	pause := ptrace.Pause // under Yama, only its ancestors may trace a launched program
	if s.Subject.Injected != "" {
		pause = ptrace.PauseByDeputy
	}
	attempts := 0
	pauseError := pause(s.Subject.PID, func(threads []ptrace.State) (again bool) {
		attempts++
		found, err = s.tryScan(threads, attempts == settleAttempts)
		if err == nil {
			afterScan()
		}
		return errors.Is(err, errUnsettled)
	})
	if pauseError != nil {
		return nil, pauseError
	}
	return found, err
}

func (s *scanner) tryScan(threads []ptrace.State, isLastAttempt bool) (*findings, error) {
	err := s.drain()
	if s.Subject.Gone() {
		return nil, ptrace.ErrGone
	}
	if err != nil {
		return nil, err
	}
	settled := s.client.Drained() && !s.Heap.Resizing()
	if !settled && !isLastAttempt {
		return nil, errUnsettled
	}
	return s.scan(threads, settled)
}

func (s *scanner) scan(threads []ptrace.State, settled bool) (*findings, error) {
	target := reach.Process{
		PID:         threads[0].ID,
		WordSize:    s.Subject.Arch.WordSize,
		Allocators:  s.allocators.describe(s.Parts),
		IsAllocator: libraries.IsLibc,
		OpenMapped:  s.Subject.OpenMapped,
	}
	target.UnknownBlocks = target.UnknownBlocks || !settled
	target.UnknownBreak = s.client.HasHiddenBreak()
	memory, err := os.Open(procfs.Path(target.PID, "mem"))
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	for _, t := range threads {
		target.Threads = append(target.Threads, s.rootsOf(t, memory))
	}
	found := &findings{blocks: s.allocators.liveBlocks(s.Heap)}
	found.Result, err = reach.Classify(target, found.blocks)
	found.at = time.Now()
	return found, err
}

func (s *scanner) rootsOf(t ptrace.State, memory *os.File) reach.Thread {
	regs := t.Registers
	roots := reach.Thread{StackInUse: regs[s.Subject.Arch.SP] - ptrace.RedZone, Pointer: t.Pointer, Registers: regs}
	const waitFrames = 4096 // more than the client uses below its saved registers
	if s.exitRegisters-regs[s.Subject.Arch.SP] < waitFrames {
		return s.rootsAtExit(roots, memory)
	}
	// A copy under way may hold a pointer nowhere else.
	for vectors := t.Vectors; len(vectors) >= 8; vectors = vectors[8:] {
		roots.Registers = append(roots.Registers, binary.LittleEndian.Uint64(vectors))
	}
	return roots
}

// rootsAtExit takes the exiting thread as it was on entering the client. If main has
// returned, it also leaves out the frames of exit, whose unused slots hold what main left there.
func (s *scanner) rootsAtExit(roots reach.Thread, memory *os.File) reach.Thread {
	saved := make([]byte, 16*s.Subject.Arch.WordSize)
	if _, err := memory.ReadAt(saved, int64(s.exitRegisters)); err != nil {
		return roots
	}
	roots.Registers = s.client.SavedRegisters(saved)
	roots.StackInUse = s.exitRegisters
	frames, result := ptrace.Unwind(s.Frames.Space(), memory, roots.Registers, true)
	if len(frames) < 2 {
		return roots
	}
	last := frames[len(frames)-1]
	for _, frame := range frames[1 : len(frames)-1] { // between the client and _start
		if !s.isInLibc(frame.Site()) {
			return roots
		}
	}
	if result.End == unwind.Complete {
		return reach.Thread{StackInUse: last.SP, Pointer: roots.Pointer}
	}
	if top, found := s.findCallOfExit(last.SP, memory); found && s.isInLibc(last.Site()) {
		return reach.Thread{StackInUse: top, Pointer: roots.Pointer}
	}
	return roots
}

func (s *scanner) isInLibc(pc uint64) bool {
	at, _ := s.Frames.Space().Locate(pc)
	return libraries.IsLibc(at.Path)
}

// findCallOfExit is for 32-bit arm, where exit has no unwind entry. It returns the place on the
// stack where exit has saved its return address, if exit was called on the return of main.
func (s *scanner) findCallOfExit(sp uint64, memory *os.File) (place uint64, found bool) {
	const wordBytes, framesOfExit = 4, 1024
	stack := make([]byte, framesOfExit)
	got, _ := memory.ReadAt(stack, int64(sp)) // the read ends where the stack does
	for at := 0; at+wordBytes <= got; at += wordBytes {
		value := uint64(binary.LittleEndian.Uint32(stack[at:]))
		if s.isInLibc(value) && s.Frames.Space().FollowsExitOfMain(value) {
			return sp + uint64(at), true
		}
	}
	return 0, false
}
