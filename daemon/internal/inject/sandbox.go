//go:build !arm

package inject

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/ptrace"
	"nativehook/internal/linux/seccomp"
)

// attachCalls are what the trampoline, the loader and the client call during an attach and after it.
var attachCalls = []seccomp.Call{
	{Name: "memfd_create", Number: unix.SYS_MEMFD_CREATE, Args: [6]uint64{1: unix.MFD_CLOEXEC}},
	{Name: "openat", Number: unix.SYS_OPENAT, Args: [6]uint64{2: unix.O_CLOEXEC}},
	{Name: "mmap for code", Number: unix.SYS_MMAP, Args: [6]uint64{2: unix.PROT_READ | unix.PROT_EXEC, 3: unix.MAP_PRIVATE | unix.MAP_FIXED | unix.MAP_DENYWRITE}},
	{Name: "mmap", Number: unix.SYS_MMAP, Args: [6]uint64{2: unix.PROT_READ | unix.PROT_WRITE, 3: unix.MAP_SHARED}},
	{Name: "mprotect", Number: unix.SYS_MPROTECT, Args: [6]uint64{2: unix.PROT_READ | unix.PROT_WRITE}},
	{Name: "futex", Number: unix.SYS_FUTEX, Args: [6]uint64{1: futexWakeOpPrivate}},
	{Name: "prctl", Number: unix.SYS_PRCTL, Args: [6]uint64{unix.PR_GET_NAME}},
	{Name: "flock", Number: unix.SYS_FLOCK},
	{Name: "fstat", Number: unix.SYS_FSTAT},
	{Name: "newfstatat", Number: unix.SYS_NEWFSTATAT},
	{Name: "read", Number: unix.SYS_READ},
	{Name: "close", Number: unix.SYS_CLOSE},
	{Name: "getpid", Number: unix.SYS_GETPID},
	{Name: "tgkill", Number: unix.SYS_TGKILL},
	{Name: "rt_sigprocmask", Number: unix.SYS_RT_SIGPROCMASK},
	{Name: "rt_sigreturn", Number: unix.SYS_RT_SIGRETURN},
	{Name: "restart_syscall", Number: unix.SYS_RESTART_SYSCALL},
}

const futexWakeOpPrivate = 5 | 128

// checkSandbox refuses a thread whose seccomp filter might punish it for what we have it do.
func checkSandbox(thread *ptrace.Thread) error {
	if !seccomp.HasOwnFilter(thread.ID) {
		return nil
	}
	filters, err := thread.SeccompFilters()
	if errors.Is(err, ptrace.ErrGone) {
		return errNotNow
	}
	if err != nil {
		return fmt.Errorf("it has a seccomp filter, which only an unconfined root can check for the calls that an attach makes: %w", err)
	}
	for _, filter := range filters {
		for _, call := range attachCalls {
			allowed, err := seccomp.Allows(filter, call)
			if err != nil {
				return fmt.Errorf("its seccomp filter cannot be checked: %w", err)
			}
			if !allowed {
				return fmt.Errorf("its seccomp filter forbids %s, which an attach needs; start it with `record -- PROGRAM`", call.Name)
			}
		}
	}
	return nil
}
