//go:build !arm

package ptrace

import (
	"encoding/binary"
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
	// glibc's setuid sends signal 33 to every thread, and waits for them with a lock that dlopen needs.
	changeOfUser = 1 << (33 - 1)
)

// A Caller calls functions on a borrowed thread.
//
// The thread runs a trampoline, with a signal frame on its stack. Between calls it is parked
// just before code that cleans up and ends in rt_sigreturn. So a thread whose tracer dies, at
// any moment, finishes its call, gives back what it took, and returns by itself to what it was doing.
type Caller struct {
	thread          *Thread
	library         Library
	code, controlAt uint64
	broken          error // why the thread can take no more calls
}

// A control block lies above the signal frame. The trampoline knows its offsets.
type control struct {
	Call          pendingCall
	ErrnoLocation uint64
	Unlock, Lock  uint64
	Results       [resultKinds]int64
	Text          [512]byte
}

type pendingCall struct {
	Function uint64
	Args     [3]uint64
	ResultAt uint64
}

// Borrow lets an action call functions on a stopped thread. The thread's registers, signal
// mask and errno are then as before, and an interrupted system call will restart.
func Borrow(t *Thread, library Library, action func(*Caller) error) error {
	set, vectors, err := t.vectorState()
	if err != nil {
		return err
	}
	var mask uint64
	if err := t.signalMask(unix.PTRACE_GETSIGMASK, &mask); err != nil {
		return err
	}
	c := &Caller{thread: t, library: library}
	if err := c.begin(mask, vectors); err != nil {
		return err
	}
	outcome := action(c)
	if c.broken != nil {
		return outcome // the thread finds its own way back
	}

	// The registers changed first and are restored last: while they are ours, the frame restores the rest.
	if err := c.finish(); err != nil {
		return err
	}
	if _, err := t.registerSet(unix.PTRACE_SETREGSET, set, vectors); err != nil {
		return err
	}
	if err := t.signalMask(unix.PTRACE_SETSIGMASK, &mask); err != nil {
		return err
	}
	if err := t.setRegisters(&t.regs); err != nil {
		return err
	}
	return outcome
}

func (t *Thread) signalMask(op int, mask *uint64) error {
	return t.transfer(op, 8, unsafe.Pointer(mask))
}

// begin writes the code, the control block and the signal frame, and parks the thread.
func (c *Caller) begin(mask uint64, vectors []byte) (err error) {
	t, memory := c.thread, c.library.Memory
	c.code, err = t.placeTrampoline(memory)
	if err != nil {
		return err
	}
	block := control{ErrnoLocation: c.library.ErrnoLocation, Unlock: c.library.Unlock, Lock: c.library.Lock}
	for i := range block.Results {
		block.Results[i] = -1
	}
	c.controlAt = (t.regs.sp() - RedZone - uint64(binary.Size(block))) &^ 15

	frame, err := t.signalFrame(0, mask, vectors) // for its length
	if err != nil {
		return err
	}
	sp := (c.controlAt - uint64(len(frame))) &^ 63
	frame, err = t.signalFrame(sp, mask, vectors)
	if err != nil {
		return err
	}
	if err := errors.Join(writeAt(memory, c.controlAt, &block), writeAt(memory, sp, frame)); err != nil {
		return fmt.Errorf("writing below its stack pointer: %w", err)
	}

	calling := t.regs.calling(c.code+beginAt, sp, c.controlAt)
	if err := t.setRegisters(&calling); err != nil {
		return err
	}
	blocked := mask | ^uint64(faults|changeOfUser)
	if err := t.signalMask(unix.PTRACE_SETSIGMASK, &blocked); err != nil {
		return err
	}
	return c.runTo(parkedAt)
}

// Call calls a function with up to three arguments, each a uint64, an int or, for one of them, a string.
func (c *Caller) Call(kind Result, function uint64, args ...any) (result uint64, err error) {
	if c.broken == nil {
		result, c.broken = c.call(kind, function, args)
	}
	return result, c.broken
}

func (c *Caller) call(kind Result, function uint64, args []any) (result uint64, err error) {
	t, memory := c.thread, c.library.Memory
	var block control
	textAt := c.controlAt + uint64(unsafe.Offsetof(block.Text))
	call := pendingCall{Function: function, ResultAt: c.controlAt + uint64(unsafe.Offsetof(block.Results)) + 8*uint64(kind)}
	for i, arg := range args {
		switch arg := arg.(type) {
		case uint64:
			call.Args[i] = arg
		case int:
			call.Args[i] = uint64(arg)
		case string:
			call.Args[i] = textAt
			copy(block.Text[:len(block.Text)-1], arg)
		}
	}
	if err := errors.Join(writeAt(memory, c.controlAt, &call), writeAt(memory, textAt, block.Text[:])); err != nil {
		return 0, err
	}

	var parked registers
	if err := t.getRegisters(&parked); err != nil {
		return 0, err
	}
	parked.setPC(c.code + callAt)
	if err := t.setRegisters(&parked); err != nil {
		return 0, err
	}
	if err := c.runTo(parkedAt); err != nil {
		return 0, err
	}
	err = readAt(memory, call.ResultAt, &result)
	return result, err
}

// finish lets the thread clean up. It then stops it as it was stopped at first, where
// the kernel has yet to decide about restarting a call.
func (c *Caller) finish() error {
	if err := c.runTo(finishedAt); err != nil {
		return err
	}
	if err := c.thread.interruptAfter(0); err != nil {
		return err
	}
	return c.thread.awaitInterrupt()
}

// runTo runs the thread up to one of the trampoline's system calls.
func (c *Caller) runTo(offset uint64) error {
	const systemCallStop = int32(unix.SIGTRAP) | 0x80
	t, deadline := c.thread, time.Now().Add(callLimit)
	for signal := int32(0); ; {
		if err := t.request(unix.PTRACE_SYSCALL, 0, uintptr(signal)); err != nil {
			return err
		}
		status, err := t.wait(deadline)
		if err != nil {
			return err
		}
		signal = 0
		if status != systemCallStop {
			if isEvent := status>>8 != 0; !isEvent {
				signal = status // the program's own
			}
			continue
		}
		var now registers
		if err := t.getRegisters(&now); err != nil {
			return err
		}
		if now.pc() == c.code+offset {
			return nil
		}
	}
}
