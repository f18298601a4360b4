// Package ohos makes a machine look like OpenHarmony to our in-app client, for the tests and the benchmark:
// a root folder of its own, a stand-in for the C library's hook loader, and one for appspawn.
package ohos

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// A Root is where a device's processes run. The zero one is this machine's own, as on the virtual device.
type Root struct {
	dir  string      // as this process reaches it
	jobs chan func() // run on a thread that is inside it
}

// ownFolders are those that a Root does not share with this machine.
var ownFolders = []string{"/system", "/data/local/tmp", "/mnt", "/dev/unix/socket"}

// NewRoot makes a Root in a private mount namespace, at an empty folder that stays empty outside it. It takes root.
func NewRoot(mountPoint string) (*Root, error) {
	r := &Root{jobs: make(chan func())}
	entered := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the namespace
		r.dir = fmt.Sprintf("/proc/%d/task/%d/root", os.Getpid(), unix.Gettid())
		err := enter(mountPoint)
		entered <- err
		if err != nil {
			return
		}
		for job := range r.jobs {
			job()
		}
	}()
	return r, <-entered
}

func enter(root string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", root, "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	var errs []error
	for _, folder := range ownFolders {
		errs = append(errs, os.MkdirAll(root+folder, 0o755))
	}
	shared, _ := filepath.Glob("/*")
	for _, path := range slices.Concat(shared, []string{"/dev/null", "/dev/urandom"}) {
		errs = append(errs, share(path, root+path))
	}
	return errors.Join(append(errs, unix.Chroot(root), unix.Chdir("/"))...)
}

func share(path, inside string) error {
	info, err := os.Stat(path)
	if _, missing := os.Lstat(inside); missing == nil || err != nil {
		return nil
	}
	if target, err := os.Readlink(path); err == nil {
		return os.Symlink(target, inside)
	}
	if info.IsDir() {
		err = os.Mkdir(inside, 0o755)
	} else {
		err = os.WriteFile(inside, nil, 0o644)
	}
	return errors.Join(err, unix.Mount(path, inside, "", unix.MS_BIND|unix.MS_REC, ""))
}

// Path returns the name by which this process reaches a file of the Root.
func (r *Root) Path(inside string) string { return r.dir + inside }

// Start starts a command inside the Root.
func (r *Root) Start(cmd *exec.Cmd) error {
	if r.jobs == nil {
		return cmd.Start()
	}
	started := make(chan error)
	r.jobs <- func() { started <- cmd.Start() }
	return <-started
}

// Close lets the namespace end with its last process.
func (r *Root) Close() { close(r.jobs) }
