package hook

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// No call here returns an error: whatever ends a wait, the caller looks at its words again.
const (
	opWait = 0
	opWake = 1
)

// futexWake returns how many it woke.
func futexWake(word *atomic.Uint32, most uintptr) (woken uintptr) {
	woken, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), opWake, most)
	return woken
}

// futexWait sleeps while a word is 1. It holds an operating system thread.
func futexWait(word *atomic.Uint32, timeout time.Duration) {
	limit := unix.NsecToTimespec(int64(timeout))
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), opWait, 1, uintptr(unsafe.Pointer(&limit)), 0, 0)
}

// A futexWaiter is the kernel's struct futex_waitv.
type futexWaiter struct {
	value, address uint64
	flags, _       uint32
}

const mostFutexWaiters = 128

// waiterFor waits while a word is 1. The word must not be on a goroutine's stack, which can move.
func waiterFor(word *atomic.Uint32) futexWaiter {
	const size32 = 2
	return futexWaiter{value: 1, address: uint64(uintptr(unsafe.Pointer(word))), flags: size32}
}

// futexWaitAny sleeps until one of the words is woken. It returns its index, or -1 if the wait ended otherwise.
func futexWaitAny(waiters []futexWaiter) int {
	index, _, errno := unix.Syscall6(unix.SYS_FUTEX_WAITV, uintptr(unsafe.Pointer(&waiters[0])), uintptr(len(waiters)), 0, 0, 0, 0)
	if errno != 0 {
		return -1
	}
	return int(index)
}

// canWaitForAny reports whether there is futex_waitv, which came with Linux 5.16. It refuses an empty list.
var canWaitForAny = sync.OnceValue(func() bool {
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX_WAITV, 0, 0, 0, 0, 0, 0)
	return errno == unix.EINVAL
})
