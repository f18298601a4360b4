package unwind

import "nativehook/internal/mapped"

// A walker is the state of a walk that tracks every register.
type walker struct {
	space      *Space
	stack      []byte
	stackStart uint64
	registers
	end     End // of the failure, once a method has returned false
	address uint64
}

type registers struct {
	values [maxRegisters]uint64
	lost   uint64 // a bit for each register whose value is not known
	unread uint64 // the lost ones that were saved beyond the copy
}

func (s *Space) walkByRows(regs []uint64, stack []byte, opts Options, frames []Frame, result *Result) []Frame {
	arch, w := s.arch, &s.walker
	*w = walker{space: s, stack: stack, stackStart: result.StackStart}
	for i := range arch.Registers {
		w.values[i] = regs[i] & arch.wordMask()
	}
	frames = w.walk(opts, frames)
	result.End = w.end
	result.Address = w.address
	w.stack = nil
	return frames
}

func (w *walker) walk(opts Options, frames []Frame) []Frame {
	s, arch := w.space, w.space.arch
	pc := s.Strip(w.values[arch.PC])
	exact := !opts.FromCall
	guessedSP := false
	for {
		r := s.rowOf(s.stepAt(pc, exact))
		if r == unmapped.row {
			if len(frames) > 0 || !exact || !arch.hasLinkRegister() {
				if len(frames) == 0 {
					frames = append(frames, Frame{PC: pc, SP: w.values[arch.SP], Exact: exact})
				}
				w.fail(InvalidMap, pc)
				return frames
			}
			r = arch.leafRow() // a call through a bad pointer
		}
		if len(frames) == opts.MaxFrames {
			w.fail(MaxFramesExceeded, 0)
			return frames
		}
		if guessedSP {
			w.correctSP(r)
		}
		sp := w.values[arch.SP]
		frames = append(frames, Frame{PC: pc, SP: sp, Exact: exact || r.trampoline, Signal: r.signal, NoTable: r.frameRecord && !r.leavesStack})
		ra, ok := w.step(r, pc, exact)
		ra = s.Strip(ra)
		if !ok || ra == 0 {
			return frames
		}
		if ra == pc && sp == w.values[arch.SP] {
			w.fail(RepeatedFrame, 0)
			return frames
		}
		pc = ra
		exact = r.signal
		guessedSP = r.frameRecord && arch == ARM64
	}
}

func (w *walker) fail(end End, address uint64) (uint64, bool) {
	w.end, w.address = end, address
	return 0, false
}

// step turns the registers into the caller's, and returns the caller's pc.
func (w *walker) step(r *row, pc uint64, exact bool) (uint64, bool) {
	arch := w.space.arch
	w.values[arch.PC] = pc
	switch {
	case r.stop:
		return w.fail(r.end, 0)
	case r.leavesStack: // for one that the copy does not hold
		return w.fail(MemoryInvalid, 0)
	case r.frameRecord:
		return w.followFrameRecord()
	case r.sigpage:
		return w.step(w.sigpageRow(), pc, exact)
	case r.ehabi != nil:
		return w.runEHABI(r.ehabi)
	case r.ruleFor(r.returnColumn).kind == unchanged && (!exact || !arch.hasLinkRegister()):
		// A function that has made a call cannot still have its own return address in a register.
		return w.fail(UnwindInfo, 0)
	}
	cfa, ok := w.value(r.cfa, 0, false)
	if !ok {
		return 0, false
	}
	ra, ok := w.register(r.returnColumn)
	if saved := r.ruleFor(r.returnColumn); saved.kind != unchanged {
		ra, ok = w.value(saved, cfa, true)
	}
	if !ok {
		return 0, false
	}
	caller := w.registers
	caller.set(arch.SP, cfa)
	for _, saved := range r.saved {
		bit := uint64(1) << saved.register
		value, ok := w.value(saved.recipe, cfa, true)
		switch {
		case ok:
			caller.set(saved.register, value)
		case saved.register == arch.SP:
			return 0, false
		case w.end == MemoryInvalid && w.address < w.stackStart && saved.kind == atOffset:
			// Compilers leave the rule in place after an epilogue has popped the register.
		case w.end == MemoryInvalid:
			caller.lost, caller.unread = caller.lost|bit, caller.unread|bit
		default:
			caller.lost, caller.unread = caller.lost|bit, caller.unread&^bit
		}
	}
	w.registers = caller
	w.end = Complete
	w.address = 0
	return ra, true
}

func (r *registers) set(register int, value uint64) {
	r.values[register] = value
	r.lost &^= 1 << register
}

func (w *walker) register(number int) (uint64, bool) {
	switch {
	case number >= w.space.arch.Registers:
		return w.fail(Unsupported, 0)
	case w.lost>>number&1 == 0:
		return w.values[number], true
	case w.unread>>number&1 != 0:
		return w.fail(MemoryInvalid, w.stackStart+uint64(len(w.stack)))
	}
	return w.fail(UnwindInfo, 0)
}

// value follows a recipe. An expression starts with the CFA on its stack if pushCFA is set.
func (w *walker) value(r recipe, cfa uint64, pushCFA bool) (value uint64, ok bool) {
	switch r.kind {
	case atOffset, isOffset:
		value, ok = cfa+uint64(r.offset), true
	case inRegister:
		value, ok = w.register(int(r.register))
		value += uint64(r.offset)
	case atExpression, isExpression:
		value, ok = w.evaluate(r.expression, cfa, pushCFA)
	default:
		return w.fail(UnwindInfo, 0)
	}
	value &= w.space.arch.wordMask()
	if ok && (r.kind == atOffset || r.kind == atExpression) {
		return w.read(value)
	}
	return value, ok
}

// read returns a word of the stack copy, or else of a mapped file.
func (w *walker) read(address uint64) (uint64, bool) {
	s, size := w.space, w.space.arch.WordSize
	value, ok := word(w.stack, address-w.stackStart, size)
	if ok {
		return value, true
	}
	if r := s.regionAt(address); r != nil && r.HasFile() && r.End-address >= uint64(size) && s.fileOf(r) != nil {
		// A fault leaves ok false.
		_ = mapped.Guard(func() { value, ok = word(r.module.file.Slice(address-r.Start+r.Offset, uint64(size)), 0, size) })
	}
	if !ok {
		return w.fail(MemoryInvalid, address)
	}
	return value, true
}

// followFrameRecord steps over code without tables: the frame pointer points at the caller's,
// and at the return address. On arm64 the caller's sp is a guess.
func (w *walker) followFrameRecord() (uint64, bool) {
	const maxFrameSize = 8 << 20
	arch := w.space.arch
	record, ok := w.register(arch.fp[0])
	if !ok || record%8 != 0 || record-w.values[arch.SP] > maxFrameSize {
		return w.fail(UnwindInfo, 0)
	}
	fp, ok := w.read(record)
	if !ok {
		return 0, false
	}
	ra, ok := w.read(record + 8)
	isThreadsFirst := ra == 0 && arch == ARM64 // on amd64 the register too often points at other data
	if ok && !isThreadsFirst && w.space.regionAt(w.space.Strip(ra)) == nil {
		return w.fail(UnwindInfo, 0) // it was no frame pointer after all
	}
	w.lost, w.unread = ^uint64(0), 0
	w.set(arch.fp[0], fp)
	w.set(arch.SP, record+16)
	w.set(arch.PC, ra)
	return ra, ok
}

// correctSP mends that guess. gcc puts the frame record at the bottom of a frame
// and not at the top, but the caller's row tells how far its own record is from its sp.
func (w *walker) correctSP(r *row) {
	fp, lr := r.ruleFor(29), r.ruleFor(30)
	if r.cfa.kind == inRegister && int(r.cfa.register) == ARM64.SP && fp.kind == atOffset && lr.kind == atOffset && lr.offset == fp.offset+8 {
		if sp := w.values[29] - uint64(fp.offset+r.cfa.offset); sp >= w.values[ARM64.SP] {
			w.values[ARM64.SP] = sp
		}
	}
}

var armSignalRow, armRTSignalRow = ARM.signalRow(32), ARM.signalRow(160)

// sigpageRow tells arm's two signal frames apart by a mark that the kernel puts in the older one.
func (w *walker) sigpageRow() *row {
	if flags, _ := word(w.stack, w.values[ARM.SP]-w.stackStart, 4); flags == 0x5ac3c35a {
		return armSignalRow
	}
	return armRTSignalRow
}
