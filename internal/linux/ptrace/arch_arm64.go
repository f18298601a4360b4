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

// undoInterruption repairs what stopping the thread has done to a system call.
func (t *Thread) undoInterruption(before SystemCall) error {
	if !t.regs.restartFailedCall(before) {
		return nil
	}
	return t.setRegisters(&t.regs)
}

// restartFailedCall repeats a call that the stop has failed. Its result has replaced its first
// argument, so that is possible only if the thread was seen to wait in this very call before.
func (r *registers) restartFailedCall(before SystemCall) bool {
	hasFailed := int64(r.Regs[0]) == -int64(unix.EINTR) && slices.Contains(failOnStop, r.Regs[8])
	isSameCall := before.Waits && before.Number == r.Regs[8] && before.sp == r.Sp && before.pc == r.Pc &&
		slices.Equal(before.Args[1:], r.Regs[1:6])
	if !hasFailed || !isSameCall {
		return false
	}
	r.Regs[0] = before.Args[0]
	r.Pc -= 4
	return true
}

// forgetsSleep reports that a Caller would make a sleep start again from its beginning. The kernel
// turns a sleep into restart_syscall only as the thread runs on from its first stop.
func (t *Thread) forgetsSleep() bool {
	sleeps := []uint64{unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_FUTEX}
	return t.InSystemCall() && slices.Contains(sleeps, t.regs.Regs[8])
}

var olderWaits []uint64

// trampoline is the code that a Caller runs, with its control block in x19.
var trampoline = []byte{
	// call: run the function, and store its result
	0x63, 0x02, 0x40, 0xa9, // ldp x3, x0, [x19]
	0x61, 0x0a, 0x41, 0xa9, // ldp x1, x2, [x19, #16]
	0x60, 0x00, 0x3f, 0xd6, // blr x3
	0x61, 0x12, 0x40, 0xf9, // ldr x1, [x19, #32]
	0x20, 0x00, 0x00, 0xf9, // str x0, [x1]
	0x05, 0x00, 0x00, 0x14, // b park
	// begin: keep errno
	0x60, 0x16, 0x40, 0xf9, // ldr x0, [x19, #40]
	0x00, 0x00, 0x3f, 0xd6, // blr x0
	0xf4, 0x03, 0x00, 0xaa, // mov x20, x0
	0x95, 0x02, 0x40, 0xb9, // ldr w21, [x20]
	// park: the tracer takes over at this getpid
	0x88, 0x15, 0x80, 0xd2, // mov x8, #0xac
	0x01, 0x00, 0x00, 0xd4, // svc #0x0
	// clean up: close the files, and release the lock if it was taken
	0x28, 0x07, 0x80, 0xd2, // mov x8, #0x39
	0x60, 0x26, 0x40, 0xf9, // ldr x0, [x19, #72]
	0x01, 0x00, 0x00, 0xd4, // svc #0x0
	0x60, 0x2a, 0x40, 0xf9, // ldr x0, [x19, #80]
	0x01, 0x00, 0x00, 0xd4, // svc #0x0
	0x60, 0x42, 0x40, 0xb9, // ldr w0, [x19, #64]
	0x60, 0x00, 0x00, 0x35, // cbnz w0, over the next two
	0x61, 0x02, 0x43, 0xa9, // ldp x1, x0, [x19, #48]
	0x20, 0x00, 0x3f, 0xd6, // blr x1
	0x95, 0x02, 0x00, 0xb9, // str w21, [x20]
	// the tracer restores the thread at this getpid; without one, rt_sigreturn does
	0x88, 0x15, 0x80, 0xd2, // mov x8, #0xac
	0x01, 0x00, 0x00, 0xd4, // svc #0x0
	0x68, 0x11, 0x80, 0xd2, // mov x8, #0x8b
	0x01, 0x00, 0x00, 0xd4, // svc #0x0
}

// Offsets in the trampoline. The last two follow a system call.
const (
	callAt     = 0x00
	beginAt    = 0x18
	parkedAt   = 0x30
	finishedAt = 0x60
)

func (r registers) calling(pc, sp, control uint64) registers {
	const branchType = 3 << 10
	r.Pc = pc
	r.Sp = sp
	r.Regs[19] = control
	r.Pstate &^= branchType
	return r
}

func (r *registers) pc() uint64 { return r.Pc }

func (r *registers) setPC(pc uint64) { r.Pc = pc }

func (r *registers) sp() uint64 { return r.Sp }

// signalFrame returns what rt_sigreturn needs at sp to put the thread back as it was
// stopped, but for the upper parts of SVE registers.
func (t *Thread) signalFrame(_, mask uint64, _ []byte) ([]byte, error) {
	vectors, err := t.registerSet(unix.PTRACE_GETREGSET, unix.NT_PRFPREG, make([]byte, vectorBytes))
	if err != nil {
		return nil, err
	}
	return t.regs.signalFrame(mask, vectors), nil
}

// vectorBytes is the size of the vector registers with their status and control, in a signal frame as for ptrace.
const vectorBytes = 528

func (r *registers) signalFrame(mask uint64, vectors []byte) []byte {
	const context, machine, extensions, vectorMagic = 128, 128 + 176, 128 + 464, 0x46508001
	frame := make([]byte, extensions+4096)
	binary.LittleEndian.PutUint64(frame[context+24:], keepAlternateStack)
	binary.LittleEndian.PutUint64(frame[context+40:], mask)
	copy(frame[machine+8:], r.bytes())
	binary.LittleEndian.PutUint64(frame[extensions:], vectorMagic|vectorBytes<<32)
	copy(frame[extensions+8:], vectors[512:520]) // status and control
	copy(frame[extensions+16:], vectors[:512])
	return frame
}
