package hook

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	ashmemSetName = 0x41007701
	ashmemSetSize = 0x40007703 | uint(unsafe.Sizeof(uintptr(0)))<<16
)

// sharedBlock prefers ashmem, which a device's SELinux policy lets every app map. Its
// size is fixed by our own mapping of it.
func sharedBlock(name string, size int) (int, error) {
	fd, err := unix.Open("/dev/ashmem", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return sealedMemory(name, size)
	}
	var field [256]byte
	copy(field[:], name)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), ashmemSetName, uintptr(unsafe.Pointer(&field))); errno != 0 {
		err = errno
	} else {
		err = unix.IoctlSetInt(fd, ashmemSetSize, size)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, fmt.Errorf("making %d bytes of ashmem: %w", size, err)
	}
	return fd, nil
}
