package unwind

// A Trail is all that one walk depended on: a few registers, and a word or two of each frame.
// While the mappings stay as they are, a copy that matches a trail has the same frames.
type Trail struct {
	wordSize, stackBytes int
	registers            []reading // by DWARF number
	words                []reading // by offset in the copy, innermost first
}

type reading struct{ at, value uint64 }

// Matches reports whether a walk of this copy would read just what the trail has.
func (t *Trail) Matches(regs []uint64, stack []byte) bool {
	if len(stack) != t.stackBytes {
		return false
	}
	for _, r := range t.registers {
		if r.at >= uint64(len(regs)) || regs[r.at] != r.value {
			return false
		}
	}
	for _, w := range t.words {
		if value, _ := word(stack, w.at, t.wordSize); value != w.value {
			return false
		}
	}
	return true
}

// A base is a register that a CFA is computed from, and where its value came from.
type base struct {
	reading
	isSaved bool // in the copy, and not in the registers
}

// Retrace makes the trail of the frames and the end that Unwind has given for a copy.
// It returns false, and leaves the trail unusable, if that walk took more than plain rules.
func (s *Space) Retrace(t *Trail, regs []uint64, stack []byte, frames []Frame, end End) bool {
	arch := s.arch
	register := func(number int) reading { return reading{uint64(number), regs[number]} }
	t.wordSize = arch.WordSize
	t.stackBytes = len(stack)
	t.registers = append(t.registers[:0], register(arch.SP), register(arch.PC))
	t.words = t.words[:0]

	// A saved frame pointer counts only once a rule uses it, since most code keeps other values there.
	pointers := [2]base{{reading: register(arch.fp[0])}, {reading: register(arch.fp[1])}}
	for i, frame := range frames {
		step := s.stepAt(frame.PC, i == 0 && frame.Exact)
		isInLink := step.Kind != RuleStep && step.inLink && frame.Exact
		switch {
		case step.trampoline || frame.Signal || frame.NoTable:
			return false
		case step.Kind == RuleStop:
			return step.End != InvalidMap
		case isInLink:
			t.registers = append(t.registers, register(arch.link))
		case step.Kind != RuleStep:
			return false
		}

		from := frame.SP
		if step.Base != 0 {
			pointer := pointers[step.Base-1]
			t.add(pointer)
			from = pointer.value
		}
		cfa := (from + uint64(step.CFAOffset) - frames[0].SP) & arch.wordMask()
		saved := func(offset int32) (base, bool) {
			at := (cfa + uint64(offset)) & arch.wordMask()
			value, isInCopy := word(stack, at, arch.WordSize)
			return base{reading{at, value}, true}, isInCopy
		}
		if !isInLink {
			returnAddress, isInCopy := saved(step.RAOffset)
			if !isInCopy {
				return false
			}
			t.add(returnAddress)
		}
		for which, offset := range step.FPOffset {
			if offset == 0 {
				continue
			}
			pointer, isInCopy := saved(offset)
			if !isInCopy {
				return false
			}
			pointers[which] = pointer
		}
	}
	return end == Complete || end == MaxFramesExceeded
}

func (t *Trail) add(b base) {
	if b.isSaved {
		t.words = append(t.words, b.reading)
	} else {
		t.registers = append(t.registers, b.reading)
	}
}
