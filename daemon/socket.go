package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"nativehook/internal/openharmony/device"
)

var errListening = errors.New("another daemon is listening there")

// A socket listens at a path, for every user.
type socket struct {
	*net.UnixListener
	path  string
	bound fs.FileInfo // nil when the socket is init's
}

// initVariable names the descriptor that OpenHarmony's init has bound at a path for a service.
func initVariable(path string) string { return "OHOS_SOCKET_" + filepath.Base(path) }

// openSocket binds the path given. Without one it takes the usual path's socket from init, or else binds that.
func openSocket(given, usual string) (s *socket, err error) {
	s = &socket{path: cmp.Or(given, usual)}
	if variable := initVariable(usual); given == "" && os.Getenv(variable) != "" {
		err = s.adopt(variable)
	} else {
		err = s.bind()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", s.path, err)
	}
	return s, nil
}

func (s *socket) adopt(variable string) error {
	fd, err := strconv.Atoi(os.Getenv(variable))
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		return fmt.Errorf("%s is %q: %w", variable, os.Getenv(variable), err)
	}
	// Ours is a copy, so that the socket can be adopted again after a Close.
	unix.CloseOnExec(fd)
	if fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), variable)
	defer file.Close()
	listener, err := net.FileListener(file)
	if s.UnixListener, _ = listener.(*net.UnixListener); err == nil && s.UnixListener == nil {
		return errors.Join(fmt.Errorf("%s is no unix socket", variable), listener.Close())
	}
	return err
}

// removeStale frees a path of the socket that a killed daemon has left.
func removeStale(path string) error {
	switch info, err := os.Lstat(path); {
	case err != nil:
		return nil
	case info.Mode().Type() != fs.ModeSocket:
		return errors.New("it exists and is not a socket")
	case device.IsListening(path):
		return errListening
	}
	return unix.Unlink(path)
}

func (s *socket) bind() (err error) {
	if err := removeStale(s.path); err != nil {
		return err
	}
	if s.UnixListener, err = net.ListenUnix("unix", &net.UnixAddr{Name: s.path}); err != nil {
		return errors.Unwrap(err)
	}
	if err = os.Chmod(s.path, 0o666); err == nil { // peers are judged by their credentials
		s.bound, err = os.Lstat(s.path)
	}
	if err != nil {
		return errors.Join(err, s.UnixListener.Close())
	}
	s.SetUnlinkOnClose(false)
	return nil
}

func (s *socket) displaced() bool {
	if s.bound == nil {
		return false
	}
	now, err := os.Lstat(s.path)
	return err != nil || !os.SameFile(now, s.bound)
}

func (s *socket) Close() error {
	if s.bound != nil && !s.displaced() {
		_ = os.Remove(s.path) // the next start copes with one that is left
	}
	return s.UnixListener.Close()
}
