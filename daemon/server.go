package daemon

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/hook"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/openharmony/device"
)

// ServerOptions say where stock clients connect, and which wire they speak.
type ServerOptions struct {
	// Socket is the path to bind. When empty it is the socket that init handed over, or else the stock path.
	Socket  string
	Release configs.Release
	Warn    func(message string) // for what concerns no session; called from any goroutine

	unchosen func(device.Process) // may yet choose a process that has connected by itself
}

// A Server owns the hook socket, and passes each stock client to the session that chose
// its process. While no client connects it only waits in accept.
type Server struct {
	options ServerOptions
	socket  *socket
	start   sync.Once
	callers sync.WaitGroup

	mutex   sync.Mutex
	chosen  map[int]*choice // by pid, from the signal to the end of its recording
	awaited *choice         // the one name that the startup parameter holds
	held    string          // or the name that it holds for every start, while a config directory says so
}

// Listen opens the hook socket.
func Listen(options ServerOptions) (*Server, error) {
	socket, err := openSocket(options.Socket, device.HookSocket)
	if err != nil {
		if errors.Is(err, errListening) {
			err = fmt.Errorf("%w; %s", err, device.EndStockDaemon)
		}
		return nil, err
	}
	return &Server{options: options, socket: socket, chosen: map[int]*choice{}}, nil
}

// Displaced reports that the socket's path is no longer ours: a stock service takes it
// back whenever it starts. The recordings go on, but new ones need a new Server.
func (s *Server) Displaced() bool { return s.socket.displaced() }

// Close stops listening, and returns when every client has been seen off. Stop the sessions first.
func (s *Server) Close() error {
	defer s.callers.Wait()
	return s.socket.Close()
}

// open begins to accept. That waits for the first choice, so that a prompt client is not turned away.
func (s *Server) open() {
	s.start.Do(func() {
		s.callers.Go(func() {
			acceptEach(s.socket.UnixListener, s.warnf, func(conn *net.UnixConn) { s.callers.Go(func() { s.answer(conn) }) })
		})
	})
}

// pollPeriod is how often something is looked at that cannot be waited for.
const pollPeriod = 100 * time.Millisecond

// acceptEach returns when the listener is closed.
func acceptEach(listener *net.UnixListener, warnf func(string, ...any), serve func(*net.UnixConn)) {
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, which may pass
			warnf("accepting a process: %v", err)
			time.Sleep(pollPeriod)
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
	if c == nil && s.options.unchosen != nil {
		s.options.unchosen(process)
		c = s.claim(process)
	}
	if c == nil {
		s.warnf("process %d (%s) connected, but no recording has chosen it", process.PID, procfs.Name(process.PID))
		caller.Dismiss(s.options.Release)
		return
	}
	c.of.release(c, c.of.session.serveStock(caller, s.options.Release, process, access.OfPeer(peer), c.attached))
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

// hold keeps a name in the startup parameter, so that each such process connects as it starts. "" ends that.
func (s *Server) hold(name string) (err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch {
	case name == s.held:
		return nil
	case s.awaited != nil:
		return fmt.Errorf("cannot wait for %s beside %s: %w", name, s.awaited.name, ErrStartupTaken)
	case name == "":
		err = device.This.ClearStartup()
	default:
		err = device.This.HookAtStartup(name)
	}
	if err == nil {
		s.held = name
		s.open()
	}
	return err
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
