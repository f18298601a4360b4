package ptrace

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// RedZone is how many bytes below the stack pointer a function may be using.
const RedZone = 0

type registers unix.PtraceRegs

var vectorSets = []uintptr{unix.NT_ARM_SVE, unix.NT_PRFPREG}

func (r *registers) byNumber() []uint64 { return append(slices.Clone(r.Regs[:]), r.Sp, r.Pc) }

// Pointer returns the thread pointer, beside which its thread-locals lie.
func (t *Thread) Pointer() uint64 {
	var pointer [8]byte
	_, _ = t.registerSet(unix.PTRACE_GETREGSET, unix.NT_ARM_TLS, pointer[:]) // 0 if it was killed
	return binary.LittleEndian.Uint64(pointer[:])
}

// InSystemCall reports whether the thread was stopped in a system call. The kernel has
// by then forgotten the call, and moved the pc back to it if it is to restart.
func (t *Thread) InSystemCall() bool {
	const svc = 0xd4000001
	var code [2]uint32
	return t.transfer(unix.PTRACE_PEEKTEXT, uintptr(t.regs.Pc-4), unsafe.Pointer(&code)) == nil && slices.Contains(code[:], svc)
}

// undoInterruption can do nothing: a call's result has replaced its first argument.
func (r *registers) undoInterruption() bool { return false }

// trampoline calls x20, keeping the errno that x19 finds, and leaves the result in x19.
// The tracer takes over at its getpid; without one it goes on to rt_sigreturn.
var trampoline = []byte{
	0x60, 0x02, 0x3f, 0xd6, // blr x19
	0xf3, 0x03, 0x00, 0xaa, // mov x19, x0
	0x78, 0x02, 0x40, 0xb9, // ldr w24, [x19]
	0xe0, 0x03, 0x15, 0xaa, // mov x0, x21
	0xe1, 0x03, 0x16, 0xaa, // mov x1, x22
	0xe2, 0x03, 0x17, 0xaa, // mov x2, x23
	0x80, 0x02, 0x3f, 0xd6, // blr x20
	0x78, 0x02, 0x00, 0xb9, // str w24, [x19]
	0xf3, 0x03, 0x00, 0xaa, // mov x19, x0
	0x88, 0x15, 0x80, 0xd2, // mov x8, #0xac
	0x01, 0x00, 0x00, 0xd4, // svc #0x0
	0x68, 0x11, 0x80, 0xd2, // mov x8, #0x8b
	0x01, 0x00, 0x00, 0xd4, // svc #0x0
}

const afterMarker = 8 // bytes of the trampoline

func (r registers) calling(c *Caller, sp, function uint64, args [3]uint64) registers {
	const branchType = 3 << 10
	r.Pc, r.Sp, r.Pstate = c.Code, sp, r.Pstate&^branchType
	copy(r.Regs[19:], append([]uint64{c.ErrnoLocation, function}, args[:]...))
	return r
}

func (r *registers) outcome() (pc, result uint64) { return r.Pc, r.Regs[19] }

func (r *registers) sp() uint64 { return r.Sp }

// signalFrame returns what rt_sigreturn needs at sp to put the thread back as it was
// stopped, but for the upper parts of SVE registers.
func (t *Thread) signalFrame(_, mask uint64, _ []byte) ([]byte, error) {
	const context, machine, extensions, vectorMagic, vectorBytes = 128, 128 + 176, 128 + 464, 0x46508001, 528
	vectors, err := t.registerSet(unix.PTRACE_GETREGSET, unix.NT_PRFPREG, make([]byte, vectorBytes))
	if err != nil {
		return nil, err
	}
	frame := make([]byte, extensions+4096)
	binary.LittleEndian.PutUint64(frame[context+24:], keepAlternateStack)
	binary.LittleEndian.PutUint64(frame[context+40:], mask)
	copy(frame[machine+8:], t.regs.bytes())
	binary.LittleEndian.PutUint64(frame[extensions:], vectorMagic|vectorBytes<<32)
	copy(frame[extensions+8:], vectors[512:520]) // status and control
	copy(frame[extensions+16:], vectors[:512])
	return frame, nil
}
