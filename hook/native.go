package hook

import (
	"encoding/binary"
	"errors"
	"math"
	"os"
	"sync/atomic"
	"time"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"

	"nativehook/internal/event"
	"nativehook/unwind"
)

// ErrNoRoom is the error of a Drain once the client has left its process's resources to the program.
var ErrNoRoom = errors.New("it met a limit on its address space, locked memory or descriptors")

// Native is a connection to our own client.
type Native struct {
	Arch     *unwind.Arch
	OwnCode  uint64 // an address in the client library
	IsForked bool   // it runs its parent's program

	handleRun func(*event.Run) // their times are meaningless unless the options ask for times

	pid      int
	file     *os.File
	memory   mmap.MMap
	header   *nativeHeader
	settings nativeSettings // our own copy, which the client cannot change
	ring     []uint64
	saved    []int // see nativeMachine
	rules    ruleTable
	bell     *bell
	app      *appLink // nil unless the client is OpenHarmony's hook
	tally    tally

	tail         uint32
	wokeAt       uint32 // the tail when a writer was last woken
	hole         hole
	skippedHoles uint64
	hasWritten   bool
	gone         bool // it has died, or been stopped
	hasDied      bool
	isExiting    bool
	stoppedAt    atomic.Pointer[time.Time]
	woken        atomic.Bool
	borrowed     borrowedMarks

	// Space for decoding, so that no event allocates.
	event              event.Event
	run                event.Run
	ops                [event.LongestRun]event.Op
	remembered, walked [event.LongestRun]uint8
	regs               []uint64
	maps               []byte
}

// SharedBytes returns the size of the shared file.
func (n *Native) SharedBytes() int { return len(n.memory) }

// stopGrace lets records that were begun before a stop be finished.
const stopGrace = 50 * time.Millisecond

// Ended implements Client.
func (n *Native) Ended() bool {
	if n.gone {
		return true
	}
	stopped := n.stoppedAt.Load()
	isPastGrace := stopped != nil && time.Since(*stopped) > stopGrace
	n.hasDied = n.isUnmapped()
	n.gone = isPastGrace || n.hasDied
	return n.gone
}

func (n *Native) isUnmapped() bool {
	if n.app != nil {
		return n.app.hasEnded()
	}
	return unix.Flock(int(n.file.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil // see share
}

// Stop implements Client.
func (n *Native) Stop() {
	now := time.Now()
	if n.stoppedAt.CompareAndSwap(nil, &now) {
		n.header.running.Store(0)
		n.EndTally()
		n.Resume()
	}
	n.Wake()
}

// nextWriter is how soon an idle daemon wakes the next writer that waits.
const nextWriter = time.Millisecond

// Wait implements Client. Writers wake us only when the ring fills up or they need an answer.
func (n *Native) Wait(timeout time.Duration) {
	n.header.asleep.Store(1)
	unread := n.header.head.Load() - n.tail
	switch {
	case n.IsHeldUp() || n.stoppedAt.Load() != nil:
		timeout = min(timeout, holePoll)
	case unread >= n.settings.ringWords/8:
		timeout = 0
	case n.header.waiting.Load() != 0:
		timeout = min(timeout, nextWriter)
	}
	wasWoken := n.woken.Swap(false)
	if !wasWoken && timeout > 0 {
		n.bell.wait(timeout)
	}
	n.header.asleep.Store(0)
}

// Wake implements Client.
func (n *Native) Wake() {
	n.woken.Store(true)
	n.bell.ring()
}

// HoldResizes makes threads pause before a realloc, until ReleaseResizes or the end of the recording. It ends the tally.
func (n *Native) HoldResizes() {
	n.header.holding.Store(1)
	n.EndTally()
}

// ReleaseResizes lets them go on.
func (n *Native) ReleaseResizes() {
	n.header.holding.Store(0)
	futexWake(&n.header.holding, math.MaxInt32)
}

// Drained reports that every record which was begun has been read, and that no block is left in the tally.
func (n *Native) Drained() bool { return n.header.head.Load() == n.tail && !n.tally.hasBlocks }

// HasHiddenBreak reports that the program has taken memory with sbrk, which was not logged.
func (n *Native) HasHiddenBreak() bool { return n.header.hasHiddenBreak.Load() != 0 }

// Resume lets the threads go on that wait for a leak check.
func (n *Native) Resume() {
	n.header.resumes.Add(1)
	futexWake(&n.header.resumes, math.MaxInt32)
}

// SavedRegisters decodes the client's struct registers, as it lies in the process, by DWARF number.
func (n *Native) SavedRegisters(memory []byte) []uint64 {
	regs := make([]uint64, n.Arch.Registers)
	for i, number := range n.saved {
		var word [8]byte
		copy(word[:n.Arch.WordSize], memory[i*n.Arch.WordSize:])
		regs[number] = binary.LittleEndian.Uint64(word[:])
	}
	return regs
}

// Lost implements Client.
func (n *Native) Lost() uint64 {
	// A record that a thread has jumped out of is counted by that thread, and again when its hole is skipped.
	unfinished := max(n.skippedHoles, uint64(n.header.abandonedRecords.Load()))
	return n.header.lost.Load() + unfinished + n.tally.skippedUpdates
}

// Close implements Client. A client that still runs sees that we are gone, and runs on.
func (n *Native) Close() error {
	n.header.running.Store(0)
	n.EndTally()
	futexWake(&n.header.tail, math.MaxInt32)
	n.bell.unwatch()
	if n.app != nil { // an idle app keeps its mapping, but need not keep the pages
		_ = unix.Madvise(n.memory[ringOffset:], unix.MADV_REMOVE)
	}
	return errors.Join(n.memory.Unmap(), n.file.Close())
}
