package ptrace

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// registerSet reads or writes a set of registers, and returns the part of the buffer that it fills.
func (t *Thread) registerSet(op int, set uintptr, buffer []byte) ([]byte, error) {
	vector := unix.Iovec{Base: &buffer[0]}
	vector.SetLen(len(buffer))
	err := t.transfer(op, set, unsafe.Pointer(&vector))
	return buffer[:vector.Len], err
}

func (r *registers) bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(r)), unsafe.Sizeof(*r))
}

func (t *Thread) getRegisters(r *registers) error {
	filled, err := t.registerSet(unix.PTRACE_GETREGSET, unix.NT_PRSTATUS, r.bytes())
	if err == nil && len(filled) != len(r.bytes()) {
		return errors.New("it is a 32-bit program, and this is a 64-bit build")
	}
	return err
}

func (t *Thread) setRegisters(r *registers) error {
	_, err := t.registerSet(unix.PTRACE_SETREGSET, unix.NT_PRSTATUS, r.bytes())
	return err
}

// Registers returns the general registers by DWARF number, with the pc last.
func (t *Thread) Registers() []uint64 { return t.regs.byNumber() }

// vectorState reads the first of vectorSets that this processor has.
func (t *Thread) vectorState() (set uintptr, state []byte, err error) {
	for _, set = range vectorSets {
		state, err = t.registerSet(unix.PTRACE_GETREGSET, set, make([]byte, 32<<10))
		if err == nil {
			return set, state, nil
		}
	}
	return 0, nil, err
}
