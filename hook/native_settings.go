package hook

import (
	"debug/elf"
	"math"
	"math/bits"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/cgroup"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/seccomp"
)

// NativeOptions say what our own client is to do.
type NativeOptions struct {
	Config     *pb.NativeHookConfig // resolved, with a depth and a ring size
	Clock      int32
	Times      bool // time every event
	CheckWalks bool // send a copy of the stack with every fast walk
	WaitAtExit bool // for a leak check
	Census     bool // wait at the exit until that has been handled
	// TakesCounts lets the client count its heap blocks itself. Then their stacks can no longer be changed or filtered one by one.
	TakesCounts bool
	// Board, unless nil, is passed to each program that AcceptNative greets.
	Board *Board
	// Greeted, unless nil, is called while the client still waits for its answer. A forked one runs its parent's program.
	Greeted func(isForked bool)
}

const (
	// patience is how long a client waits for a daemon that lives but reads nothing.
	patience = 5 * time.Second

	smallestRing, largestRing   = 64 << 10, 1 << 30
	smallestRules, largestRules = 128 << 10, 8 << 20
	longestRecord               = math.MaxUint16 // words

	// Under a limit on its memory, the shared file takes at most this part of what a process has left.
	shareOfRoom = 8
	unlimited   = math.MaxUint64
)

// A nativeProcess is what is known of a client before it has a ring.
type nativeProcess struct {
	pid         int
	machine     elf.Machine
	locksMemory bool
	isInjected  bool
	isApp       bool // its seccomp filter is the system's for apps, which allows all our calls
}

func (o NativeOptions) settingsFor(process nativeProcess) nativeSettings {
	config := o.Config
	s := nativeSettings{
		maxDepth:   uint32(config.MaxStackDepth),
		clock:      o.Clock,
		patienceMS: uint32(patience.Milliseconds()),
		pid:        int32(procfs.InnerPID(process.pid)),
		minSize:    uint64(config.FilterSize),
	}
	if config.SampleInterval > 1 {
		s.sampleInterval = config.SampleInterval
	}
	room := process.room()
	s.layOut(uint64(config.SmbPages)*4096, room/shareOfRoom)

	for option, isOn := range map[uint32]bool{
		optionBlocked:      config.Blocked,
		optionTimes:        o.Times,
		optionNoHeap:       config.MallocDisable || config.FilterSize < 0,
		optionNoMappings:   config.MmapDisable,
		optionNoPools:      !config.MemtraceEnable,
		optionFreeStacks:   config.FreeStackReport && o.Times,
		optionMunmapStacks: config.MunmapStackReport && o.Times,
		optionCheckWalks:   o.CheckWalks,
		optionWaitAtExit:   o.WaitAtExit,
		optionCensus:       o.Census,
		optionConfined:     !process.isApp && seccomp.HasOwnFilter(process.pid),
		optionLimited:      room != unlimited,
	} {
		if isOn {
			s.options |= option
		}
	}
	if o.TakesCounts && s.suitTally() && process.canKeepTally(s.sharedBytes()) {
		s.options |= optionTally
	}
	if process.isInjected && room == unlimited {
		s.boardOffset = s.sharedBytes()
	}
	return s
}

// suitTally is false where each event is wanted, where few are, and where some may be dropped.
func (s *nativeSettings) suitTally() bool {
	const excluded = optionTimes | optionCheckWalks | optionNoHeap | optionLimited
	return s.options&(excluded|optionBlocked) == optionBlocked && s.sampleInterval == 0
}

// canKeepTally takes the size of the shared file without one.
func (p nativeProcess) canKeepTally(otherBytes uint32) bool {
	if p.machine == elf.EM_ARM || strconv.IntSize == 32 || p.locksMemory {
		return false
	}
	if p.isInjected && procfs.InOtherPIDNamespace(p.pid) { // only a full ring would tell it that we are gone
		return false
	}
	var fileSize unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_FSIZE, &fileSize); err != nil || fileSize.Cur < uint64(otherBytes)+tallyBytes+boardBytes {
		return false
	}
	status := procfs.ReadStatus(p.pid)
	return status.Bytes("VmLck") == 0 && cgroup.Of(p.pid).Limit() >= status.Bytes("VmRSS")+shareOfRoom*tallyBytes
}

// layOut sizes the ring and the rules, and halves the larger until the file fits the budget or both are at their smallest.
func (s *nativeSettings) layOut(wantedRing, budget uint64) {
	wantedRing = min(max(wantedRing, smallestRing), largestRing)
	ring := uint32(1) << (bits.Len64(wantedRing) - 1)
	rules := uint32(largestRules)
	for {
		s.ringWords = ring / 8
		s.longestRecord = min(s.ringWords/2, longestRecord)
		s.rulesOffset = (ringOffset + ring + 8*s.longestRecord + largestPage - 1) &^ (largestPage - 1)
		s.rulesBytes = rules
		s.filterOffset = s.rulesOffset + rules

		isSmallest := ring == smallestRing && rules == smallestRules
		switch {
		case uint64(s.sharedBytes()) <= budget, isSmallest:
			return
		case rules > ring && rules > smallestRules:
			rules /= 2
		default:
			ring /= 2
		}
	}
}

func (s *nativeSettings) sharedBytes() uint32 {
	if s.boardOffset != 0 {
		return s.boardOffset + boardBytes
	}
	if s.sampleInterval != 0 {
		return s.filterOffset + filterBytes
	}
	if s.options&optionTally != 0 {
		return s.filterOffset + tallyBytes
	}
	return s.filterOffset
}

// room returns how much more the process can map before it meets a limit.
func (p nativeProcess) room() uint64 {
	limit := p.limit(unix.RLIMIT_AS)
	if limit == unlimited && !p.locksMemory {
		return unlimited
	}
	var used uint64
	if size := procfs.Numbers(p.pid, "VmSize"); len(size) > 0 {
		used = uint64(size[0]) << 10
	}
	// A process that is past the limit on locked memory already cannot lock it all, with us or without.
	if lockable := p.limit(unix.RLIMIT_MEMLOCK); p.locksMemory && used < lockable && !p.locksWithoutLimit() {
		limit = min(limit, lockable)
	}
	if limit == unlimited {
		return unlimited
	}
	return limit - min(used, limit)
}

func (p nativeProcess) limit(resource int) uint64 {
	var limit unix.Rlimit
	if err := unix.Prlimit(p.pid, resource, nil, &limit); err != nil {
		return unlimited // it is another user's; the client can still give way
	}
	return limit.Cur
}

func (p nativeProcess) locksWithoutLimit() bool {
	words := procfs.Status(p.pid, "CapEff")
	if len(words) == 0 {
		return false
	}
	capabilities, _ := strconv.ParseUint(words[0], 16, 64)
	return capabilities&(1<<unix.CAP_IPC_LOCK) != 0
}
