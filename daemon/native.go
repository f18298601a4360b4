package daemon

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"golang.org/x/sys/unix"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/family"
	"nativehook/daemon/internal/gate"
	"nativehook/daemon/internal/record"
	"nativehook/daemon/internal/subject"
	"nativehook/hook"
	"nativehook/internal/formats/pb"
	"nativehook/internal/frames"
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
	atFile   *net.UnixListener // see listenAtFile; it may be nil

	board    *hook.Board // for a launch; nil if there is none
	injected string      // for the children of an attached process: our copy of their client
}

// socketName returns a name for a client to connect to, in the abstract namespace.
func socketName() string { return "nativehook-" + rand.Text() }

// listen serves every client that connects and is admitted, until the listener is closed.
func (l *nativeListener) listen(address string) (err error) {
	l.UnixListener, err = net.ListenUnix("unix", &net.UnixAddr{Name: address})
	if err != nil {
		return err
	}
	l.greeting.Go(func() { l.accept(l.UnixListener) })
	return nil
}

func (l *nativeListener) accept(from *net.UnixListener) {
	handshakes := gate.New() // not the loops' gate, so that a new process does not wait behind the busy ones
	acceptEach(from, l.session.warnf, func(conn *net.UnixConn) {
		l.greeting.Go(func() {
			defer conn.Close()
			pass := handshakes.Enter()
			defer pass.Leave()
			if peer, err := hook.Peer(conn); err == nil && l.admit(peer) && !l.session.isStopping() {
				l.greet(conn, peer, pass)
			}
		})
	})
}

func (s *Session) nativeOptions() hook.NativeOptions {
	return hook.NativeOptions{
		Config: s.config, Clock: s.options.Config.ClockID(), Times: s.files.First.WantsChanges(),
		CheckWalks: s.options.CheckWalks, WaitAtExit: s.options.LeakCheck, Census: !s.options.Config.NoCensus,
		TakesCounts: frames.KeepsStacks(s.config),
	}
}

func (l *nativeListener) greet(conn *net.UnixConn, peer *unix.Ucred, pass *gate.Pass) {
	s, pid := l.session, int(peer.Pid)
	info := subject.Describe(pid, pb.NativeClient, l.attached)
	user := access.OfPeer(peer)
	options := s.nativeOptions()
	options.Board = l.board
	pass.Leave() // until the client's hello, which may be slow to come
	options.Greeted = func(isForked bool) {
		pass.Reenter()
		if !isForked {
			s.family.Arrived(pid)
		}
	}
	client, err := hook.AcceptNative(conn, options)
	wasKilled := errors.Is(err, io.EOF) || errors.Is(err, unix.EPIPE) // before it had allocated
	switch {
	case err == nil:
		process := access.Process{PID: pid, User: user, Injected: l.injected}
		s.serveNative(client, process, info)
	case errors.Is(err, unix.EFBIG): // the ring counts as a file
		s.family.Refused(pid, info.Command, err.Error())
		s.fail(fmt.Errorf("process %d (%s) is not recorded: %w; raise `ulimit -f`", pid, info.Name, err))
	case !wasKilled:
		s.warnf("process %d (%s) is not recorded: %v", pid, info.Name, err)
		s.family.Refused(pid, info.Command, err.Error())
	}
}

func (s *Session) serveNative(client *hook.Native, process access.Process, info *pb.Process) *served {
	facts := subject.Facts{Process: process, Arch: client.Arch, Info: info, IsForked: client.IsForked}
	return s.serve(record.Target{Facts: facts, Client: client}, s.equipNative(client))
}

// watchFamily begins to look for the descendants that run unrecorded, unless the session does so already.
func (s *Session) watchFamily(isAttached bool) {
	if s.family == nil {
		s.family = family.Watch(family.Options{IsAttached: isAttached, List: s.listUnrecorded, Killed: s.endings.Reaped})
	}
}

// Close stops listening, and waits for the handshakes that are under way.
func (l *nativeListener) Close() error {
	defer l.greeting.Wait()
	if l.atFile != nil {
		_ = l.atFile.Close() // which removes the file
	}
	return l.UnixListener.Close()
}
