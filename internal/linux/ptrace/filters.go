package ptrace

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// SeccompFilters returns the thread's filters. It takes CAP_SYS_ADMIN, and no filter on this process.
func (t *Thread) SeccompFilters() (filters [][]unix.SockFilter, err error) {
	for {
		program := make([]unix.SockFilter, unix.BPF_MAXINSNS)
		length, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SECCOMP_GET_FILTER,
			uintptr(t.ID), uintptr(len(filters)), uintptr(unsafe.Pointer(&program[0])), 0, 0)
		if errors.Is(errno, unix.ENOENT) {
			return filters, nil
		}
		if errno != 0 {
			return nil, failure(errno)
		}
		filters = append(filters, program[:length])
	}
}
