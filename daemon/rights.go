package daemon

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/procfs"
)

// mayActFor reports whether an identity may see and stop what is another's.
func (id identity) mayActFor(other identity) bool { return id.uid == 0 || id.uid == other.uid }

// mayCall refuses those whose rights we could not take on for their files.
func (id identity) mayCall() error {
	if us := (identity{uid: uint32(os.Geteuid())}); us.uid != 0 && !id.mayActFor(us) {
		return fmt.Errorf("the service runs as user %d, so it serves only that user and root", us.uid)
	}
	return nil
}

// mayRecord follows the kernel's rule for ptrace, since a recording shows a process's stacks and addresses.
func (id identity) mayRecord(pid int, byPtrace bool) error {
	var memory unix.Stat_t
	if err := unix.Stat(procfs.Path(pid, "mem"), &memory); err != nil {
		return fmt.Errorf("process %d does not exist", pid)
	} else if id.uid == 0 {
		return nil
	}
	allAre := func(key string, want uint32) bool {
		ids := procfs.Numbers(pid, key)
		return len(ids) > 0 && !slices.ContainsFunc(ids, func(n int) bool { return uint32(n) != want })
	}
	var why error
	switch scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); {
	case !allAre("Uid", id.uid) || !allAre("Gid", id.gid):
		why = errors.New("it runs as another user or group")
	case memory.Uid != id.uid || strings.Trim(strings.Join(procfs.Status(pid, "CapPrm"), ""), "0") != "":
		why = errors.New("it has capabilities, or is not dumpable")
	case byPtrace && len(scope) > 0 && scope[0] != '0':
		why = errors.New("kernel.yama.ptrace_scope lets only root attach")
	default:
		return nil
	}
	return fmt.Errorf("user %d may not record process %d: %w", id.uid, pid, why)
}

// CanAttach says why Attach would fail, or returns nil. It stops a thread for a moment, and loads nothing.
func CanAttach(pid int) error { return inject(pid, func(*injection) error { return nil }) }
