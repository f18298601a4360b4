package ptrace

import (
	"encoding/binary"
	"slices"
	"unsafe"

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

// undoInterruption repairs what stopping the thread has done to a system call.
func (t *Thread) undoInterruption(SystemCall) error {
	result := int64(t.regs.Rax)
	if result == -int64(unix.EINTR) && slices.Contains(failOnStop, t.regs.Orig_rax) {
		t.regs.restartUnlessSignalled()
		return t.setRegisters(&t.regs)
	}
	if t.InSystemCall() && result > 0 && !t.isAboutToRestart() {
		return t.continueTransfer()
	}
	return nil
}

// isAboutToRestart reports that the kernel had already set the call up again, after an
// earlier stop. What looks like its result is then its number.
func (t *Thread) isAboutToRestart() bool {
	const systemCall = 0x050f
	var code uint64
	err := t.transfer(unix.PTRACE_PEEKTEXT, uintptr(t.regs.Rip), unsafe.Pointer(&code))
	return err == nil && uint16(code) == systemCall && t.regs.Rax == t.regs.Orig_rax
}

// restartUnlessSignalled makes the kernel repeat the call, or fail it with EINTR if a signal handler runs first.
func (r *registers) restartUnlessSignalled() {
	result := int64(restartNoHandler)
	r.Rax = uint64(result)
}

// forgetsSleep is false: the registers say whether a sleep is to go on where it was.
func (t *Thread) forgetsSleep() bool { return false }

// olderWaits are the waits that newer architectures have dropped.
var olderWaits = []uint64{unix.SYS_POLL, unix.SYS_SELECT, unix.SYS_PAUSE, unix.SYS_EPOLL_WAIT, unix.SYS_OPEN}

// trampoline is the code that a Caller runs, with its control block in rbx.
var trampoline = []byte{
	// call: run the function, and store its result
	0x48, 0x8b, 0x7b, 0x08, // mov 0x8(%rbx),%rdi
	0x48, 0x8b, 0x73, 0x10, // mov 0x10(%rbx),%rsi
	0x48, 0x8b, 0x53, 0x18, // mov 0x18(%rbx),%rdx
	0x31, 0xc0, // xor %eax,%eax
	0xff, 0x13, // call *(%rbx)
	0x48, 0x8b, 0x4b, 0x20, // mov 0x20(%rbx),%rcx
	0x48, 0x89, 0x01, // mov %rax,(%rcx)
	0xeb, 0x0a, // jmp park
	// begin: keep errno
	0xff, 0x53, 0x28, // call *0x28(%rbx)
	0x49, 0x89, 0xc4, // mov %rax,%r12
	0x41, 0x8b, 0x2c, 0x24, // mov (%r12),%ebp
	// park: the tracer takes over at this getpid
	0xb8, 0x27, 0x00, 0x00, 0x00, // mov $0x27,%eax
	0x0f, 0x05, // syscall
	// clean up: close the files, and release the lock if it was taken
	0x8b, 0x7b, 0x48, // mov 0x48(%rbx),%edi
	0xb8, 0x03, 0x00, 0x00, 0x00, // mov $0x3,%eax
	0x0f, 0x05, // syscall
	0x8b, 0x7b, 0x50, // mov 0x50(%rbx),%edi
	0xb8, 0x03, 0x00, 0x00, 0x00, // mov $0x3,%eax
	0x0f, 0x05, // syscall
	0x83, 0x7b, 0x40, 0x00, // cmpl $0x0,0x40(%rbx)
	0x75, 0x07, // jne over the next two
	0x48, 0x8b, 0x7b, 0x38, // mov 0x38(%rbx),%rdi
	0xff, 0x53, 0x30, // call *0x30(%rbx)
	0x41, 0x89, 0x2c, 0x24, // mov %ebp,(%r12)
	// the tracer restores the thread at this getpid; without one, rt_sigreturn does
	0xb8, 0x27, 0x00, 0x00, 0x00, // mov $0x27,%eax
	0x0f, 0x05, // syscall
	0xb8, 0x0f, 0x00, 0x00, 0x00, // mov $0xf,%eax
	0x0f, 0x05, // syscall
	// rest: see remainder_amd64.go
	0x0f, 0x05, // syscall
	0x48, 0x85, 0xc0, // test %rax,%rax
	0x79, 0x02, // jns over the next one
	0x31, 0xc0, // xor %eax,%eax
	0x59,             // pop %rcx
	0x48, 0x01, 0xc8, // add %rcx,%rax
	0x5f,       // pop %rdi
	0x5e,       // pop %rsi
	0x5a,       // pop %rdx
	0x41, 0x5a, // pop %r10
	0x59,       // pop %rcx
	0x5c,       // pop %rsp
	0xff, 0xe1, // jmp *%rcx
}

// Offsets in the trampoline. The last three follow a system call.
const (
	callAt     = 0x00
	beginAt    = 0x19
	parkedAt   = 0x2a
	finishedAt = 0x56
	restAt     = 0x5f
)

func (r registers) calling(pc, sp, control uint64) registers {
	const direction = 1 << 10
	r.Rip = pc
	r.Rsp = sp
	r.Rbx = control
	r.Orig_rax = ^uint64(0) // no call is to restart
	r.Eflags &^= direction
	return r
}

func (r *registers) pc() uint64 { return r.Rip }

func (r *registers) setPC(pc uint64) { r.Rip = pc }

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
