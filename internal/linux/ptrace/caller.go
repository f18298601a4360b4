package ptrace

import "os"

// A Library is what a Caller needs of a process and its C library.
type Library struct {
	Memory        *os.File // the process's mem file
	ErrnoLocation uint64   // the address of __errno_location
	Unlock, Lock  uint64   // pthread_mutex_unlock, and the mutex of TookLock
}

// A Result says what the result of a call is, and so what the thread does with it in the end.
type Result int

// The kinds of result.
const (
	TookLock   Result = iota // 0 says that the thread holds Library.Lock, which it releases
	FirstFile                // a descriptor, which it closes
	SecondFile               // another
	Plain
	resultKinds
)
