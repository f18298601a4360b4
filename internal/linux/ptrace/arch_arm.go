package ptrace

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// RedZone is how many bytes below the stack pointer a function may be using.
const RedZone = 0

type registers unix.PtraceRegs

var vectorSets = []uintptr{unix.NT_ARM_VFP}

func (r *registers) byNumber() []uint64 {
	numbered := make([]uint64, 16)
	for i := range numbered {
		numbered[i] = uint64(r.Uregs[i])
	}
	return numbered
}

// Pointer returns the thread pointer, beside which its thread-locals lie.
func (t *Thread) Pointer() uint64 {
	var pointer uint32
	_ = t.transfer(unix.PTRACE_GET_THREAD_AREA, 0, unsafe.Pointer(&pointer)) // 0 if it was killed
	return uint64(pointer)
}

// InSystemCall reports whether the thread is known to be in a system call, which on arm it never is.
func (t *Thread) InSystemCall() bool { return false }

func (t *Thread) undoInterruption(SystemCall) error { return nil }

func (t *Thread) forgetsSleep() bool { return false }

// IsRestartable is false, since nothing is attached to on arm.
func (c SystemCall) IsRestartable() bool { return false }

// A Caller cannot be had on arm.
type Caller struct{}

// Borrow is not supported on arm.
func Borrow(*Thread, Library, func(*Caller) error) error { return errors.ErrUnsupported }

// Call is not supported on arm.
func (c *Caller) Call(Result, uint64, ...any) (uint64, error) { return 0, errors.ErrUnsupported }
