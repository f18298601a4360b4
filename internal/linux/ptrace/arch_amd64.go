package ptrace

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"
)

// RedZone is how many bytes below the stack pointer a function may be using.
const RedZone = 128

type registers unix.PtraceRegs

var vectorSets = []uintptr{unix.NT_X86_XSTATE, unix.NT_PRFPREG}

func (r *registers) byNumber() []uint64 {
	return []uint64{r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15, r.Rip}
}

// Pointer returns the thread pointer, beside which its thread-locals lie.
func (t *Thread) Pointer() uint64 { return t.regs.Fs_base }

// InSystemCall reports whether the thread was stopped in a system call.
func (t *Thread) InSystemCall() bool { return int64(t.regs.Orig_rax) >= 0 }

// The kernel's own results for a call that it will restart.
const (
	restartFirst     = -512
	restartNoHandler = -514
	restartLast      = -516
)

// failOnStop are the calls that signal(7) lists as failing with EINTR after a mere stop.
// They have done nothing by then.
var failOnStop = []uint64{
	unix.SYS_EPOLL_WAIT, unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2, unix.SYS_RT_SIGTIMEDWAIT, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP,
	unix.SYS_IO_GETEVENTS, unix.SYS_IO_URING_ENTER, unix.SYS_ACCEPT, unix.SYS_ACCEPT4, unix.SYS_READ, unix.SYS_READV, unix.SYS_RECVFROM,
	unix.SYS_RECVMSG, unix.SYS_RECVMMSG, unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG,
}

// undoInterruption makes such a call restart, unless a signal handler runs first.
func (r *registers) undoInterruption() bool {
	if int64(r.Rax) != -int64(unix.EINTR) || !slices.Contains(failOnStop, r.Orig_rax) {
		return false
	}
	result := int64(restartNoHandler)
	r.Rax = uint64(result)
	return true
}

// trampoline calls r13, keeping the errno that r12 finds, and leaves the result in rbx.
var trampoline = []byte{
	0x41, 0xff, 0xd4, // call *%r12
	0x49, 0x89, 0xc4, // mov %rax, %r12
	0x4c, 0x89, 0xf7, // mov %r14, %rdi
	0x4c, 0x89, 0xfe, // mov %r15, %rsi
	0x48, 0x89, 0xda, // mov %rbx, %rdx
	0x41, 0x8b, 0x2c, 0x24, // mov (%r12), %ebp
	0x31, 0xc0, // xor %eax, %eax
	0x41, 0xff, 0xd5, // call *%r13
	0x41, 0x89, 0x2c, 0x24, // mov %ebp, (%r12)
	0x48, 0x89, 0xc3, // mov %rax, %rbx
	0xb8, unix.SYS_GETPID, 0, 0, 0, 0x0f, 0x05, // the tracer takes over here
	0xb8, unix.SYS_RT_SIGRETURN, 0, 0, 0, 0x0f, 0x05,
}

const afterMarker = 7 // bytes of the trampoline

func (r registers) calling(c *Caller, sp, function uint64, args [3]uint64) registers {
	const direction = 1 << 10
	r.Rip, r.Rsp, r.R12, r.R13, r.R14, r.R15, r.Rbx = c.Code, sp, c.ErrnoLocation, function, args[0], args[1], args[2]
	r.Orig_rax, r.Eflags = ^uint64(0), r.Eflags&^direction
	return r
}

func (r *registers) outcome() (pc, result uint64) { return r.Rip, r.Rbx }

func (r *registers) sp() uint64 { return r.Rsp }

// signalFrame returns what rt_sigreturn needs at sp to put the thread back as it was stopped.
func (t *Thread) signalFrame(sp, mask uint64, vectors []byte) ([]byte, error) {
	r := t.regs
	if result := int64(r.Rax); t.InSystemCall() && restartLast <= result && result <= restartFirst {
		r.Rax, r.Rip = r.Orig_rax, r.Rip-2
	}
	const contextBytes, legacyBytes, hasXSave, strictSS = 320, 512, 1, 6
	frame, err := binary.Append(nil, binary.LittleEndian, []uint64{
		hasXSave | strictSS, 0, 0, keepAlternateStack, 0,
		r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15, r.Rdi, r.Rsi, r.Rbp, r.Rbx, r.Rdx, r.Rax, r.Rcx, r.Rsp, r.Rip, r.Eflags,
		r.Cs | r.Ss<<48, 0, 0, 0, 0, sp + contextBytes, 0, 0, 0, 0, 0, 0, 0, 0, mask, 0, 0,
	})
	if len(vectors) <= legacyBytes {
		return append(frame, vectors...), err
	}
	// The kernel takes only the legacy part of an area larger than the thread's own,
	// and that has no room for AMX tiles until they are used.
	const software, tiles, beforeTiles, magic1, magic2 = 464, 1 << 18, 2816, 0x46505853, 0x46505845
	features := binary.LittleEndian.Uint64(vectors[software:])
	if features&tiles != 0 && binary.LittleEndian.Uint64(vectors[legacyBytes:])&tiles == 0 {
		vectors, features = vectors[:beforeTiles], features&^tiles
	}
	frame = binary.LittleEndian.AppendUint32(append(frame, vectors...), magic2)
	size := uint64(len(vectors))
	for i, word := range []uint64{magic1 | (size+4)<<32, features, size} {
		binary.LittleEndian.PutUint64(frame[contextBytes+software+8*i:], word)
	}
	return frame, err
}
