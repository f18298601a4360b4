// Package signals lets nativehook stand between a shell and a program without changing
// what either sees of signals.
package signals

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Relay delivers these signals on a channel, except those that this process started
// with ignored: a child is to inherit that. Go keeps that knowledge only of SIGHUP and SIGINT.
func Relay(relayed ...syscall.Signal) chan os.Signal {
	received := make(chan os.Signal, 16)
	for _, number := range relayed {
		if !signal.Ignored(number) {
			signal.Notify(received, number)
		}
	}
	return received
}

// InForeground reports whether keys typed at a terminal signal this process's group.
func InForeground() bool {
	terminal, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer unix.Close(terminal)
	group, err := unix.IoctlGetUint32(terminal, unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}

// DieOf ends this process by a signal's default action, without a core dump of its own.
// It returns if that action is not to end.
func DieOf(number syscall.Signal) {
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	var defaultAction [4]uint64 // all zero on every architecture
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number), uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), number)
}
