package access

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/procfs"
)

// MayActFor reports whether an identity may see and stop what is another's.
func (id Identity) MayActFor(other Identity) bool { return id.UID == 0 || id.UID == other.UID }

// MayRecordUser reports whether an identity may see into another's processes.
func (id Identity) MayRecordUser(other Identity) bool { return id.IsSystem || id.MayActFor(other) }

// MayCall refuses those whose rights we could not take on for their files.
func (id Identity) MayCall() error {
	if id.needsOwnChecks() {
		return fmt.Errorf("the service runs as user %d and cannot take on another's rights, so it serves only that user and root", os.Geteuid())
	}
	return nil
}

// MayRecord follows the kernel's rule for ptrace, since a recording shows a process's stacks and addresses.
func (id Identity) MayRecord(pid int, byPtrace bool) error {
	var memory unix.Stat_t
	if err := unix.Stat(procfs.Path(pid, "mem"), &memory); err != nil {
		return fmt.Errorf("process %d does not exist", pid)
	}
	isDumpable := memory.Uid == id.UID // the kernel gives the file to root otherwise
	var why string
	switch {
	case id.UID == 0 || id.IsSystem:
		return nil
	case !allIDsAre(pid, "Uid", id.UID) || !allIDsAre(pid, "Gid", id.GID):
		why = "it runs as another user or group"
	case !isDumpable || hasCapabilities(pid):
		why = "it has capabilities, or is not dumpable"
	case byPtrace && yamaRestrictsAttach():
		why = "kernel.yama.ptrace_scope lets only root attach"
	default:
		return nil
	}
	return fmt.Errorf("user %d may not record process %d: %s", id.UID, pid, why)
}

// allIDsAre compares the real, effective, saved and file system ids on a line of the status file.
func allIDsAre(pid int, line string, want uint32) bool {
	ids := procfs.Numbers(pid, line)
	return len(ids) > 0 && !slices.ContainsFunc(ids, func(id int) bool { return uint32(id) != want })
}

func hasCapabilities(pid int) bool {
	mask := strings.Join(procfs.Status(pid, "CapPrm"), "")
	return strings.Trim(mask, "0") != ""
}

func yamaRestrictsAttach() bool {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // absent without Yama
	return len(scope) > 0 && scope[0] != '0'
}
