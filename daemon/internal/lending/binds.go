package lending

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"nativehook/hook/client"
	"nativehook/internal/linux/deputy"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/openharmony/device"
)

// This file is the deputy.

var job = deputy.Job{Name: "lend", Work: serve}

func init() {
	runtime.LockOSThread() // so that no other goroutine takes the main thread into an app's namespace
	job.ServeIfAsked()
	runtime.UnlockOSThread()
}

// libraryLabel is the one under which SELinux lets every domain run a file.
const libraryLabel = "u:object_r:system_lib_file:s0"

// watches has, by pid, an inotify descriptor that tells when our copy is opened.
type watches map[int]int

func serve(link *deputy.Link) error {
	// The deputy of a daemon that was killed may still be removing binds, and must not find ours.
	turn, err := os.Open(device.ScratchDir)
	if err == nil {
		defer turn.Close()
		_ = unix.Flock(int(turn.Fd()), unix.LOCK_EX)
	}
	opened := watches{}
	if err := opened.answer(link); err != nil && len(opened) > 0 {
		time.Sleep(lastChance)
	}
	return removeAll()
}

// lastChance is for an app that a daemon has signalled just before it was killed. It would else load the stock client, for good.
const lastChance = time.Second

// answer returns after the last request, or with an error when the daemon is gone.
func (w watches) answer(link *deputy.Link) error {
	for {
		var r request
		if err := link.Receive(&r); err != nil || r.IsLast {
			return err
		}
		var a answer
		if r.WasOpened {
			a.WasOpened = w.hasEvent(r.PID)
		} else if err := w.bind(r.PID, r.Arch); err != nil {
			a.Error = err.Error()
		}
		if err := link.Send(a); err != nil {
			return err
		}
	}
}

func (w watches) hasEvent(pid int) bool {
	watch, isWatched := w[pid]
	if !isWatched {
		return false
	}
	waiting, _ := unix.IoctlGetInt(watch, unix.TIOCINQ)
	return waiting > 0
}

// openFolder opens the folder of a library as a process sees it. It follows no link, since the process may have made one.
func openFolder(pid int, library string) (int, error) {
	folder, err := unix.Open(procfs.Path(pid, "root"), unix.O_PATH|unix.O_CLOEXEC, 0)
	for name := range strings.SplitSeq(filepath.Dir(library)[1:], "/") {
		if err != nil {
			break
		}
		outer := folder
		folder, err = unix.Openat(outer, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		_ = unix.Close(outer)
	}
	return folder, err
}

func libraryIn(folder int) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", folder, device.ClientLibrary)
}

func (w watches) bind(pid int, arch string) error {
	library := device.This.LibraryFor(arch)
	folder, err := openFolder(pid, library)
	if err != nil {
		return fmt.Errorf("process %d cannot see %s: %w", pid, filepath.Dir(library), err)
	}
	defer unix.Close(folder)
	if !isSystems(folder, library) {
		return fmt.Errorf("process %d has a %s of its own", pid, filepath.Dir(library))
	}
	if device.IsLent(libraryIn(folder)) {
		return nil
	}
	switch device.ClientAt(libraryIn(folder)) {
	case device.NoClient:
		return fmt.Errorf("process %d has no %s to bind our client over", pid, library)
	case device.OwnClient:
		return nil
	}

	copied, err := copyClient(arch)
	if err != nil {
		return fmt.Errorf("copying our client to %s: %w", device.ScratchDir, err)
	}
	defer os.Remove(copied)
	w[pid], _ = unix.InotifyInit1(unix.IN_CLOEXEC) // without it, a refused load looks like an idle app
	_, _ = unix.InotifyAddWatch(w[pid], copied, unix.IN_OPEN)
	mount, err := unix.OpenTree(unix.AT_FDCWD, copied, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err == nil {
		defer unix.Close(mount)
		err = inNamespaceOf(pid, func() error {
			return unix.MoveMount(mount, "", folder, device.ClientLibrary, unix.MOVE_MOUNT_F_EMPTY_PATH)
		})
	}
	if err != nil {
		return fmt.Errorf("cannot bind our client over %s for process %d: %w; that takes a root shell and Linux 5.2, or else an image that has it installed", library, pid, err)
	}
	return nil
}

func copyClient(arch string) (path string, err error) {
	image, err := client.App.Image(arch)
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(device.ScratchDir, "nativehook-client-")
	if err != nil {
		return "", err
	}
	_, err = file.Write(image)
	_ = unix.Fsetxattr(int(file.Fd()), "security.selinux", []byte(libraryLabel), 0) // it fails where SELinux is off
	if err = errors.Join(err, file.Chmod(0o755), file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}

// inNamespaceOf runs work in a process's mount namespace, on a thread that ends with it.
func inNamespaceOf(pid int, work func() error) error {
	namespace, err := os.Open(procfs.Path(pid, "ns/mnt"))
	if err != nil {
		return err
	}
	defer namespace.Close()
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := unix.Unshare(unix.CLONE_FS)
		if err == nil {
			err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS)
		}
		if err == nil {
			err = work()
		}
		result <- err
	}()
	return <-result
}

// removeAll looks at every process, since one that was started meanwhile has inherited the bind.
// It looks again after each round that found one, for those that were started during that.
func removeAll() (err error) {
	for hasRemoved := true; hasRemoved; {
		hasRemoved, err = false, nil
		for _, pid := range procfs.IDs("/proc") {
			for _, library := range device.This.Libraries {
				removed, failure := remove(pid, library)
				hasRemoved = hasRemoved || removed
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}

func remove(pid int, library string) (removed bool, err error) {
	folder, err := openFolder(pid, library)
	if err != nil {
		return false, nil
	}
	defer unix.Close(folder)
	if !isSystems(folder, library) || !device.IsLent(libraryIn(folder)) || device.ClientAt(libraryIn(folder)) != device.OwnClient {
		return false, nil
	}
	err = inNamespaceOf(pid, func() error {
		if err := unix.Fchdir(folder); err != nil {
			return err
		}
		return unix.Unmount(device.ClientLibrary, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // an app that has loaded it keeps it
	})
	if _, gone := device.Find(pid); err != nil && gone == nil {
		return false, fmt.Errorf("our client stays bound over %s for process %d, until that ends: %w", library, pid, err)
	}
	return err == nil, nil
}

// SeesSystems reports whether a process looks for the hook library where we do.
func SeesSystems(place Place) bool {
	library := device.This.LibraryFor(place.Arch)
	folder, err := openFolder(place.PID, library)
	if err != nil {
		return false
	}
	defer unix.Close(folder)
	return isSystems(folder, library)
}

// isSystems reports whether a folder is the one that holds our own system's library, and not some container's.
func isSystems(folder int, library string) bool {
	var theirs, ours unix.Stat_t
	return unix.Fstat(folder, &theirs) == nil && unix.Stat(filepath.Dir(library), &ours) == nil && theirs.Dev == ours.Dev && theirs.Ino == ours.Ino
}
