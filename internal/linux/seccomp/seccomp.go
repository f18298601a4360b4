// Package seccomp tells what a process's seccomp filters would do to system calls that we make it call.
package seccomp

import (
	"os"
	"sync"

	"nativehook/internal/linux/procfs"
)

// HasOwnFilter reports whether a thread has more filters than this process. Those that both
// have inherited, as in a container, evidently allow all that a Go program needs.
func HasOwnFilter(tid int) bool { return filterCount(tid) > ourFilterCount() }

var ourFilterCount = sync.OnceValue(func() int { return filterCount(os.Getpid()) })

func filterCount(tid int) int {
	if count := procfs.Numbers(tid, "Seccomp_filters"); len(count) > 0 {
		return count[0]
	}
	// Before Linux 5.9 there is only the mode.
	if mode := procfs.Numbers(tid, "Seccomp"); len(mode) > 0 {
		return min(mode[0], 1)
	}
	return 0
}
