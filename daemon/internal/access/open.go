package access

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/procfs"
)

// OpenMemory opens a process's memory for reading.
func (id Identity) OpenMemory(pid int) (*os.File, error) {
	return id.open(func() (*os.File, error) { return os.Open(procfs.Path(pid, "mem")) })
}

func (id Identity) open(open func() (*os.File, error)) (file *os.File, err error) {
	err = id.Do(func() error {
		file, err = open()
		return err
	})
	return file, err
}

// openBelow opens a regular file by its absolute path below a root, such as a process's.
func (id Identity) openBelow(root, path string) (*os.File, error) {
	dir, err := unix.Open(root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(dir)
	return id.open(func() (*os.File, error) {
		handle, err := unix.Openat(dir, "./"+path, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		defer unix.Close(handle)
		return reopenRegular(handle, path)
	})
}

// openLink opens the regular file that a link in /proc stands for. The link is followed
// with our own rights, and the file then opened with the identity's.
func (id Identity) openLink(link string) (*os.File, error) {
	handle, err := unix.Open(link, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(handle)
	return id.open(func() (*os.File, error) { return reopenRegular(handle, link) })
}

// reopenRegular looks before it opens, since opening a device or a pipe can block or act.
func reopenRegular(handle int, name string) (*os.File, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(handle, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, errors.New("not a regular file")
	}
	fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", handle), unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
