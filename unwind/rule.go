package unwind

import "nativehook/internal/mapped"

// A RuleKind says what a walk that tracks only sp and the frame pointers can do at a pc.
type RuleKind uint8

// The kinds of rule.
const (
	RuleStep RuleKind = iota // the rule's offsets lead to the caller
	RuleStop                 // the stack ends here, for the reason in End
	RuleSlow                 // only Unwind, with every register, can go on

	// Only after CrossGeneratedCode. Where either fails, the stack ends with UnwindInfo.
	RuleFramePointer // the code has no table, and the frame pointer may lead to a frame record
	RuleGoroutine    // the caller is Go code, on its goroutine's stack
)

// A Rule is one step of a walk in compact form. The frame pointers are rbp on
// amd64, x29 on arm64, and r7 and r11 on arm.
//
// The canonical frame address (CFA) is the Base register plus CFAOffset, and is
// the caller's sp. A return address is masked with CodeMask; at 0 the stack is
// Complete. A pc whose rule stops with InvalidMap is not part of the stack; any
// other is.
type Rule struct {
	Kind      RuleKind
	End       End
	Base      uint8 // 0 is sp, 1 the first frame pointer, 2 the second
	CFAOffset int32
	RAOffset  int32    // the return address is at CFA+RAOffset
	FPOffset  [2]int32 // the caller's frame pointer is at CFA+FPOffset; 0 means unchanged
}

// Rule returns the step that Unwind takes from the frame with this return address.
func (s *Space) Rule(returnAddress uint64) Rule { return s.stepAt(s.Strip(returnAddress), false).Rule }

// IsExact reports whether Unwind gives the frame with this return address as Exact: it
// is a trampoline, which is returned to without having made a call.
func (s *Space) IsExact(returnAddress uint64) bool {
	return s.stepAt(s.Strip(returnAddress), false).trampoline
}

// The step for a pc in no mapping is not cached, so that a new mapping invalidates nothing.
var unmapped = step{Rule: Rule{Kind: RuleStop, End: InvalidMap}, row: &row{stop: true, end: InvalidMap}}

// stepAt returns the step for a stripped pc. It is valid until the next call.
func (s *Space) stepAt(pc uint64, exact bool) *step {
	if len(s.cache.slots) > 0 {
		if known := s.cache.slot(pc, exact); known.pc != 0 {
			return known
		}
	}
	r := s.regionAt(Frame{PC: pc, Exact: exact}.Site())
	if r == nil && !exact {
		r = s.regionAt(pc) // a trampoline may be the first thing in its page
	}
	if r == nil || pc == 0 {
		return &unmapped
	}
	r.cached = true
	decoded := s.decode(r, pc, exact)
	fresh := s.arch.compact(decoded)
	if s.crossesGenerated && decoded.frameRecord {
		fresh.Kind = RuleFramePointer
		if decoded.leavesStack {
			fresh.Kind = RuleGoroutine
		}
	}
	fresh.pc = pc
	fresh.exact = exact
	fresh.trampoline = decoded.trampoline
	return s.cache.add(fresh)
}

// rowOf returns the whole row behind a step.
func (s *Space) rowOf(known *step) *row {
	if known.row == nil {
		r := s.regionAt(Frame{PC: known.pc, Exact: known.exact}.Site())
		if r == nil {
			r = s.regionAt(known.pc)
		}
		known.row = s.decode(r, known.pc, known.exact)
	}
	return known.row
}

// decode finds the row for a pc in r.
func (s *Space) decode(r *region, pc uint64, exact bool) (found *row) {
	location := s.locateIn(r, pc)
	switch {
	case location.File == nil && r.Path == "[sigpage]" && s.arch == ARM:
		return &row{sigpage: true, signal: true, trampoline: true}
	case r.module.file == nil && r.HasFile():
		return stopRow(InvalidELF)
	case location.File == nil: // generated code
	case location.File.Machine() != s.arch.machine:
		return stopRow(BadArch)
	case mapped.Guard(func() { found = r.module.tables.find(location.Address, exact) }) != nil:
		return stopRow(InvalidELF)
	case found != nil:
		return found
	}
	return s.rowWithoutTable(pc, location.File == nil)
}

// compact reduces a row to a rule, where that loses nothing that a later rule could need.
func (a *Arch) compact(r *row) step {
	slow := step{Rule: Rule{Kind: RuleSlow}}
	if r.stop {
		return step{Rule: Rule{Kind: RuleStop, End: r.end}}
	}
	if r.signal || r.frameRecord || r.ehabi != nil || r.cfa.kind != inRegister || r.ruleFor(a.SP).kind != unchanged {
		return slow
	}
	var rule Rule
	switch int(r.cfa.register) {
	case a.SP:
	case a.fp[0]:
		rule.Base = 1
	case a.fp[1]:
		rule.Base = 2
	default:
		return slow
	}
	fits := true
	narrow := func(offset int64) int32 {
		fits = fits && offset == int64(int32(offset))
		return int32(offset)
	}
	rule.CFAOffset = narrow(r.cfa.offset)
	for i, fp := range a.fp {
		switch saved := r.ruleFor(fp); {
		case saved.kind == unchanged, i == 1 && fp == a.fp[0]:
		case saved.kind == atOffset && saved.offset != 0:
			rule.FPOffset[i] = narrow(saved.offset)
		default:
			return slow
		}
	}
	ra := r.ruleFor(r.returnColumn)
	rule.RAOffset = narrow(ra.offset)
	switch {
	case fits && ra.kind == atOffset:
		return step{Rule: rule}
	case fits && ra.kind == unchanged && r.returnColumn == a.link && a.hasLinkRegister():
		rule.Kind = RuleSlow
		return step{Rule: rule, inLink: true}
	}
	return slow
}
