// Package prologue moves a function's first instructions into a trampoline, to make room for a jump.
//
// A trampoline has two halves. The function jumps to the first, which goes on to an address that
// the client fills in. The second does what the moved instructions did, and jumps back behind them.
// Whatever cannot be shown to work is refused.
package prologue

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"

	"nativehook/internal/event"
)

// The layout of a trampoline, as in the client's wire.h.
const (
	TrampolineBytes = 48
)

var le = binary.LittleEndian

// A Function is code as it lies in a process.
type Function struct {
	Address uint64
	Size    int
	Code    []byte // its own, and then any bytes that belong to no function
}

var (
	errJumpsBack = errors.New("it jumps back into its first instructions")
	errTooFar    = errors.New("its first instructions refer to an address that is out of reach")
)

// Patch returns the patch that sends a function to a trampoline at an address.
func Patch(machine elf.Machine, f Function, trampoline uint64) (patch event.Patch, err error) {
	if f.Size == 0 || len(f.Code) < f.Size {
		return patch, errors.New("its symbol does not say where its code ends")
	}
	switch machine {
	case elf.EM_X86_64:
		patch, err = patchX86(f, trampoline)
	case elf.EM_AARCH64:
		patch, err = patchA64(f, trampoline)
	default:
		err = fmt.Errorf("code for %v is not patched", machine)
	}
	if len(patch.Code) > TrampolineBytes {
		return event.Patch{}, errors.New("its first instructions are too long")
	}
	return patch, err
}
