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
	"sync"
	"time"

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
	variable := initVariable(usual)
	if given == "" && os.Getenv(variable) != "" {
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
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(copied), variable)
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return err
	}
	unixListener, isUnix := listener.(*net.UnixListener)
	if !isUnix {
		return errors.Join(fmt.Errorf("%s is no unix socket", variable), listener.Close())
	}
	s.UnixListener = unixListener
	return nil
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
	s.UnixListener, err = listenForEveryone(s.path)
	if err != nil {
		return errors.Unwrap(err)
	}
	s.bound, err = os.Lstat(s.path)
	if err != nil {
		return errors.Join(err, s.UnixListener.Close())
	}
	s.SetUnlinkOnClose(false)
	return nil
}

var umaskMutex sync.Mutex

// listenForEveryone makes a socket of mode 0666, since peers are judged by their credentials.
// It does so by the umask, because a device's policy may refuse chmod.
func listenForEveryone(path string) (*net.UnixListener, error) {
	umaskMutex.Lock()
	defer umaskMutex.Unlock()
	defer unix.Umask(unix.Umask(0o111))
	return net.ListenUnix("unix", &net.UnixAddr{Name: path})
}

func (s *socket) displaced() bool {
	if s.bound == nil {
		return false
	}
	now, err := os.Lstat(s.path)
	return err != nil || !os.SameFile(now, s.bound)
}

func (s *socket) Close() error {
	s.unlink()
	return s.UnixListener.Close()
}

func (s *socket) unlink() {
	if s.bound != nil && !s.displaced() {
		_ = os.Remove(s.path) // the next start copes with one that is left
	}
}

// closeAndTakeWaiting is Close, but returns the connections that had not been accepted yet.
func (s *socket) closeAndTakeWaiting() (waiting []*net.UnixConn, err error) {
	s.unlink()
	raw, err := s.SyscallConn()
	if err != nil {
		return nil, err
	}
	err = raw.Control(func(fd uintptr) {
		if s.bound != nil { // init's goes on listening, for our next start
			_ = unix.Shutdown(int(fd), unix.SHUT_RD) // refuses those that have found the path already
		}
		waiting = acceptWaiting(int(fd))
	})
	return waiting, errors.Join(err, s.UnixListener.Close())
}

// acceptWaiting empties the queue of a listener that does not block.
func acceptWaiting(listener int) (waiting []*net.UnixConn) {
	for {
		fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		if err != nil {
			return waiting
		}
		file := os.NewFile(uintptr(fd), "caller")
		conn, err := net.FileConn(file)
		_ = file.Close() // the connection has a copy
		if err == nil {
			waiting = append(waiting, conn.(*net.UnixConn))
		}
	}
}

// pollPeriod is how often something is looked at that cannot be waited for.
const pollPeriod = 100 * time.Millisecond

// acceptEach returns when the listener is closed.
func acceptEach(listener *net.UnixListener, warnf func(string, ...any), serve func(*net.UnixConn)) {
	for {
		conn, err := listener.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of descriptors, which may pass
			warnf("accepting a process: %v", err)
			time.Sleep(pollPeriod)
		default:
			serve(conn)
		}
	}
}
