// Package inject loads our client into a running process, and takes its hooks out again.
//
// It stops one thread at a safe point and calls functions on it. The others run on.
package inject

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"nativehook/daemon/internal/access"
	"nativehook/hook"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/ptrace"
)

// injectedPrefix is INJECTED_PREFIX in the client's wire.h. /proc/self would lead nowhere once the main thread has exited.
const injectedPrefix = "/proc/thread-self/fd/./././"

// Check says why Attach would fail, or returns nil. It stops a thread for a moment, and loads nothing.
func Check(pid int) error { return inject(pid, func(*injection) error { return nil }) }

// Attach loads the client and gives its ring to serve, which must begin to drain it and
// return. It then turns the hooks on, and returns the client's number for this recording.
func Attach(pid int, options hook.NativeOptions, serve func(*hook.Native, access.Process)) (generation int, err error) {
	err = inject(pid, func(in *injection) error {
		generation, err = in.attach(options, serve)
		return err
	})
	return generation, err
}

func (in *injection) attach(options hook.NativeOptions, serve func(*hook.Native, access.Process)) (generation int, err error) {
	if err := in.loadClient(); err != nil {
		return 0, err
	}
	file, err := in.callClient(ptrace.SecondFile, "nativehook_prepare_v1")
	switch {
	case errors.Is(err, unix.EBUSY):
		return 0, errors.New("another nativehook is recording it")
	case errors.Is(err, unix.EAGAIN):
		return 0, fmt.Errorf("a thread is still logging for an earlier recording: %w", errNotNow)
	case errors.Is(err, unix.ENOTSUP):
		return 0, errOwnAllocator
	case err != nil:
		return 0, err
	}
	client, err := hook.OpenNative(in.descriptor(file), in.client.machine, options)
	if err != nil {
		return 0, err
	}
	client.OwnCode, _ = in.client.address("nativehook_attach_v1")
	daemon, bytes := os.Getpid(), client.SharedBytes()
	if procfs.InOtherPIDNamespace(in.pid) {
		daemon = 0
	}
	serve(client, access.Process{PID: in.pid, User: in.user, Injected: in.library})
	generation, err = in.callClient(ptrace.Plain, "nativehook_attach_v1", file, bytes, daemon)
	if errors.Is(err, unix.EACCES) {
		return 0, errors.New("it may not change the protection of its own memory, so its calls cannot be redirected")
	}
	return generation, err
}

// HasClient reports whether an attach has loaded a client into a process, or into the one that forked it.
func HasClient(pid int) bool { return mapsContain(pid, " /memfd:libnativehook-") }

func mapsContain(pid int, text string) bool {
	maps, _ := os.ReadFile(procfs.Path(liveThread(pid), "maps"))
	return strings.Contains(string(maps), text)
}

// Detach gives a process its own functions back. One that has ended needs nothing.
func Detach(pid, generation int) error {
	if !mapsContain(pid, " /memfd:nativehook ") {
		return nil // it has exited, or runs another program
	}
	err := inject(pid, func(in *injection) error {
		if in.client == nil {
			return nil
		}
		_, err := in.callClient(ptrace.Plain, "nativehook_detach_v1", generation)
		return err
	})
	if errors.Is(err, ptrace.ErrGone) {
		return nil
	}
	return err
}

// loadClient has the process load the library from a memfd, which needs no file that
// its user can read in its mount namespace.
func (in *injection) loadClient() error {
	if in.client != nil {
		return nil
	}
	image, err := os.ReadFile(in.library)
	if err != nil {
		return err
	}
	result, err := in.callLibc(ptrace.FirstFile, []string{"syscall"}, unix.SYS_MEMFD_CREATE, filepath.Base(in.library), unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	file := int(int32(result))
	if file < 0 {
		return errors.New("it cannot make a memfd: it may be out of descriptors, or forbidden to")
	}
	if err := fill(in.descriptor(file), image); err != nil {
		return err
	}
	// The loader would take a name that it has seen, from another build's attach, for that library.
	return in.open(fmt.Sprintf("%s%s%d", injectedPrefix, strings.Repeat("./", in.otherClients), file))
}

func fill(link string, image []byte) error {
	memfd, err := hook.OpenMemfd(link)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(memfd), "the client library")
	_, err = file.Write(image)
	return errors.Join(err, file.Close())
}

func (in *injection) open(path string) error {
	const bindNow = 2
	handle, err := in.callLibc(ptrace.Plain, []string{"dlopen", "__libc_dlopen_mode"}, path, bindNow)
	if err != nil {
		return err
	}
	if handle == 0 {
		address, _ := in.callLibc(ptrace.Plain, []string{"dlerror"})
		text := make([]byte, 256)
		_, _ = in.memory.ReadAt(text, int64(address))
		return fmt.Errorf("it cannot load our library, for which it needs /proc mounted: %q", unix.ByteSliceToString(text))
	}
	err = in.readMaps()
	if err == nil && in.client == nil {
		err = errors.New("our library is not in its maps")
	}
	return err
}

func (in *injection) descriptor(file int) string {
	return procfs.Path(in.thread.ID, fmt.Sprintf("fd/%d", file))
}
