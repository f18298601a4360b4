package inject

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
)

// injectedPrefix is INJECTED_PREFIX in the client's wire.h. /proc/self would lead nowhere once the main thread has exited.
const injectedPrefix = "/proc/thread-self/fd/./././"

// loadClient has the process load the library from a memfd, which needs no file that
// its user can read in its mount namespace.
func (in *injection) loadClient() error {
	if in.client != nil {
		return nil
	}
	image, err := os.ReadFile(in.Library)
	if err != nil {
		return err
	}
	result, err := in.callLibc(ptrace.FirstFile, []string{"syscall"}, unix.SYS_MEMFD_CREATE, filepath.Base(in.Library), unix.MFD_CLOEXEC)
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
