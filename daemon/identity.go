package daemon

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/procfs"
)

// An identity is whose rights a file is opened with. A root daemon must not read or
// write for a client what the client could not.
type identity struct {
	uid, gid uint32
	groups   []int
}

func identityOf(peer *unix.Ucred) identity {
	return identity{peer.Uid, peer.Gid, procfs.Numbers(int(peer.Pid), "Groups")}
}

// do runs a function with the identity's rights over files. Only root has rights to shed.
func (id identity) do(action func() error) error {
	if os.Geteuid() != 0 || id.uid == 0 {
		return action()
	}
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread() // for good: the thread ends with this goroutine, and its ids with it
		// Unlike package syscall's, these calls change one thread only.
		err := errors.Join(unix.Setgroups(id.groups), unix.Setfsgid(int(id.gid)), unix.Setfsuid(int(id.uid)))
		if now, _ := unix.SetfsuidRetUid(-1); err != nil || uint32(now) != id.uid { // setfsuid reports no failure
			result <- errors.Join(fmt.Errorf("cannot take on the rights of user %d", id.uid), err)
			return
		}
		result <- action()
	}()
	return <-result
}

func (id identity) open(open func() (*os.File, error)) (file *os.File, err error) {
	err = id.do(func() error {
		file, err = open()
		return err
	})
	return file, err
}

// openBelow opens a regular file by its absolute path below a root, such as a process's.
func (id identity) openBelow(root, path string) (*os.File, error) {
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
func (id identity) openLink(link string) (*os.File, error) {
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
