package hook

import (
	"debug/elf"
	"sync/atomic"

	"nativehook/internal/event"
	"nativehook/unwind"
)

// This file mirrors client/src/wire.h, which explains the layouts.

const (
	nativeVersion = 6

	largestPage = 0x10000
	ringOffset  = 0x10000
	filterBytes = 0x110000
)

type nativeHello struct {
	Version         uint32
	Machine, Traits uint16
	OwnCode         uint64
}

const (
	traitLocksMemory = 1 << iota
	traitSanitized
	traitForked = 1 << 15
)

const (
	optionBlocked = 1 << iota
	optionTimes
	optionNoHeap
	optionNoMappings
	optionNoPools
	optionFreeStacks
	optionMunmapStacks
	optionCheckWalks
	optionWaitAtExit
	optionConfined
	optionLimited
	optionCensus
	optionTally
)

type nativeSettings struct {
	options        uint32
	ringWords      uint32
	longestRecord  uint32
	maxDepth       uint32
	sampleInterval uint32
	clock          int32
	patienceMS     uint32
	pid            int32
	minSize        uint64

	rulesOffset, rulesBytes, filterOffset, boardOffset uint32
}

const (
	waitsForRoom   = 1
	waitsForAnswer = 2
)

// Each group fills 128 bytes.
type nativeHeader struct {
	settings nativeSettings
	_        [128 - 56]byte

	head atomic.Uint32
	_    [128 - 4]byte

	lost             atomic.Uint64
	waitRounds       atomic.Uint32
	abandonedBefore  atomic.Uint32
	hasHiddenBreak   atomic.Uint32
	abandonedRecords atomic.Uint32
	ending           atomic.Uint32
	isTaken          atomic.Uint32
	_                [128 - 32]byte

	tail, waiting, asleep, running, holding, resumes atomic.Uint32
	_                                                [128 - 24]byte

	rules, codeMask atomic.Uint64

	perfMapBytes atomic.Uint64
	perfMapPath  [40]byte

	app appSettings
}

type appSettings struct {
	resources              uint64
	scriptMode             int32
	scriptDepth, sendsText uint8
	leftOut                [64]byte
	_                      [2]byte
	reportOptions          [8]byte
}

const (
	endingGaveWay = iota + 1
	endingUnhooked
)

const (
	baseStop        = 3
	baseSlow        = 4
	baseFrameRecord = 5
	baseGoroutine   = 6
)

type ruleBody struct {
	frame, base         uint32
	cfaOffset, raOffset int32
	fpOffset            [2]int32
}

type ruleSlot struct {
	pc atomic.Uint64
	ruleBody
}

const (
	recordFree = iota + 1
	recordMalloc
	recordFreeWithStack
	recordMmap
	recordMmapFile
	recordPoolAlloc
	recordPoolFree
	recordReleaseBegin
	recordReleaseDone
	recordReleaseFailed
	recordThreadStart
	recordThreadName
	recordNameMapping
	recordMapsPart
	recordMapsEnd
	recordWantRule
	recordExiting
	recordRemember
	recordRule
	recordInnerFree
	recordMark
	recordLeaving
	recordStaying
	recordJoinable
	recordJoined
	recordPoolMove
	recordPoolFreeRange
	recordScriptStack
	recordChain
	recordReportPart
	recordAccount

	kindMask      = 0x1f
	flagCompletes = 0x20
	flagCut       = 0x40
	flagSnapshot  = 0x80
)

var nativeKinds = [kindMask + 1]event.Kind{
	recordMalloc: event.Malloc, recordFreeWithStack: event.Free, recordMmap: event.Mmap, recordMmapFile: event.MmapFile,
	recordPoolAlloc: event.TracedAlloc, recordPoolFree: event.TracedFree,
	recordReleaseBegin: event.ReleaseBegin, recordReleaseDone: event.ReleaseDone, recordReleaseFailed: event.ReleaseFailed,
	recordThreadStart: event.ThreadStart, recordThreadName: event.ThreadName, recordNameMapping: event.NameMapping,
	recordMapsPart: event.Maps, recordMapsEnd: event.Maps, recordWantRule: event.WantRule, recordExiting: event.Exiting,
	recordRemember: event.Remember, recordRule: event.LearnedFrame, recordInnerFree: event.InnerFree,
	recordMark: event.Mark, recordLeaving: event.Leaving, recordStaying: event.Staying,
	recordJoinable: event.Joinable, recordJoined: event.Joined,
	recordPoolMove: event.TracedMove, recordPoolFreeRange: event.TracedFreeRange,
	recordScriptStack: event.ScriptStack, recordChain: event.ChainChange, recordReportPart: event.AllocatorStats,
	recordAccount: event.Account,
}

// stamp is the upper half of the first word of a whole record at this position.
func stamp(position uint32) uint32 { return position | 1<<31 }

type nativeMachine struct {
	arch  *unwind.Arch
	saved []int // the DWARF number of each field of the client's struct registers
}

var nativeMachines = map[elf.Machine]nativeMachine{
	elf.EM_X86_64:  {unwind.AMD64, []int{16, 7, 6, 3, 12, 13, 14, 15}},
	elf.EM_AARCH64: {unwind.ARM64, []int{32, 31, 29, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28}},
	elf.EM_ARM:     {unwind.ARM, []int{15, 13, 7, 11, 4, 5, 6, 8, 9, 10}},
}
