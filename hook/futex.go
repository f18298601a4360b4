package hook

import (
	"runtime"
	"sync/atomic"
	"syscall"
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

// Go's monitor thread polls about fifty times for each system call that blocks, which costs
// more than a wait itself. So a wait is either hidden from the scheduler or announced to it.
// A hidden one keeps a processor from other goroutines, so it is brief, and for one at a time.
const longestHiddenWait = 20 * time.Millisecond

var (
	hiddenWait  atomic.Bool
	spareToHide = runtime.GOMAXPROCS(0) > 1
)

// futexWait may end early.
func futexWait(word *atomic.Uint32, value uintptr, timeout time.Duration, likelyShort bool) {
	if likelyShort && spareToHide && hiddenWait.CompareAndSwap(false, true) {
		limit := unix.NsecToTimespec(int64(min(timeout, longestHiddenWait)))
		rawWait(word, value, &limit)
		hiddenWait.Store(false)
		return
	}
	limit := unix.NsecToTimespec(int64(timeout))
	announcedWait(word, value, &limit)
}

// The stack must not move between the two calls to the runtime.
//
//go:nosplit
//go:norace
func announcedWait(word *atomic.Uint32, value uintptr, limit *unix.Timespec) {
	entersyscallblock()
	rawWait(word, value, limit)
	exitsyscall()
}

//go:nosplit
//go:norace
func rawWait(word *atomic.Uint32, value uintptr, limit *unix.Timespec) {
	_, _, _ = syscall.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), opWait, value, uintptr(unsafe.Pointer(limit)), 0, 0)
}

// The runtime promises to keep these two; see go.dev/issue/67401.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()
