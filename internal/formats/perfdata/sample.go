package perfdata

import (
	"math/bits"

	"nativehook/internal/formats/fields"
	"nativehook/unwind"
)

// The markers in a call chain that say whose addresses follow.
const (
	firstMarker = ^uint64(4094)
	userMarker  = ^uint64(511)
)

// The values of a sample's register ABI.
const abi32, abi64 = 1, 2

// A sample points into its record. A field that the event lacks is zero.
type sample struct {
	ip, time, period uint64
	pid, tid         uint32
	counters         counters
	chainAt          int    // where the chain's length stands in the record's body
	chain            []byte // words
	abi              uint64
	registers        []byte // a word for each bit of the event's mask
	serverPIDs       []byte // words
	stack            []byte
	stackID          uint64 // in hiperf's unique stack table
	hasStackID       bool
	unread           int // the bytes of later fields, which we do not need
}

// parse reads a sample of e, and reports whether it fits in its record.
func (s *sample) parse(body []byte, e *event, by recorder) bool {
	r := fields.Reader{Rest: body}
	has := func(field uint64) bool { return e.sampleType&field != 0 }
	word := func(field uint64) uint64 {
		if !has(field) {
			return 0
		}
		return r.U64()
	}
	*s = sample{period: e.period}
	word(sampleIdentifier)
	s.ip = word(sampleIP)
	ids := word(sampleTID)
	s.pid = uint32(ids)
	s.tid = uint32(ids >> 32)
	s.time = word(sampleTime)
	r.Array(uint64(e.words(sampleAddress|sampleID|sampleStreamID|sampleCPU)), 8)
	if has(samplePeriod) {
		s.period = r.U64()
	}
	if has(sampleRead) {
		s.counters = readCounters(&r, e.readFormat)
	}
	s.chainAt = len(body) - len(r.Rest)
	s.chain = r.Array(word(sampleChain), 8)
	if has(sampleRaw) {
		r.Bytes(uint64(r.U32()))
	}
	if has(sampleBranches) {
		skipBranches(&r, e.branchType)
	}
	s.abi = word(sampleUserRegisters)
	if s.abi != 0 {
		s.registers = r.Array(uint64(bits.OnesCount64(e.registerMask)), 8)
	}
	if by == hiperf {
		s.serverPIDs = r.Array(word(sampleServerPIDs), 8)
	}
	if size := word(sampleUserStack); size != 0 {
		s.stack = r.Bytes(size)
		s.stack = s.stack[:min(r.U64(), uint64(len(s.stack)))]
	}
	// No bit of sample_type announces the stack id.
	s.hasStackID = by == hiperf && has(sampleChain) && len(s.chain) == 0 && len(r.Rest) == 8
	if s.hasStackID {
		s.stackID = r.U64()
	}
	s.unread = len(r.Rest)
	return !r.Failed
}

func skipBranches(r *fields.Reader, branchType uint64) {
	const withIndex, withCounters = 1 << 17, 1 << 19
	count := r.U64()
	if branchType&withIndex != 0 {
		r.U64()
	}
	r.Array(count, 24)
	if branchType&withCounters != 0 {
		r.Array(count, 8)
	}
}

func appendWords(values []uint64, words []byte) []uint64 {
	for ; len(words) >= 8; words = words[8:] {
		values = append(values, le.Uint64(words))
	}
	return values
}

// amd64Registers gives the DWARF number for each of perf's indexes, or -1.
var amd64Registers = [...]int{0, 3, 2, 1, 4, 5, 6, 7, 16, -1, -1, -1, -1, -1, -1, -1, 8, 9, 10, 11, 12, 13, 14, 15}

// dwarfRegisters fills regs, which are zero, for a process of one architecture under
// a kernel of another. It reports whether sp and pc are among them.
func (s *sample) dwarfRegisters(regs []uint64, mask uint64, kernel, process *unwind.Arch) bool {
	var found uint64
	for words := s.registers; len(words) >= 8; words, mask = words[8:], mask&(mask-1) {
		number := bits.TrailingZeros64(mask)
		switch {
		case kernel == unwind.AMD64 && number < len(amd64Registers):
			number = amd64Registers[number]
		case kernel != process && number == kernel.PC:
			number = process.PC
		case kernel != process && number == process.PC:
			continue
		}
		if number >= 0 && number < process.Registers {
			regs[number], found = le.Uint64(words), found|1<<number
		}
	}
	return found&(1<<process.SP) != 0 && found&(1<<process.PC) != 0
}
