package hook

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/unwind"
)

// NativeOptions say what our own client is to do.
type NativeOptions struct {
	Config     *pb.NativeHookConfig // resolved, with a depth and a ring size
	Clock      int32
	Times      bool // time every event
	CheckWalks bool // send a copy of the stack with every fast walk
	WaitAtExit bool
}

const (
	// patience is how long a client waits for a daemon that lives but reads nothing.
	patience       = 5 * time.Second
	smallestRing   = 64 << 10
	largestRing    = 1 << 30
	longestRecord  = math.MaxUint16 // words
	handshakeLimit = 5 * time.Second
)

// Native is a connection to our own client.
type Native struct {
	Arch    *unwind.Arch
	OwnCode uint64 // an address in the client library
	// HandleRun, if set, takes most of the events from Drain's handler. Their times
	// are meaningless unless the options ask for times.
	HandleRun func(*event.Run)

	file     int
	memory   []byte
	header   *nativeHeader
	settings nativeSettings // our own copy, which the client cannot change
	ring     []uint64
	saved    []int
	rules    ruleTable

	tail      uint32
	wokeAt    uint32 // the tail when a writer was last woken
	waitedAt  uint32 // the tail at the last Wait
	called    bool   // the last Wait was cut short
	hole      hole
	lost      uint64
	gone      bool
	stoppedAt atomic.Pointer[time.Time]
	woken     atomic.Bool

	event              event.Event
	run                event.Run
	ops                [event.LongestRun]event.Op
	remembered, walked [event.LongestRun]uint8
	regs               []uint64
	maps               []byte
}

// AcceptNative shakes hands with a native client. The connection is not needed afterwards.
func AcceptNative(conn *net.UnixConn, options NativeOptions) (*Native, error) {
	_ = conn.SetDeadline(time.Now().Add(handshakeLimit))
	var hello [16]byte
	if _, err := io.ReadFull(conn, hello[:]); err != nil {
		return nil, fmt.Errorf("reading the client's hello: %w", err)
	}
	if version := binary.LittleEndian.Uint32(hello[:]); version != nativeVersion {
		return nil, fmt.Errorf("the client speaks version %d of the wire, and this build %d", version, nativeVersion)
	}
	file, err := unix.MemfdCreate("nativehook", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("making shared memory: %w", err)
	}
	n, err := newNative(file, elf.Machine(binary.LittleEndian.Uint32(hello[4:])), options)
	if err != nil {
		return nil, err
	}
	n.OwnCode = binary.LittleEndian.Uint64(hello[8:])
	if err := n.share(conn); err != nil {
		return nil, errors.Join(fmt.Errorf("passing the ring to the client: %w", err), n.Close())
	}
	return n, nil
}

// OpenNative takes as its shared file an empty one that an injected client has made and
// locked, given as a link in /proc.
func OpenNative(link string, machine elf.Machine, options NativeOptions) (*Native, error) {
	file, err := OpenMemfd(link)
	if err != nil {
		return nil, err
	}
	return newNative(file, machine, options)
}

// OpenMemfd opens for writing the memfd that a link in another process's /proc stands
// for, and nothing else that the process may have put in its place.
func OpenMemfd(link string) (int, error) {
	handle, err := unix.Open(link, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("opening %s: %w", link, err)
	}
	defer unix.Close(handle)
	own := fmt.Sprintf("/proc/self/fd/%d", handle)
	var stat unix.Stat_t
	if name, _ := os.Readlink(own); !strings.HasPrefix(name, "/memfd:") || unix.Fstat(handle, &stat) != nil || stat.Nlink != 0 || stat.Size != 0 || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return -1, fmt.Errorf("%s is not a new memfd", link)
	}
	return unix.Open(own, unix.O_RDWR|unix.O_CLOEXEC, 0)
}

// SharedBytes returns the size of the shared file.
func (n *Native) SharedBytes() int { return len(n.memory) }

// newNative sets up an empty memfd, which it owns.
func newNative(file int, machine elf.Machine, options NativeOptions) (*Native, error) {
	m, known := nativeMachines[machine]
	if !known {
		return nil, errors.Join(fmt.Errorf("the client runs on %v, which is not supported", machine), unix.Close(file))
	}
	n := &Native{file: file, Arch: m.arch, saved: m.saved, settings: options.settings(), regs: make([]uint64, m.arch.PC+1)}
	words := int(n.settings.ringWords + n.settings.longestRecord)
	err := sealAtSize(file, ringOffset+8*words)
	if err != nil {
		return nil, errors.Join(err, unix.Close(file))
	}
	if n.memory, err = unix.Mmap(n.file, 0, ringOffset+8*words, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return nil, errors.Join(fmt.Errorf("mapping the ring: %w", err), unix.Close(n.file))
	}
	n.header = (*nativeHeader)(unsafe.Pointer(&n.memory[0]))
	n.ring = unsafe.Slice((*uint64)(unsafe.Pointer(&n.memory[ringOffset])), words)
	n.run.Frames = unsafe.Slice((*uint32)(unsafe.Pointer(&n.ring[0])), 2*words)
	n.header.settings = n.settings
	n.header.running.Store(1)
	n.rules = newRuleTable(&n.header.rules, unsafe.Slice((*ruleSlot)(unsafe.Pointer(&n.memory[rulesOffset])), 2*maxRuleSlots))
	return n, nil
}

func (o NativeOptions) settings() nativeSettings {
	c := o.Config
	ringBytes := min(max(uint64(c.SmbPages)*4096, smallestRing), largestRing)
	s := nativeSettings{
		ringWords: 1 << (bits.Len64(ringBytes/8) - 1), maxDepth: uint32(c.MaxStackDepth), clock: o.Clock,
		patienceMS: uint32(patience.Milliseconds()), minSize: uint64(c.FilterSize),
	}
	s.longestRecord = min(s.ringWords/2, longestRecord)
	if c.SampleInterval > 1 {
		s.sampleInterval = c.SampleInterval
	}
	for option, on := range map[uint32]bool{
		optionBlocked: c.Blocked, optionTimes: o.Times, optionNoHeap: c.MallocDisable || c.FilterSize < 0,
		optionNoMappings: c.MmapDisable, optionNoPools: !c.MemtraceEnable,
		optionFreeStacks: c.FreeStackReport && o.Times, optionMunmapStacks: c.MunmapStackReport && o.Times,
		optionCheckWalks: o.CheckWalks, optionWaitAtExit: o.WaitAtExit,
	} {
		if on {
			s.options |= option
		}
	}
	return s
}

// share sends the client its own opening of the file, with a lock on it. The kernel
// drops that lock when the client's mapping goes, which tells us of an exit, a kill
// and an exec alike, although the client keeps no descriptor.
func (n *Native) share(conn *net.UnixConn) error {
	theirs, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", n.file), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(theirs)
	if err := unix.Flock(theirs, unix.LOCK_EX); err != nil {
		return err
	}
	_, _, err = conn.WriteMsgUnix(binary.LittleEndian.AppendUint32(nil, uint32(len(n.memory))), unix.UnixRights(theirs), nil)
	return err
}

// stopGrace lets records that were begun before a stop be finished.
const stopGrace = 50 * time.Millisecond

// Ended implements Client.
func (n *Native) Ended() bool {
	if !n.gone {
		stopped := n.stoppedAt.Load()
		n.gone = unix.Flock(n.file, unix.LOCK_SH|unix.LOCK_NB) == nil || stopped != nil && time.Since(*stopped) > stopGrace
	}
	return n.gone
}

// Stop implements Client.
func (n *Native) Stop() {
	now := time.Now()
	if n.stoppedAt.CompareAndSwap(nil, &now) {
		n.header.running.Store(0)
		futexWake(&n.header.running, math.MaxInt32) // it may be waiting to exit
	}
	n.Wake()
}

const (
	// nextWriter is how soon an idle daemon wakes the next writer that waits.
	nextWriter = time.Millisecond
	// A client that wrote this much between two waits will soon need us again.
	busyWords = 8 << 10
)

// Wait implements Client. Writers wake us only when the ring fills up or they need an answer.
func (n *Native) Wait(timeout time.Duration) {
	n.header.asleep.Store(1)
	unread := n.header.head.Load() - n.tail
	if n.hole.open || n.stoppedAt.Load() != nil {
		timeout = min(timeout, holePoll)
	} else if unread >= n.settings.ringWords/8 {
		timeout = 0
	} else if n.header.waiting.Load() != 0 {
		timeout = min(timeout, nextWriter)
	}
	if !n.woken.Swap(false) && timeout > 0 {
		futexWait(&n.header.asleep, 1, timeout, n.called || n.tail-n.waitedAt >= busyWords)
	}
	n.waitedAt = n.tail
	n.called = n.header.asleep.Swap(0) == 0
}

// Wake implements Client.
func (n *Native) Wake() {
	n.woken.Store(true)
	n.header.asleep.Store(0)
	futexWake(&n.header.asleep, 1)
}

// HoldResizes makes threads pause before a realloc, from now until the recording stops.
func (n *Native) HoldResizes() { n.header.holding.Store(1) }

// Drained reports that every record which was begun has been read.
func (n *Native) Drained() bool { return n.header.head.Load() == n.tail }

// HasOlderBlocks reports that the process allocated before it connected, as a forked child has.
func (n *Native) HasOlderBlocks() bool { return n.header.hasOlderBlocks.Load() != 0 }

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
func (n *Native) Lost() uint64 { return n.lost + n.header.lost.Load() }

// Close implements Client. A client that still runs sees that we are gone, and runs on.
func (n *Native) Close() error {
	n.header.running.Store(0)
	futexWake(&n.header.tail, math.MaxInt32)
	return errors.Join(unix.Munmap(n.memory), unix.Close(n.file))
}

// Unsample does nothing.
//
// Deprecated: a sampling client keeps track of its own blocks.
func (n *Native) Unsample(uint64) {}
