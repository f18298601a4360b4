//go:build !arm

package ptrace

import (
	"slices"

	"golang.org/x/sys/unix"
)

// failOnStop are the calls that can fail with EINTR after a mere stop, as signal(7) says of most. They have done nothing by then.
var failOnStop = append([]uint64{
	unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2, unix.SYS_RT_SIGTIMEDWAIT, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP,
	unix.SYS_IO_GETEVENTS, unix.SYS_IO_URING_ENTER, unix.SYS_ACCEPT, unix.SYS_ACCEPT4, unix.SYS_CONNECT,
	unix.SYS_READ, unix.SYS_READV, unix.SYS_PREADV2, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG,
	unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_PWRITEV2, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG,
	unix.SYS_SENDFILE, unix.SYS_SPLICE,
}, olderWaits...)

// plainWaits have done nothing while they wait, whatever their arguments.
var plainWaits = append([]uint64{
	unix.SYS_FUTEX, unix.SYS_FUTEX_WAITV, unix.SYS_RESTART_SYSCALL, unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP,
	unix.SYS_PPOLL, unix.SYS_PSELECT6, unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2,
	unix.SYS_RT_SIGSUSPEND, unix.SYS_RT_SIGTIMEDWAIT, unix.SYS_WAIT4, unix.SYS_WAITID,
	unix.SYS_ACCEPT, unix.SYS_ACCEPT4, unix.SYS_READ, unix.SYS_READV, unix.SYS_OPENAT, unix.SYS_FLOCK, unix.SYS_FCNTL,
	unix.SYS_MSGRCV, unix.SYS_MQ_TIMEDRECEIVE, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP,
}, olderWaits...)

// IsRestartable reports whether a call that waits gives the same result after a stop. One that
// has moved part of its data would return early.
func (c SystemCall) IsRestartable() bool {
	switch c.Number {
	case unix.SYS_RECVFROM:
		return c.Args[3]&unix.MSG_WAITALL == 0
	case unix.SYS_RECVMSG:
		return c.Args[2]&unix.MSG_WAITALL == 0
	case unix.SYS_IO_GETEVENTS:
		return c.Args[1] <= 1 // events wanted
	case unix.SYS_IO_URING_ENTER:
		return uint32(c.Args[1]) == 0 && uint32(c.Args[2]) <= 1 // requests submitted, and events wanted
	}
	return slices.Contains(plainWaits, c.Number)
}
