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
	"nativehook/daemon/internal/arming"
	"nativehook/daemon/internal/lending"
	"nativehook/hook"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/openharmony/device"
)

// HookSocketOptions say where apps connect, and which wire their stock clients speak.
type HookSocketOptions struct {
	// Socket is the path to bind. When empty it is the socket that init handed over, or else the stock path.
	Socket  string
	Release configs.Release      // 0 if it is not known, and then only our own client can be used
	Warn    func(message string) // for what concerns no session; called from any goroutine

	unchosen func(device.Process) // may yet choose a process that has connected by itself
}

// A HookSocket owns the hook socket, and passes each client to the session that chose
// its process. While no client connects it only waits in accept.
type HookSocket struct {
	options HookSocketOptions
	socket  *socket
	clients *arming.Clients
	lender  lending.Lender
	start   sync.Once
	callers sync.WaitGroup
	// onlyDebuggable says that the stock daemon would refuse any other process.
	onlyDebuggable bool

	mutex   sync.Mutex
	chosen  map[int]*choice // by pid, from the signal to the end of its recording
	awaited *choice         // the one name that the startup parameter holds
	held    string          // or the name that it holds for every start, while a config directory says so
}

// OpenHookSocket opens the hook socket.
func OpenHookSocket(options HookSocketOptions) (*HookSocket, error) {
	socket, err := openSocket(options.Socket, device.HookSocket)
	if errors.Is(err, errListening) {
		return nil, fmt.Errorf("%w; %s", err, device.EndStockDaemon)
	}
	if err != nil {
		return nil, err
	}
	s := &HookSocket{options: options, socket: socket, clients: arming.New(options.Release), chosen: map[int]*choice{}}
	s.lender.Warn = options.Warn
	s.onlyDebuggable = options.Release != configs.Release41 && device.This.IsUserBuild()
	return s, nil
}

// checkSignature refuses what the stock daemon does. Like that, it lets the system's own requests over binder record any process.
func (s *HookSocket) checkSignature(process device.Process, session *Session) error {
	isForSystem := session.options.owner != nil && session.options.owner.IsSystem
	if !s.onlyDebuggable || isForSystem || process.IsDebuggable() {
		return nil
	}
	return fmt.Errorf("process %d (%s) is not an app that is signed for debugging, and a user build lets no other be recorded", process.PID, procfs.Name(process.PID))
}

// Displaced reports that the socket's path is no longer ours: a stock service takes it
// back whenever it starts. The recordings go on, but new ones need a new HookSocket.
func (s *HookSocket) Displaced() bool { return s.socket.displaced() }

// Close stops listening, and returns when every client has been seen off. Stop the sessions first.
func (s *HookSocket) Close() error {
	s.clients.AwaitStragglers()
	// A connection that is closed unread kills its app with SIGPIPE, so each waiting one gets an answer.
	waiting, err := s.socket.closeAndTakeWaiting()
	for _, conn := range waiting {
		s.callers.Go(func() { s.answer(conn) })
	}
	s.callers.Wait()
	s.clients.Disarm()
	return err
}

// open begins to accept. That waits for the first choice, so that a prompt client is not turned away.
func (s *HookSocket) open() {
	answer := func(conn *net.UnixConn) { s.callers.Go(func() { s.answer(conn) }) }
	s.start.Do(func() {
		s.callers.Go(func() { acceptEach(s.socket.UnixListener, s.warnf, answer) })
	})
}

// strangerLimit is how long a process that we did not call for may take over its greeting.
// Anyone can connect, and must not be able to hold up our exit for long.
const strangerLimit = 2 * time.Second

// answer returns when the client's recording has ended.
func (s *HookSocket) answer(conn *net.UnixConn) {
	defer conn.Close()
	peer, err := hook.Peer(conn)
	if err != nil {
		return
	}
	process, err := device.Find(int(peer.Pid))
	if err != nil {
		return
	}
	wasSignalled, hangUp := s.clients.Connected(process)
	defer hangUp()
	caller, err := greet(conn, process, wasSignalled)
	if errors.Is(err, io.EOF) { // someone only looked whether we listen
		return
	}
	if err != nil {
		s.warnf("process %d is not recorded: %v", peer.Pid, err)
		return
	}

	c := s.claim(process)
	if c == nil && s.options.unchosen != nil {
		s.options.unchosen(process)
		c = s.claim(process)
	}
	if c == nil {
		if !wasSignalled && caller != nil { // or else its recording has just ended, and has said so
			s.warnf("process %d (%s) connected, but no recording has chosen it", process.PID, procfs.Name(process.PID))
		}
		s.dismiss(caller)
		return
	}
	s.callers.Go(c.loan.Return)
	c.of.release(c, s.serve(c, conn, caller, access.OfPeer(peer)))
}

// serve records a client to its end. Its error says why nothing could be recorded.
func (s *HookSocket) serve(c *choice, conn *net.UnixConn, caller *hook.StockCaller, user access.Identity) error {
	session := c.of.session
	refuse := func(reason string, err error) error {
		s.dismiss(caller)
		session.listUnrecorded(c.process.PID, c.command, reason)
		return err
	}
	if isOwn := caller == nil; isOwn != session.options.InApp {
		return refuse("it has the other client", otherClientError(c.process, session.options.InApp))
	}
	if err := s.checkSignature(c.process, session); err != nil {
		return refuse("it is not signed for debugging", err)
	}
	if !session.admit() {
		return refuse("its client connected too late", fmt.Errorf("process %d connected only as the recording ended", c.process.PID))
	}
	defer session.processes.Done()
	if caller == nil {
		return session.serveInApp(conn, c, user)
	}
	return session.serveStock(caller, s, c, user)
}

// dismiss sees a stock client off. Ours needs only the end of its connection.
func (s *HookSocket) dismiss(caller *hook.StockCaller) {
	if caller != nil {
		caller.Dismiss(s.options.Release)
	}
}

// greet returns nil for our own client, whose greeting is left for its handshake.
func greet(conn *net.UnixConn, process device.Process, wasSignalled bool) (*hook.StockCaller, error) {
	isStranger := !wasSignalled && !process.HasClientLoaded()
	if isStranger {
		timer := time.AfterFunc(strangerLimit, func() { _ = conn.Close() })
		defer timer.Stop()
	}
	if hook.IsOwnCaller(conn) {
		return nil, nil
	}
	return hook.GreetStock(conn, process)
}

// claim returns the choice that a process answers, or nil.
func (s *HookSocket) claim(process device.Process) *choice {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	c := s.chosen[process.PID]
	if c == nil && s.awaited != nil && procfs.Name(process.PID) == s.awaited.name {
		c = s.awaited
		c.process = process
		s.chosen[process.PID] = c
		s.stopAwaiting()
	}
	if c == nil || c.process != process || c.connected {
		return nil
	}
	c.connected = true
	return c
}

func (s *HookSocket) warnf(format string, args ...any) {
	s.options.Warn(fmt.Sprintf(format, args...))
}
