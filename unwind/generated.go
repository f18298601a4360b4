package unwind

import "bytes"

// This file steps over code that has no unwind table, and over cgo's switch of stacks.

// A FixedFrame is that of generated code whose instructions are known. The zero value stands for any other.
type FixedFrame struct {
	Bytes     int64 // with the return address, which is its last word
	HasRecord bool  // the caller's frame pointer is saved below that
}

// CrossGeneratedCode makes walks try the frame pointer wherever there is no table, as on arm64
// they always do. Rule may then return a RuleFramePointer or a RuleGoroutine.
//
// fixedFrame is asked first about a pc in generated code. It may be nil.
func (s *Space) CrossGeneratedCode(fixedFrame func(pc uint64) FixedFrame) {
	s.crossesGenerated, s.fixedFrame = true, fixedFrame
}

// rowWithoutTable returns the best guess for a pc that no table describes.
func (s *Space) rowWithoutTable(pc uint64, isGenerated bool) *row {
	if s.arch != ARM && isGenerated && s.fixedFrame != nil {
		if frame := s.fixedFrame(pc); frame.Bytes != 0 {
			return s.arch.fixedRow(frame)
		}
	}
	if s.arch == ARM64 || s.arch == AMD64 && s.crossesGenerated {
		return &row{frameRecord: true}
	}
	return stopRow(UnwindInfo)
}

func (a *Arch) fixedRow(frame FixedFrame) *row {
	r := a.leafRow()
	r.cfa.offset = frame.Bytes
	r.saved = []savedRegister{{r.returnColumn, recipe{kind: atOffset, offset: -8}}}
	if frame.HasRecord {
		r.saved = append(r.saved, savedRegister{a.fp[0], recipe{kind: atOffset, offset: -16}})
	}
	return r
}

// Forget drops what is known of the code in a range, which has been replaced.
func (s *Space) Forget(start, end uint64) { s.cache.drop(start, end) }

// goRuntimeRow knows the return addresses in Go's runtime that its tables do not describe.
func (t *tables) goRuntimeRow(pc uint64) *row {
	code := t.file.From(pc)
	switch t.arch {
	case AMD64:
		// In asmcgocall: mov 8(%rsp),%rdi; mov 8(%rdi),%rsi; sub (%rsp),%rsi; perhaps after finding the thread-locals.
		const backToGoroutine, reach = "\x48\x8b\x7c\x24\x08\x48\x8b\x77\x08\x48\x2b\x34\x24", 24
		if bytes.Contains(code[:min(len(code), reach)], []byte(backToGoroutine)) {
			return &row{frameRecord: true, leavesStack: true}
		}
		if t.codeIs(pc, "\x48\x8b\x34\x24\x48\x89\xf4\x89\x44\x24") { // its other call, which stays on the system's stack
			return &row{frameRecord: true}
		}
		if t.codeIs(pc-1, "\x90\xe8") && t.codeIs(pc+5, "\x90\xcc") { // goexit: nop; call; nop
			return stopRow(Complete)
		}
	case ARM64:
		if t.codeIs(pc, "\xe9\x03\x00\xaa\xfc\x03\x40\xf9") { // mov x9,x0; ldr x28,[sp]
			return &row{frameRecord: true, leavesStack: true}
		}
		if t.codeIs(pc, "\xe2\x07\x40\xf9\x5f\x00\x00\x91") { // its other call: ldr x2,[sp,#8]; mov sp,x2
			return stopRow(UnwindInfo)
		}
		if t.codeIs(pc-4, "\xe0\x03\x00\xaa") && t.isNamed(pc, "runtime.goexit.abi0") {
			return stopRow(Complete)
		}
	}
	return nil
}

func (t *tables) isNamed(pc uint64, name string) bool {
	symbol, _ := t.file.Symbol(pc)
	return symbol.Name == name
}
