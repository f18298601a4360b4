package ptrace

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/procfs"
)

// Explain turns a refusal to trace a thread into what the user can change.
func Explain(tid int, err error) error {
	state := procfs.Status(tid, "State")
	if errors.Is(err, ErrGone) || len(state) == 0 || state[0] == "Z" || state[0] == "X" {
		return ErrGone
	}
	if !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EACCES) {
		return fmt.Errorf("ptrace: %w", err)
	}
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	return errors.New(whyRefused(tid, strings.TrimSpace(string(scope))))
}

func whyRefused(tid int, yamaScope string) string {
	uid := os.Geteuid()
	if tracer := procfs.Numbers(tid, "TracerPid"); len(tracer) > 0 && tracer[0] != 0 {
		return fmt.Sprintf("it is already traced by process %d (%s); detach that first", tracer[0], procfs.Name(tracer[0]))
	}
	owners := procfs.Numbers(tid, "Uid")
	switch other := slices.IndexFunc(owners, func(owner int) bool { return owner != uid }); {
	case yamaScope == "3":
		return "kernel.yama.ptrace_scope is 3, which forbids ptrace until the next boot"
	case uid == 0:
		return "ptrace is denied even to root; in a container add the capability SYS_PTRACE, and otherwise look at the seccomp, SELinux or AppArmor policy"
	case other >= 0:
		return fmt.Sprintf("it belongs to user %d, and you are user %d; run as that user or as root", owners[other], uid)
	case yamaScope == "1" || yamaScope == "2":
		return "kernel.yama.ptrace_scope is " + yamaScope + "; run as root, or allow it with `sysctl kernel.yama.ptrace_scope=0`"
	}
	return "ptrace is denied: it has changed its user or group, has capabilities, or is not dumpable; run as root"
}
