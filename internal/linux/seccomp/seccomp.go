// Package seccomp tells what a process's seccomp filters would do to system calls that we make it call.
package seccomp

import (
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/procfs"
)

// HasOwnFilter reports whether a thread has more filters than this process. Those that both
// have inherited, as in a container, evidently allow all that a Go program needs.
func HasOwnFilter(tid int) bool { return hasMoreFilters(procfs.ReadStatus(tid), ourStatus()) }

var ourStatus = sync.OnceValue(func() procfs.StatusFile { return procfs.ReadStatus(os.Getpid()) })

func hasMoreFilters(theirs, ours procfs.StatusFile) bool {
	number := func(status procfs.StatusFile, key string) int { return append(status.Numbers(key), 0)[0] }
	switch {
	case theirs.Numbers("Seccomp_filters") != nil:
		return number(theirs, "Seccomp_filters") > number(ours, "Seccomp_filters")
	case number(theirs, "Seccomp") == 0:
		return false
	case number(ours, "Seccomp") == 0:
		return true
	}
	// Before Linux 5.9 filters are not counted. But only a thread that has given up new privileges, or
	// has CAP_SYS_ADMIN, can have added one.
	capabilities, _ := strconv.ParseUint(append(theirs.Words("CapPrm"), "")[0], 16, 64)
	return number(theirs, "NoNewPrivs") != 0 || capabilities&(1<<unix.CAP_SYS_ADMIN) != 0
}
