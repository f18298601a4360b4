package daemon

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"nativehook/hook"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/ptrace"
	"nativehook/unwind"
)

// injectedPrefix is INJECTED_PREFIX in the client's wire.h.
const injectedPrefix = "/proc/self/fd/./././"

// An Attachment is a running process that a session has loaded our client into.
type Attachment struct {
	// Ended is closed when its recording is complete.
	Ended <-chan struct{}

	pid        int
	generation int // the client's number for this recording
}

// Attach starts to record a running process. It may be called before Begin.
func (s *Session) Attach(pid int) (*Attachment, error) {
	a := &Attachment{pid: pid}
	err := inject(pid, func(in *injection) error { return a.start(s, in) })
	if err != nil {
		return nil, fmt.Errorf("cannot attach to process %d: %w", pid, err)
	}
	return a, nil
}

func (a *Attachment) start(s *Session, in *injection) error {
	if err := in.loadClient(); err != nil {
		return err
	}
	file, err := in.callClient("nativehook_prepare_v1")
	switch {
	case errors.Is(err, unix.EBUSY):
		return errors.New("another nativehook is recording it")
	case errors.Is(err, unix.EAGAIN):
		return fmt.Errorf("a thread is still logging for an earlier recording: %w", errNotNow)
	case errors.Is(err, unix.ENOTSUP):
		return errOwnAllocator
	case err != nil:
		return err
	}
	client, err := hook.OpenNative(in.descriptor(file), in.client.machine, s.nativeOptions())
	if err != nil {
		return errors.Join(err, in.close(file))
	}
	client.OwnCode, _ = in.client.address("nativehook_attach_v1")
	daemon, bytes := os.Getpid(), client.SharedBytes()
	if inOtherPIDNamespace(a.pid) {
		daemon = 0
	}
	served := s.serve(target{client: client, pid: a.pid, user: in.user, arch: client.Arch, info: describe(a.pid, "native", "ptrace"), injected: in.library})
	ended := make(chan struct{})
	a.Ended = ended
	go func() {
		defer close(ended)
		for range served { // a fault of the client is in the trace already
			return
		}
	}()
	if a.generation, err = in.callClient("nativehook_attach_v1", file, bytes, daemon); errors.Is(err, unix.EACCES) {
		return errors.New("it may not change the protection of its own memory, so its calls cannot be redirected")
	}
	return err
}

// Detach gives the process its own functions back. Call it once the session has finished.
func (a *Attachment) Detach() error {
	if maps, _ := os.ReadFile(procfs.Path(liveThread(a.pid), "maps")); !strings.Contains(string(maps), " /memfd:nativehook ") {
		return nil // it has exited, or runs another program
	}
	err := inject(a.pid, func(in *injection) error {
		if in.client == nil {
			return nil
		}
		_, err := in.callClient("nativehook_detach_v1", a.generation)
		return err
	})
	if err != nil && !errors.Is(err, ptrace.ErrGone) {
		return fmt.Errorf("process %d keeps our hooks, which now only pass its calls on: %w", a.pid, err)
	}
	return nil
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
	result, err := in.callLibc([]string{"syscall"}, unix.SYS_MEMFD_CREATE, filepath.Base(in.library), unix.MFD_CLOEXEC)
	file := int(int32(result))
	if err != nil {
		return err
	} else if file < 0 {
		return errors.New("it cannot make a memfd: it may be out of descriptors, or forbidden to")
	}
	ours, err := hook.OpenMemfd(in.descriptor(file))
	if err == nil {
		copied := os.NewFile(uintptr(ours), "the client library")
		_, err = copied.Write(image)
		err = errors.Join(err, copied.Close())
	}
	if err == nil {
		// The loader would take a name that it has seen, from another build's attach, for that library.
		err = in.open(fmt.Sprintf("%s%s%d", injectedPrefix, strings.Repeat("./", in.otherClients), file))
	}
	return errors.Join(err, in.close(file))
}

func (in *injection) open(path string) error {
	const bindNow = 2
	handle, err := in.callLibc([]string{"dlopen", "__libc_dlopen_mode"}, path, bindNow)
	if err != nil {
		return err
	}
	if handle == 0 {
		address, _ := in.callLibc([]string{"dlerror"})
		text := make([]byte, 256)
		_, _ = in.memory.ReadAt(text, int64(address))
		return fmt.Errorf("it cannot load our library, for which it needs /proc mounted: %q", unix.ByteSliceToString(text))
	}
	if err = in.readMaps(); err == nil && in.client == nil {
		err = errors.New("our library is not in its maps")
	}
	return err
}

func (in *injection) descriptor(file int) string {
	return procfs.Path(in.caller.Thread.ID, fmt.Sprintf("fd/%d", file))
}

// close is not libc's, which is a cancellation point.
func (in *injection) close(file int) error {
	_, err := in.callLibc([]string{"syscall"}, unix.SYS_CLOSE, file)
	return err
}

func isInjected(m unwind.Mapping, library string) bool {
	return library != "" && m.Path == "/memfd:"+filepath.Base(library)
}

// openMapped takes an injected client from our own copy, since only root could open its memfd.
func (p *process) openMapped(m unwind.Mapping) (*os.File, error) {
	if isInjected(m, p.injected) {
		return os.Open(p.injected)
	}
	return openMapped(p.pid, p.user, m)
}
