package leaks

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"time"

	"nativehook/daemon/internal/feature"
	"nativehook/daemon/internal/holders"
	"nativehook/daemon/internal/unrecorded"
	"nativehook/internal/linux/glibcheap"
	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/pages"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/ptrace"
	"nativehook/internal/linux/reach"
	"nativehook/internal/text/bytesize"
	"nativehook/stats"
)

const (
	// settleAttempts bounds how often a process is stopped in the hope that no thread is
	// half-way through a record or a realloc, or holds a lock of the allocator.
	settleAttempts = 500
	// The same for a thread that merely runs in the C library, and for a heap that does not add up.
	politeAttempts, walkAttempts = 50, 3
)

// A scanner stops a process, and finds the state of each of its live blocks.
type scanner struct {
	feature.Parts
	client     Client
	allocators Allocators
	drain      func() error
	// exitRegisters is where a thread that waits to exit has saved its registers, or 0.
	exitRegisters uint64
	// How often the process has been stopped for this scan, and its heap was walked in vain.
	attempts, failedWalks int
}

var errUnsettled = errors.New("a thread is inside a record or the allocator")

// stopAndScan calls afterScan while the process is still stopped, unless the scan has failed.
func (s *scanner) stopAndScan(afterScan func()) (read *reading, err error) {
	if s.Subject.Gone() {
		return nil, ptrace.ErrGone
	}
	s.client.HoldResizes()
	pause := ptrace.Pause // under Yama, only its ancestors may trace a launched program
	if s.Subject.Info.Attached != "launch" {
		pause = ptrace.PauseByDeputy
	}
	return s.whileStopped(pause, func(threads []ptrace.State) (*reading, error) {
		read, err := s.tryScan(threads)
		if err == nil {
			afterScan()
		}
		return read, err
	})
}

// whileStopped stops the process again for as long as the error is errUnsettled.
func (s *scanner) whileStopped(pause func(int, ptrace.Look) error, try func([]ptrace.State) (*reading, error)) (read *reading, err error) {
	s.attempts, s.failedWalks = 0, 0
	pauseError := pause(s.Subject.PID, func(threads []ptrace.State) (again bool) {
		s.attempts++
		read, err = try(threads)
		return errors.Is(err, errUnsettled)
	})
	if pauseError != nil && read != nil {
		read.Close()
		read = nil
	}
	return read, cmp.Or(pauseError, err)
}

func (s *scanner) tryScan(threads []ptrace.State) (*reading, error) {
	err := s.drain()
	if s.Subject.Gone() {
		return nil, ptrace.ErrGone
	}
	if err != nil {
		return nil, err
	}
	settled := s.client.Drained() && !s.Heap.Resizing()
	if !settled && s.attempts < settleAttempts {
		return nil, errUnsettled
	}
	known := s.allocators.describe(s.Parts)
	known.UnknownBlocks = known.UnknownBlocks || !settled
	known.UnknownBreak = s.client.HasHiddenBreak()
	if !settled || !s.wantsEarlierBlocks(known) {
		return s.read(threads, known, nil)
	}
	earlier, err := s.findUnrecorded(threads)
	if errors.Is(err, errUnsettled) {
		return nil, err
	} else if err != nil { // the scan then doubts what it cannot tell
		return s.read(threads, known, nil)
	}
	defer earlier.Close()
	known.UnknownBlocks, known.HasFoundBlocks = false, true
	return s.read(threads, known, earlier.Blocks)
}

// wantsEarlierBlocks is false for a forked child that has no block of its own to judge.
func (s *scanner) wantsEarlierBlocks(known reach.Allocators) bool {
	heap, _ := s.Heap.Totals(stats.Malloc)
	isOnlyGlibc := !known.HasOther && !known.IsMusl
	return isOnlyGlibc && s.Subject.Coverage().LacksOnlyEarlierBlocks() && (heap.LiveAllocations > 0 || !s.Subject.IsForked)
}

// findUnrecorded returns errUnsettled while another stop may do better.
func (s *scanner) findUnrecorded(threads []ptrace.State) (*glibcheap.Heap, error) {
	// A process with one thread takes no lock, and nor does a thread for its own cache.
	runsInLibc := func(t ptrace.State) bool { return t.Vectors != nil && s.isInLibc(t.Registers[s.Subject.Arch.PC]) }
	if s.attempts < politeAttempts && slices.ContainsFunc(threads, runsInLibc) {
		return nil, errUnsettled
	}
	found, err := unrecorded.Find(threads[0].ID, s.Subject.Arch.WordSize, s.Heap)
	if err != nil && !errors.Is(err, glibcheap.ErrBusy) {
		s.failedWalks++
	}
	if err != nil && s.attempts < settleAttempts && s.failedWalks < walkAttempts {
		return nil, errUnsettled
	}
	return found, err
}

func (s *scanner) read(threads []ptrace.State, known reach.Allocators, earlier []pages.Span) (*reading, error) {
	target := reach.Process{
		PID:         threads[0].ID,
		WordSize:    s.Subject.Arch.WordSize,
		Allocators:  known,
		IsAllocator: libraries.IsLibc,
		OpenMapped:  s.Subject.OpenMapped,
		NameVtable:  holders.VtableNamer(s.Frames.Space()),
	}
	memory, err := os.Open(procfs.Path(target.PID, "mem"))
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	for _, t := range threads {
		roots := s.rootsOf(t, memory)
		roots.ID = t.ID
		target.Threads = append(target.Threads, roots)
	}
	result, err := reach.Read(target, s.allocators.liveBlocks(s.Heap, earlier))
	if err != nil {
		return nil, err
	}
	read := &reading{Result: result, at: time.Now()}
	if limit := s.Subject.MemoryLimit(); s.Heap.MemoryBytes()+result.DominanceBytes() > limit {
		s.Subject.Notef("%s has a leak check but no holders, which would take more than %s of our memory; raise max_memory", s.Subject, bytesize.Format(limit))
		return read, nil
	}
	read.survey = holders.NewSurvey(s.Parts, target.Threads, memory, result)
	return read, nil
}
