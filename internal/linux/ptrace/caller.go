package ptrace

import "io"

// A Caller calls functions on a stopped thread.
//
// Before each call it puts a signal frame on the thread's stack, and the code that makes
// the call ends in rt_sigreturn. So a thread whose tracer dies, at any moment, finishes
// the call and goes back by itself to what it was doing.
type Caller struct {
	Thread        *Thread
	Memory        io.WriterAt // the process's mem file
	Code          uint64      // TrampolineBytes of executable memory that nothing uses
	ErrnoLocation uint64      // the address of __errno_location
}
