package daemon

import (
	"crypto/rand"
	"errors"
	"io"
	"net"
	"sync"

	"golang.org/x/sys/unix"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/record"
	"nativehook/hook"
)

// ResolveNative resolves a config for our own client. What it leaves unsaid is chosen
// for exactness; unless it came from a file, that includes a ring sized for speed.
func ResolveNative(config *configs.Config, fromFile bool) (*configs.Config, error) {
	return config.ResolveForRecording(configs.Target{Native: true}, fromFile)
}

// A nativeListener admits native clients to a session.
type nativeListener struct {
	*net.UnixListener
	session  *Session
	attached string
	admit    func(*unix.Ucred) bool
	greeting sync.WaitGroup
}

// socketName returns a name for a client to connect to, in the abstract namespace.
func socketName() string { return "nativehook-" + rand.Text() }

// listenNative serves every client that connects and is admitted, until it is closed.
func (s *Session) listenNative(address, attached string, admit func(*unix.Ucred) bool) (*nativeListener, error) {
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
	if err != nil {
		return nil, err
	}
	l := &nativeListener{UnixListener: socket, session: s, attached: attached, admit: admit}
	l.greeting.Go(l.accept)
	return l, nil
}

func (l *nativeListener) accept() {
	acceptEach(l.UnixListener, l.session.warnf, func(conn *net.UnixConn) {
		l.greeting.Go(func() {
			defer conn.Close()
			if peer, err := hook.Peer(conn); err == nil && l.admit(peer) && !l.session.isStopping() {
				l.greet(conn, peer)
			}
		})
	})
}

func (s *Session) nativeOptions() hook.NativeOptions {
	return hook.NativeOptions{
		Config: s.config, Clock: s.options.Config.ClockID(), Times: s.files.First.WantsChanges(),
		CheckWalks: s.options.CheckWalks, WaitAtExit: s.options.LeakCheck, Census: !s.options.Config.NoCensus,
	}
}

func (l *nativeListener) greet(conn *net.UnixConn, peer *unix.Ucred) {
	s, pid := l.session, int(peer.Pid)
	info, user := record.Describe(pid, "native", l.attached), access.OfPeer(peer)
	client, err := hook.AcceptNative(conn, s.nativeOptions())
	switch {
	case err == nil:
		s.serve(record.Target{Process: access.Process{PID: pid, User: user}, Client: client, Arch: client.Arch, Info: info})
	case !errors.Is(err, io.EOF) && !errors.Is(err, unix.EPIPE): // or it was killed before it allocated
		s.warnf("process %d (%s) is not recorded: %v", pid, info.Name, err)
	}
}

// Close stops listening, and waits for the handshakes that are under way.
func (l *nativeListener) Close() error {
	defer l.greeting.Wait()
	return l.UnixListener.Close()
}
