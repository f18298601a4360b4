package daemon

import (
	"context"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/procfs"
)

// checkLeaksBefore gives every process a leak check, if a signal is likely to end the program. That
// comes last, and gets the signal while it is still stopped, so that it allocates nothing in between.
func (s *Session) checkLeaksBefore(signal syscall.Signal, pid int, send func()) {
	if !s.options.LeakCheck || !mayEnd(signal, pid) {
		return
	}
	check := func(process *running, whileStopped func()) {
		_ = process.loop.Ask(context.Background(), func() { process.leaks.CheckEarly(whileStopped) }) // that context never ends
	}
	var others sync.WaitGroup
	for _, process := range s.runningAs(0) {
		if process.loop.Progress().PID != pid {
			others.Go(func() { check(process, func() {}) })
		}
	}
	others.Wait()
	for _, process := range s.runningAs(pid) {
		check(process, send)
	}
}

// mayEnd takes a handler of a request to stop for one that might call _exit, or raise the signal again.
func mayEnd(signal syscall.Signal, pid int) bool {
	isIn := func(set string) bool {
		words := procfs.Status(pid, set)
		if len(words) == 0 {
			return false
		}
		mask, _ := strconv.ParseUint(words[0], 16, 64)
		return mask&(1<<(signal-1)) != 0
	}
	asksToStop := signal == unix.SIGTERM || signal == unix.SIGINT || signal == unix.SIGQUIT || signal == unix.SIGHUP
	return !isIn("SigIgn") && (asksToStop || !isIn("SigCgt"))
}
