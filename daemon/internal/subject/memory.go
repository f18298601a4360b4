package subject

import (
	"cmp"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/cgroup"
	"nativehook/internal/linux/procfs"
)

// MemoryLimit returns how much of our memory the process's tables may take.
func (s *Subject) MemoryLimit() uint64 { return cmp.Or(s.Config.MaxMemoryBytes, defaultMemoryLimit()) }

// defaultMemoryLimit is a quarter of what we may use. A table needs twice its size while it grows.
var defaultMemoryLimit = sync.OnceValue(func() uint64 {
	usable := uint64(16 << 30)
	if strconv.IntSize == 32 {
		usable = 2 << 30
	}
	var system unix.Sysinfo_t
	if unix.Sysinfo(&system) == nil {
		usable = min(usable, uint64(system.Totalram)*uint64(system.Unit)) //nolint:unconvert // 32 bits on arm
	}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_DATA, &limit) == nil {
		usable = min(usable, limit.Cur)
	}
	if size := procfs.Numbers(os.Getpid(), "VmSize"); len(size) > 0 && unix.Getrlimit(unix.RLIMIT_AS, &limit) == nil {
		usable = min(usable, limit.Cur-min(limit.Cur, uint64(size[0])<<10)) // Go's runtime has reserved much already
	}
	const smallestLimit = 16 << 20
	return max(min(usable, cgroup.Of(os.Getpid()).Limit())/4, smallestLimit)
})
