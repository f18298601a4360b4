package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"nativehook/configs"
	"nativehook/hook"
	"nativehook/internal/device"
	"nativehook/internal/procfs"
)

// ServerOptions say where stock clients connect, and which wire they speak.
type ServerOptions struct {
	// Socket is the path to bind. When empty it is the socket that init handed over, or else the stock path.
	Socket  string
	Release configs.Release
	Warn    func(message string) // for what concerns no session; called from any goroutine
}

// A Server owns the hook socket, and passes each stock client to the session that chose
// its process. While no client connects it only waits in accept.
type Server struct {
	options  ServerOptions
	listener *net.UnixListener
	bound    fs.FileInfo // nil when the socket is init's
	start    sync.Once
	callers  sync.WaitGroup

	mutex   sync.Mutex
	chosen  map[int]*choice // by pid, from the signal to the end of its recording
	awaited *choice         // the one name that the startup parameter holds
}

// initSocket names the descriptor that OpenHarmony's init has bound for a service.
const initSocket = "OHOS_SOCKET_hook_unix_socket"

// Listen opens the hook socket.
func Listen(options ServerOptions) (*Server, error) {
	s := &Server{options: options, chosen: map[int]*choice{}}
	var err error
	if number := os.Getenv(initSocket); number != "" && options.Socket == "" {
		s.options.Socket = device.HookSocket
		err = s.adopt(number)
	} else {
		s.options.Socket = cmp.Or(options.Socket, device.HookSocket)
		err = s.bind()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", s.options.Socket, err)
	}
	return s, nil
}

func (s *Server) adopt(number string) error {
	fd, err := strconv.Atoi(number)
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		return fmt.Errorf("%s is %q: %w", initSocket, number, err)
	}
	// Ours is a copy, so that the socket can be adopted again after a Close.
	unix.CloseOnExec(fd)
	if fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), initSocket)
	defer file.Close()
	listener, err := net.FileListener(file)
	if s.listener, _ = listener.(*net.UnixListener); err == nil && s.listener == nil {
		return errors.Join(fmt.Errorf("%s is no unix socket", initSocket), listener.Close())
	}
	return err
}

func (s *Server) bind() (err error) {
	path := s.options.Socket
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return errors.New("it exists and is not a socket")
		}
		if conn, err := net.DialTimeout("unix", path, time.Second); err == nil {
			_ = conn.Close()
			return errors.New("another daemon is listening there; a stock one ends with `param set hiviewdfx.hiprofiler.native_memoryd.start 0` or `hiprofiler_cmd -k`")
		}
		if err := os.Remove(path); err != nil {
			return errors.Unwrap(err)
		}
	}
	if s.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path}); err != nil {
		return errors.Unwrap(err)
	}
	if err = os.Chmod(path, 0o666); err == nil { // apps have users of their own
		s.bound, err = os.Lstat(path)
	}
	if err != nil {
		return errors.Join(err, s.listener.Close())
	}
	s.listener.SetUnlinkOnClose(false)
	return nil
}

// Displaced reports that the socket's path is no longer ours: a stock service takes it
// back whenever it starts. The recordings go on, but new ones need a new Server.
func (s *Server) Displaced() bool {
	if s.bound == nil {
		return false
	}
	now, err := os.Lstat(s.options.Socket)
	return err != nil || !os.SameFile(now, s.bound)
}

// Close stops listening, and returns when every client has been seen off. Stop the sessions first.
func (s *Server) Close() error {
	if s.bound != nil && !s.Displaced() {
		_ = os.Remove(s.options.Socket) // the next start copes with one that is left
	}
	defer s.callers.Wait()
	return s.listener.Close()
}

// open begins to accept. That waits for the first choice, so that a prompt client is not turned away.
func (s *Server) open() {
	s.start.Do(func() {
		s.callers.Go(func() {
			acceptEach(s.listener, s.warnf, func(conn *net.UnixConn) { s.callers.Go(func() { s.answer(conn) }) })
		})
	})
}

// acceptEach returns when the listener is closed.
func acceptEach(listener *net.UnixListener, warnf func(string, ...any), serve func(*net.UnixConn)) {
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, which may pass
			warnf("accepting a process: %v", err)
			time.Sleep(longestWait)
			continue
		}
		serve(conn)
	}
}

// answer returns when the client's recording has ended.
func (s *Server) answer(conn *net.UnixConn) {
	defer conn.Close()
	peer, err := hook.Peer(conn)
	if err != nil {
		return
	}
	process, err := device.Find(int(peer.Pid))
	if err != nil {
		return
	}
	caller, err := hook.GreetStock(conn, process)
	if err != nil {
		if !errors.Is(err, io.EOF) { // or someone only looked whether we listen
			s.warnf("process %d is not recorded: %v", peer.Pid, err)
		}
		return
	}
	c := s.claim(process)
	if c == nil {
		s.warnf("process %d (%s) connected, but no recording has chosen it", process.PID, procfs.Name(process.PID))
		caller.Dismiss(s.options.Release)
		return
	}
	c.of.release(c, c.of.session.serveStock(caller, s.options.Release, process, identityOf(peer), c.attached))
}

// claim returns the choice that a process answers, or nil.
func (s *Server) claim(process device.Process) *choice {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	c := s.chosen[process.PID]
	if c == nil && s.awaited != nil && procfs.Name(process.PID) == s.awaited.name {
		c = s.awaited
		c.process, s.chosen[process.PID] = process, c
		s.stopAwaiting()
	}
	if c == nil || c.process != process || c.connected {
		return nil
	}
	c.connected = true
	return c
}

// stopAwaiting needs the mutex.
func (s *Server) stopAwaiting() {
	if err := device.This.ClearStartup(); err != nil && !errors.Is(err, device.ErrNotOpenHarmony) {
		s.awaited.of.session.warnf("%v", err)
	}
	s.awaited = nil
}

func (s *Server) warnf(format string, args ...any) {
	if s.options.Warn != nil {
		s.options.Warn(fmt.Sprintf(format, args...))
	}
}
