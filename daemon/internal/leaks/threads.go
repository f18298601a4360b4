package leaks

import (
	"encoding/binary"
	"os"

	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/ptrace"
	"nativehook/internal/linux/reach"
	"nativehook/unwind"
)

// This file says which registers of a thread, and how much of its stack, are roots.

func (s *scanner) rootsOf(t ptrace.State, memory *os.File) reach.Thread {
	regs := t.Registers
	roots := reach.Thread{StackInUse: regs[s.Subject.Arch.SP] - ptrace.RedZone, Pointer: t.Pointer, Registers: regs}
	const waitFrames = 4096 // more than the client uses below its saved registers
	if s.exitRegisters-regs[s.Subject.Arch.SP] < waitFrames {
		return s.rootsAtExit(roots, memory)
	}
	// A copy under way may hold a pointer nowhere else.
	for vectors := t.Vectors; len(vectors) >= 8; vectors = vectors[8:] {
		roots.Registers = append(roots.Registers, binary.LittleEndian.Uint64(vectors))
	}
	return roots
}

// rootsAtExit takes the exiting thread as it was on entering the client. If main has
// returned, it also leaves out the frames of exit, whose unused slots hold what main left there.
func (s *scanner) rootsAtExit(roots reach.Thread, memory *os.File) reach.Thread {
	saved := make([]byte, 16*s.Subject.Arch.WordSize)
	if _, err := memory.ReadAt(saved, int64(s.exitRegisters)); err != nil {
		return roots
	}
	roots.Registers = s.client.SavedRegisters(saved)
	roots.StackInUse = s.exitRegisters
	frames, result := ptrace.Unwind(s.Frames.Space(), memory, roots.Registers, true)
	if len(frames) < 2 {
		return roots
	}
	last := frames[len(frames)-1]
	for _, frame := range frames[1 : len(frames)-1] { // between the client and _start
		if !s.isInLibc(frame.Site()) {
			return roots
		}
	}
	if result.End == unwind.Complete {
		return reach.Thread{StackInUse: last.SP, Pointer: roots.Pointer}
	}
	if top, found := s.findCallOfExit(last.SP, memory); found && s.isInLibc(last.Site()) {
		return reach.Thread{StackInUse: top, Pointer: roots.Pointer}
	}
	return roots
}

func (s *scanner) isInLibc(pc uint64) bool {
	at, _ := s.Frames.Space().Locate(pc)
	return libraries.IsLibc(at.Path)
}

// findCallOfExit is for 32-bit arm, where exit has no unwind entry. It returns the place on the
// stack where exit has saved its return address, if exit was called on the return of main.
func (s *scanner) findCallOfExit(sp uint64, memory *os.File) (place uint64, found bool) {
	const wordBytes, framesOfExit = 4, 1024
	stack := make([]byte, framesOfExit)
	got, _ := memory.ReadAt(stack, int64(sp)) // the read ends where the stack does
	for at := 0; at+wordBytes <= got; at += wordBytes {
		value := uint64(binary.LittleEndian.Uint32(stack[at:]))
		if s.isInLibc(value) && s.Frames.Space().FollowsExitOfMain(value) {
			return sp + uint64(at), true
		}
	}
	return 0, false
}
