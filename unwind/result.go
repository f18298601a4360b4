package unwind

import (
	"strconv"
	"time"
)

// An End tells why a walk stopped. The values are simpleperf's error codes.
type End uint8

// The ends. ThreadDoesNotExist to MapsParse come only from other tools' recordings.
const (
	Complete          End = iota // the thread's entry was reached
	MemoryInvalid                // a read failed: usually the copy of the stack ran out
	UnwindInfo                   // the code has no usable unwind data
	Unsupported                  // the unwind data uses a feature that we lack
	InvalidMap                   // a pc lies in no mapping
	MaxFramesExceeded            // the stack is deeper than the limit
	RepeatedFrame                // a step changed neither pc nor sp
	InvalidELF                   // the mapped file could not be read
	ThreadDoesNotExist
	ThreadTimeout
	SystemCall
	BadArch
	MapsParse
	InvalidParameter // registers are missing, or the pc is 0
	ClientsReach     // the stock client's walk ended short of the thread's entry
)

var endNames = [...]struct{ name, reason string }{
	{"complete", "the thread's entry was reached"},
	{"memory_invalid", "the stack copy ran out"},
	{"unwind_info", "no unwind info"},
	{"unsupported", "unsupported unwind info"},
	{"invalid_map", "a return address lies in no mapping"},
	{"max_frames_exceeded", "the frame limit was reached"},
	{"repeated_frame", "a frame repeated"},
	{"invalid_elf", "the file could not be read"},
	{"thread_does_not_exist", "the thread had ended"},
	{"thread_timeout", "the thread did not answer"},
	{"system_call", "a system call failed"},
	{"bad_arch", "the file is for another architecture"},
	{"maps_parse", "the maps could not be read"},
	{"invalid_parameter", "no usable registers"},
	{"clients_reach", "the client's frame-pointer walk covers only 16 KiB of stack; fp_unwind = false has no such limit"},
}

// String returns a name such as "memory_invalid".
func (e End) String() string {
	if int(e) < len(endNames) {
		return endNames[e].name
	}
	return "error_" + strconv.Itoa(int(e))
}

// Reason returns the cause in words, such as "no unwind info".
func (e End) Reason() string {
	if int(e) < len(endNames) {
		return endNames[e].reason
	}
	return e.String()
}

// A Frame is one function on a stack.
type Frame struct {
	PC     uint64 // not adjusted, without signature or Thumb bit
	SP     uint64
	Exact  bool // PC follows no call, so it is looked up as it is
	Signal bool // the trampoline that returns from a signal handler
	// NoTable says that no table describes it, so that its caller was found by the frame pointer.
	NoTable bool
}

// Site returns the address to look up for the frame's symbol and line. A return
// address may lie past the end of its function, so that is one byte earlier.
func (f Frame) Site() uint64 {
	if f.Exact {
		return f.PC
	}
	return f.PC - 1
}

// A Result tells how a walk went, in simpleperf's terms.
type Result struct {
	End                  End
	Address              uint64 // of the failed read, or the pc in no mapping
	StackStart, StackEnd uint64 // the range that the copy covers
	Time                 time.Duration
	// MissingJITInfo says that the walk ended in or just after generated code, or at a return address in no mapping.
	MissingJITInfo bool
}

// Options control one walk.
type Options struct {
	MaxFrames int  // 0 means 512
	FromCall  bool // the first pc is a return address, so it is adjusted like the rest
	Timed     bool // fill Result.Time
}

const defaultMaxFrames = 512
