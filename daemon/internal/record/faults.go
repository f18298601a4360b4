package record

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"nativehook/hook"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/text/bytesize"
)

// This file ends one process's recording early, and leaves the others running.

var (
	errTooLarge = errors.New("too large to record")
	errPanic    = errors.New("nativehook failed")
)

// guard runs a step of the loop. If that panics, the recording ends with a note.
func (l *Loop) guard(step func()) {
	defer func() {
		if cause := recover(); cause != nil {
			l.endEarly(fmt.Errorf("%w: %v", errPanic, cause))
		}
	}()
	step()
}

// endEarly says why the rest of the process's life is not recorded.
func (l *Loop) endEarly(err error) {
	reason := "it broke the protocol"
	note := "broke the protocol, so its recording ends early"
	switch {
	case errors.Is(err, hook.ErrWrongDialect): // then nothing was recorded, which the session reports
		l.fault = err
		return
	case errors.Is(err, hook.ErrNoRoom):
		reason = "a limit left no room for the client"
		note = "runs on unrecorded"
	case errors.Is(err, errTooLarge):
		reason, note = "it passed max_memory", "runs on unrecorded"
	case errors.Is(err, errPanic):
		reason, note = "nativehook failed", "runs on unrecorded"
	default:
		l.fault = err
	}
	l.noteAlways(fmt.Sprintf("%s %s: %v", l.title(), note, err))
	l.options.Files.ListUnrecorded(&pb.Unrecorded{Pid: int32(l.target.PID), Command: l.target.Info.Command, Reason: reason})
}

// checkMemory returns an error once the process's tables have passed their bound.
func (l *Loop) checkMemory() error {
	const frameBytes = 200 // with its entries in the tables of its module and of the writer
	limit := cmp.Or(l.options.Config.MaxMemoryBytes, defaultMemoryLimit())
	if l.heap.MemoryBytes()+uint64(len(l.shown.Code.Frames))*frameBytes <= limit {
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
	return max(min(usable, cgroupLimit())/4, smallestLimit)
})

// cgroupLimit returns the lowest memory.max of our control group and those above it.
func cgroupLimit() uint64 {
	lowest := ^uint64(0)
	groups, _ := os.ReadFile("/proc/self/cgroup") // without it, only the root is looked at
	_, group, _ := strings.Cut(string(groups), "0::")
	dir := "/sys/fs/cgroup"
	for name := range strings.SplitSeq(strings.TrimSpace(group), "/") {
		dir += "/" + name
		text, _ := os.ReadFile(dir + "/memory.max")
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			lowest = min(lowest, limit)
		}
	}
	return lowest
}
