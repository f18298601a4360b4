package access

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// This file opens files for a recorded process. Where we can, we take on its user's rights and
// let the kernel decide. Under a device's init we cannot, and so read the modes ourselves.

// The bits of a mode, as they are for others.
const (
	mayRead   = 0o4
	maySearch = 0o1
)

// allows reads a file's mode as the kernel would for this identity.
func (id Identity) allows(stat *unix.Stat_t, right uint32) error {
	mode := stat.Mode
	switch {
	case stat.Uid == id.UID:
		mode >>= 6
	case stat.Gid == id.GID || slices.Contains(id.Groups, int(stat.Gid)):
		mode >>= 3
	}
	if mode&right == 0 {
		return unix.EACCES
	}
	return nil
}

// openBelow opens a regular file by its absolute path below a root, such as a process's.
func (id Identity) openBelow(root, path string) (*os.File, error) {
	if !id.needsOwnChecks() {
		return id.openBelowAsKernelAllows(root, path)
	}
	w := walker{judge: func(dir, _ *unix.Stat_t) error { return id.allows(dir, maySearch) }}
	handle, err := w.walk(root, path)
	if err != nil {
		return nil, err
	}
	defer unix.Close(handle)
	return id.reopen(handle, path)
}

func (id Identity) openBelowAsKernelAllows(root, path string) (file *os.File, err error) {
	dir, err := unix.Open(root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(dir)
	err = id.Do(func() error {
		handle, err := unix.Openat(dir, "./"+path, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(handle)
		file, err = reopenRegular(handle, path)
		return err
	})
	return file, err
}

// openLink opens the regular file that a path in /proc stands for. The path is followed
// with our own rights, and the file then opened with the identity's.
func (id Identity) openLink(link string) (*os.File, error) {
	handle, err := unix.Open(link, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(handle)
	return id.reopen(handle, link)
}

// reopen opens for reading the file of an O_PATH handle, if the identity may read it.
func (id Identity) reopen(handle int, name string) (file *os.File, err error) {
	if !id.needsOwnChecks() {
		err = id.Do(func() error {
			file, err = reopenRegular(handle, name)
			return err
		})
		return file, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(handle, &stat); err != nil {
		return nil, err
	}
	if err := id.allows(&stat, mayRead); err != nil {
		return nil, err
	}
	return reopenRegular(handle, name)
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
