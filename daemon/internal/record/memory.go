package record

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"nativehook/daemon/internal/feature"
	"nativehook/internal/linux/cgroup"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/text/bytesize"
)

// checkMemory returns an error once the process's tables have passed their bound.
func checkMemory(parts feature.Parts) error {
	const frameBytes = 200 // with its entries in the tables of its module and of the writer
	limit := cmp.Or(parts.Subject.Config.MaxMemoryBytes, defaultMemoryLimit())
	code := parts.Frames.Table()
	if parts.Heap.MemoryBytes()+code.Stacks.MemoryBytes()+uint64(len(code.Frames))*frameBytes <= limit {
		return nil
	}
	return fmt.Errorf("it is %w: its stacks and blocks take more than %s of our memory; raise max_memory, or use --sample",
		errTooLarge, bytesize.Format(limit))
}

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
