package daemon

import (
	"context"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/procfs"
)

// checkLeaksBefore gives every process a leak check, if a signal is likely to end the program.
func (s *Session) checkLeaksBefore(signal syscall.Signal, pid int) {
	if !s.options.LeakCheck || !mayEnd(signal, pid) {
		return
	}
	var checks sync.WaitGroup
	for _, process := range s.runningAs(0) {
		if check := process.leaks; check != nil {
			checks.Go(func() { _ = process.loop.Ask(context.Background(), check.CheckEarly) }) // that context never ends
		}
	}
	checks.Wait()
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
