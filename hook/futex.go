package hook

import (
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Neither call has an error: whatever ends a wait, the caller looks at the ring again.
const (
	opWait = 0
	opWake = 1
)

// futexWake returns how many it woke.
func futexWake(word *atomic.Uint32, most uintptr) (woken uintptr) {
	woken, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), opWake, most)
	return woken
}

// After a wait that Go's scheduler knows of, its monitor thread polls for a millisecond,
// which costs more than the wait. So one that is likely to be short is hidden from it. That
// keeps a processor from other goroutines, so it is brief, and for one goroutine at a time.
const longestHiddenWait = 5 * time.Millisecond

var (
	hiddenWait  atomic.Bool
	spareToHide = runtime.GOMAXPROCS(0) > 1
)

func futexWait(word *atomic.Uint32, value uintptr, timeout time.Duration, likelyShort bool) {
	if likelyShort && spareToHide && hiddenWait.CompareAndSwap(false, true) {
		limit := unix.NsecToTimespec(int64(min(timeout, longestHiddenWait)))
		_, _, errno := unix.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), opWait, value, uintptr(unsafe.Pointer(&limit)), 0, 0)
		hiddenWait.Store(false)
		if timeout -= longestHiddenWait; errno != unix.ETIMEDOUT || timeout <= 0 {
			return
		}
	}
	limit := unix.NsecToTimespec(int64(timeout))
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), opWait, value, uintptr(unsafe.Pointer(&limit)), 0, 0)
}
