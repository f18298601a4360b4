package access

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"nativehook/internal/openharmony/device"
)

// maxLinks is the kernel's own limit for one path.
const maxLinks = 40

// A walker follows a path one name at a time, as the kernel does, so that every
// directory and link on the way can be judged.
type walker struct {
	// judge sees each directory before a name is looked up in it, and then what that name stands for.
	judge func(dir, entry *unix.Stat_t) error

	dirs  []int // from the root down to where the walk is
	links int
}

// walk returns an O_PATH handle of the file at a path. Links and ".." stay below the root.
func (w *walker) walk(root, path string) (handle int, err error) {
	handle, err = unix.Open(root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	w.dirs = []int{handle}
	defer w.climbTo(0)
	if err := w.follow(path); err != nil {
		return -1, err
	}
	last := len(w.dirs) - 1
	handle, w.dirs = w.dirs[last], w.dirs[:last]
	return handle, nil
}

func (w *walker) follow(path string) error {
	if strings.HasPrefix(path, "/") {
		w.climbTo(1)
	}
	for name := range strings.SplitSeq(path, "/") {
		switch name {
		case "", ".":
		case "..":
			w.climbTo(max(1, len(w.dirs)-1))
		default:
			if err := w.enter(name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *walker) enter(name string) error {
	parent := w.dirs[len(w.dirs)-1]
	handle, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	w.dirs = append(w.dirs, handle)
	dir, err := examine(parent)
	if err != nil {
		return err
	}
	entry, err := examine(handle)
	if err != nil {
		return err
	}
	if err := w.judge(&dir, &entry); err != nil {
		return err
	}
	if entry.Mode&unix.S_IFMT == unix.S_IFLNK {
		return w.followLink(handle)
	}
	return nil
}

// examine is fstat. But a device's policy lets the daemon pass through /system, /data and the like
// without looking at them. Such a directory is the system's own, so it is taken for root's, and open to all.
func examine(handle int) (stat unix.Stat_t, err error) {
	err = unix.Fstat(handle, &stat)
	if errors.Is(err, unix.EACCES) && device.InDaemonDomain() && isDirectory(handle) {
		return unix.Stat_t{Mode: unix.S_IFDIR | 0o755}, nil
	}
	return stat, err
}

func isDirectory(handle int) bool {
	itself, err := unix.Openat(handle, ".", unix.O_PATH|unix.O_CLOEXEC, 0)
	return err == nil && unix.Close(itself) == nil
}

func (w *walker) followLink(link int) error {
	w.links++
	if w.links > maxLinks {
		return unix.ELOOP
	}
	target := make([]byte, unix.PathMax)
	length, err := unix.Readlinkat(link, "", target)
	if err != nil {
		return err
	}
	w.climbTo(len(w.dirs) - 1)
	return w.follow(string(target[:length]))
}

// climbTo closes all but so many of the directories.
func (w *walker) climbTo(depth int) {
	for _, dir := range w.dirs[depth:] {
		_ = unix.Close(dir)
	}
	w.dirs = w.dirs[:depth]
}
