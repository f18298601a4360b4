//go:build !arm

package ptrace

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	callLimit = 10 * time.Second
	// keepAlternateStack is an invalid ss_flags, with which rt_sigreturn leaves the signal stack alone.
	keepAlternateStack = 3
	// A fault that is blocked would lose its handler.
	faults = 1<<(unix.SIGSEGV-1) | 1<<(unix.SIGBUS-1) | 1<<(unix.SIGILL-1) | 1<<(unix.SIGFPE-1) | 1<<(unix.SIGTRAP-1) | 1<<(unix.SIGSYS-1)
)

// TrampolineBytes is the room that a Caller needs for its code.
func TrampolineBytes() uint64 { return uint64(len(trampoline)) }

// Call calls a function with up to three arguments, each a uint64, an int or a string.
// The thread's registers, signal mask and errno are then as before, and an interrupted
// system call will restart. After an error the thread must not be used again.
func (c *Caller) Call(function uint64, args ...any) (uint64, error) {
	t := c.Thread
	set, vectors, err := t.vectorState()
	var mask uint64
	if err := errors.Join(err, t.signalMask(unix.PTRACE_GETSIGMASK, &mask)); err != nil {
		return 0, err
	}
	calling, err := c.prepare(function, args, mask, vectors)
	if err != nil {
		return 0, err
	}
	// The registers change first and are restored last: while they are ours, the frame restores the rest.
	blocked := mask | ^uint64(faults)
	if err := t.setRegisters(&calling); err != nil {
		return 0, err
	}
	if err := t.signalMask(unix.PTRACE_SETSIGMASK, &blocked); err != nil {
		return 0, err
	}
	result, err := c.runToMarker()
	if err != nil {
		return 0, err
	}
	_, err = t.registerSet(unix.PTRACE_SETREGSET, set, vectors)
	if err := errors.Join(err, t.signalMask(unix.PTRACE_SETSIGMASK, &mask)); err != nil {
		return 0, err
	}
	return result, t.setRegisters(&t.regs)
}

func (t *Thread) signalMask(op int, mask *uint64) error {
	return t.transfer(op, 8, unsafe.Pointer(mask))
}

// prepare writes the code, the strings and the signal frame, and returns the registers that start the call.
func (c *Caller) prepare(function uint64, args []any, mask uint64, vectors []byte) (registers, error) {
	t, words, texts := c.Thread, [3]uint64{}, []byte(nil)
	const textRoom = 512
	textsAt := t.regs.sp() - RedZone - textRoom
	for i, arg := range args {
		switch arg := arg.(type) {
		case uint64:
			words[i] = arg
		case int:
			words[i] = uint64(arg)
		case string:
			words[i], texts = textsAt+uint64(len(texts)), append(append(texts, arg...), 0)
		}
	}
	frame, err := t.signalFrame(0, mask, vectors) // for its length
	if err != nil || len(texts) > textRoom {
		return registers{}, errors.Join(errors.New("cannot lay out the call"), err)
	}
	sp := (textsAt - uint64(len(frame))) &^ 63
	if frame, err = t.signalFrame(sp, mask, vectors); err != nil {
		return registers{}, err
	}
	for address, bytes := range map[uint64][]byte{c.Code: trampoline, textsAt: texts, sp: frame} {
		if _, err := c.Memory.WriteAt(bytes, int64(address)); err != nil {
			return registers{}, fmt.Errorf("writing its memory at %#x: %w", address, err)
		}
	}
	return t.regs.calling(c, sp, function, words), nil
}

// runToMarker runs the thread up to the trampoline's first system call. It then stops it
// as it was stopped at first, where the kernel has yet to decide about restarting a call.
func (c *Caller) runToMarker() (uint64, error) {
	const systemCallStop = int32(unix.SIGTRAP) | 0x80
	t, deadline := c.Thread, time.Now().Add(callLimit)
	for signal := int32(0); ; {
		if err := t.request(unix.PTRACE_SYSCALL, 0, uintptr(signal)); err != nil {
			return 0, err
		}
		status, err := t.wait(deadline)
		if err != nil {
			return 0, err
		}
		if signal = 0; status>>8 != 0 {
			continue
		} else if status != systemCallStop {
			signal = status
			continue
		}
		var now registers
		if err := t.getRegisters(&now); err != nil {
			return 0, err
		}
		if pc, result := now.outcome(); pc == c.Code+TrampolineBytes()-afterMarker {
			if err := t.interruptAfter(0); err != nil {
				return 0, err
			}
			return result, t.awaitInterrupt()
		}
	}
}
