package leaks

import (
	"encoding/binary"
	"errors"
	"os"

	"nativehook/daemon/internal/feature"
	"nativehook/internal/allocators"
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
	client  Client
	planner *allocators.Planner
	drain   func() error
	// exitRegisters is where a thread that waits to exit has saved its registers, or 0.
	exitRegisters uint64
	hasScanned    bool
}

var errUnsettled = errors.New("a thread is inside a record or a realloc")

// stopAndScan returns the live blocks with their states.
func (s *scanner) stopAndScan() (blocks []reach.Block, err error) {
	if s.Subject.Gone() { // so the pid may be another program's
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
		blocks, err = s.tryScan(threads, attempts == settleAttempts)
		return errors.Is(err, errUnsettled)
	})
	if pauseError != nil {
		return nil, pauseError
	}
	return blocks, err
}

func (s *scanner) tryScan(threads []ptrace.State, isLastAttempt bool) ([]reach.Block, error) {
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

func (s *scanner) scan(threads []ptrace.State, settled bool) ([]reach.Block, error) {
	target := reach.Process{
		PID:         threads[0].ID,
		WordSize:    s.Subject.Arch.WordSize,
		Incomplete:  !settled || s.Subject.Coverage().HasUnknownBlocks() || s.client.HasOlderBlocks(),
		IsAllocator: libraries.IsLibc,
		OpenMapped:  s.Subject.OpenMapped,
	}
	isFirstScan := !s.hasScanned
	s.hasScanned = true
	if target.Incomplete && isFirstScan {
		s.Subject.Notef("%s has blocks that were not recorded, so its leak check may take lost blocks for reachable", s.Subject)
	}
	if s.planner.HasOtherThanLibc() && isFirstScan {
		s.Subject.Notef("%s uses %s, whose own tables and free memory count as roots, so its leak check may take lost blocks for reachable", s.Subject, s.planner.Names())
	}
	memory, err := os.Open(procfs.Path(target.PID, "mem"))
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	for _, t := range threads {
		target.Threads = append(target.Threads, s.rootsOf(t, memory))
	}
	blocks := liveBlocks(s.Heap)
	partlyRead, err := reach.Classify(target, blocks)
	if len(partlyRead) > 0 && isFirstScan {
		s.Subject.Notef("the leak check of %s read only the resident pages of %q, so a block that only their other pages point to counts as lost", s.Subject, partlyRead)
	}
	return blocks, err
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
