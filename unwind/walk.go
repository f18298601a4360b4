package unwind

import "time"

// Unwind walks a stack from regs, which has Arch.Registers values, and stack,
// which starts at their sp. It appends the frames, innermost first, to frames[:0].
//
// It allocates only to grow frames and at a pc that it has not met before.
// Another process may write to stack meanwhile.
func (s *Space) Unwind(regs []uint64, stack []byte, opts Options, frames []Frame) ([]Frame, Result) {
	if len(regs) < s.arch.Registers || s.Strip(regs[s.arch.PC]) == 0 {
		return frames[:0], Result{End: InvalidParameter}
	}
	var began time.Time
	if opts.Timed {
		began = time.Now()
	}
	if opts.MaxFrames <= 0 {
		opts.MaxFrames = defaultMaxFrames
	}
	sp := regs[s.arch.SP] & s.arch.wordMask()
	result := Result{StackStart: sp, StackEnd: sp + uint64(len(stack))}
	frames, done := s.walkByRules(regs, stack, opts, frames[:0], &result)
	if !done {
		frames = s.walkByRows(regs, stack, opts, frames[:0], &result)
	}
	if result.End != Complete && result.End != MaxFramesExceeded {
		result.MissingJITInfo = result.End == InvalidMap && result.Address != frames[0].PC || s.endsInGeneratedCode(frames)
	}
	if opts.Timed {
		result.Time = time.Since(began)
	}
	return frames, result
}

// walkByRules is the fast walk. It gives up where only walkByRows knows the answer.
func (s *Space) walkByRules(regs []uint64, stack []byte, opts Options, frames []Frame, result *Result) (_ []Frame, done bool) {
	arch := s.arch
	size := arch.WordSize
	wordMask := arch.wordMask()
	start := result.StackStart
	bases := [4]uint64{start, regs[arch.fp[0]], regs[arch.fp[1]]} // indexed by Rule.Base
	pc, exact := regs[arch.PC]&s.codeMask, !opts.FromCall
	if len(s.cache.slots) == 0 {
		s.cache.rebuild(minCacheSlots, nil)
	}
	for {
		rule := s.cache.slot(pc, exact)
		if rule.pc == 0 {
			rule = s.stepAt(pc, exact)
			if rule == &unmapped {
				return frames, false
			}
		}
		if len(frames) == opts.MaxFrames {
			result.End = MaxFramesExceeded
			return frames, true
		}
		frames = append(frames, Frame{PC: pc, SP: bases[0], Exact: exact || rule.trampoline})
		cfa := (bases[rule.Base&3] + uint64(rule.CFAOffset)) & wordMask
		var ra uint64
		var ok bool
		switch {
		case rule.Kind == RuleStep:
			at := (cfa + uint64(rule.RAOffset)) & wordMask
			ra, ok = word(stack, at-start, size)
			if !ok {
				if s.regionAt(at) != nil && s.regionAt(at).HasFile() {
					return frames, false
				}
				result.End, result.Address = MemoryInvalid, at
				return frames, true
			}
		case rule.Kind == RuleStop:
			result.End = rule.End
			return frames, true
		case rule.inLink && exact:
			ra = regs[arch.link]
		default:
			return frames, false
		}
		if offset := rule.FPOffset[0]; offset != 0 {
			bases[1], ok = word(stack, cfa+uint64(offset)-start, size)
			if !ok {
				return frames, false
			}
		}
		if offset := rule.FPOffset[1]; offset != 0 {
			bases[2], ok = word(stack, cfa+uint64(offset)-start, size)
			if !ok {
				return frames, false
			}
		}
		ra &= s.codeMask
		if ra == 0 {
			return frames, true
		}
		if ra == pc && cfa == bases[0] {
			result.End = RepeatedFrame
			return frames, true
		}
		pc = ra
		bases[0] = cfa
		exact = false
	}
}

func (s *Space) endsInGeneratedCode(frames []Frame) bool {
	for _, frame := range frames[max(0, len(frames)-2):] {
		if r := s.regionAt(frame.PC); r != nil && !r.HasFile() && r.Path != "[vdso]" && r.Path != "[sigpage]" {
			return true
		}
	}
	return false
}
