package daemon

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"nativehook/hook"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/ptrace"
	"nativehook/internal/linux/runtimes"
	"nativehook/internal/live"
)

// A Launch is a program that runs under a session, with all its descendants.
type Launch struct {
	// Exited delivers the status of the program itself.
	Exited <-chan syscall.WaitStatus
	// AllExited is closed when no descendant is left either.
	AllExited <-chan struct{}

	listener *nativeListener
	mutex    sync.Mutex
	pid      int // 0 once it is reaped, when the number may be reused
}

// Launch starts a program with our client preloaded, and begins the session. The
// program has our descriptors and process group. This process adopts its orphans, and
// must start no other child.
func (s *Session) Launch(program *Program) (*Launch, error) {
	s.scripts.TurnedOn = program.ScriptFrames
	name, self := launchSocketName(filepath.Dir(program.client)), os.Getpid()
	listener := &nativeListener{session: s, attached: "launch"}
	listener.admit = func(peer *unix.Ucred) bool { return procfs.IsDescendant(int(peer.Pid), self) }
	listener.board, _ = hook.NewBoard() // where that cannot be made, no ring can, and the handshake says why
	s.watchFamily(false)
	s.family.AddRoot(self, listener.board)
	if err := listener.listen("@" + name); err != nil {
		return nil, err
	}
	listener.listenAtFile(name)
	// Without this, a program that daemonizes would look finished. Emulators lack it.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	attributes := &syscall.ProcAttr{Env: program.environment(name), Files: []uintptr{0, 1, 2}}
	pid, err := syscall.ForkExec(program.path, program.Argv, attributes)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot run %s: %w", program.Argv[0], err), listener.Close())
	}
	s.family.Expect(pid, program.command())
	exited := make(chan syscall.WaitStatus, 1)
	allExited := make(chan struct{})
	l := &Launch{Exited: exited, AllExited: allExited, listener: listener, pid: pid}
	go l.reap(s, exited, allExited)
	if err := s.Begin(); err != nil {
		s.fail(err) // the program runs already, so it is seen to its end
	}
	return l, nil
}

// environment puts our library ahead of any other, so that it sees the calls they would get.
func (p *Program) environment(socket string) []string {
	library := p.client
	if p.Preload != "" {
		library += ":" + p.Preload
	}
	environment := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == "LD_PRELOAD" || name == "NATIVEHOOK_SOCKET" || name == live.TokenVariable
	})
	if p.ScriptFrames {
		environment = runtimes.WithScriptFrames(environment)
	}
	return append(environment, "LD_PRELOAD="+library, "NATIVEHOOK_SOCKET="+socket)
}

func (l *Launch) reap(s *Session, exited chan<- syscall.WaitStatus, allExited chan<- struct{}) {
	defer close(allExited)
	for {
		var usage unix.Rusage
		pid, status, err := ptrace.ReapChild(&usage)
		if err != nil {
			s.treeEnded.Store(true)
			return
		}
		s.family.ReadBoards() // for what it has said of its own children
		s.endings.Reaped(pid, status, uint64(usage.Maxrss)<<10)
		l.mutex.Lock()
		if pid == l.pid {
			l.pid = 0
			exited <- syscall.WaitStatus(status)
		}
		l.mutex.Unlock()
		s.wake()
	}
}

// Signal passes a signal on to the program, if it still runs.
func (l *Launch) Signal(signal syscall.Signal) {
	l.mutex.Lock()
	pid := l.pid
	l.mutex.Unlock()
	send := sync.OnceFunc(func() {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		if l.pid != 0 {
			_ = syscall.Kill(l.pid, signal) // it may have just exited
		}
	})
	if pid != 0 {
		l.listener.session.checkLeaksBefore(signal, pid, send)
	}
	send()
}

// Close admits no more descendants. Those that start later run unrecorded.
func (l *Launch) Close() error { return l.listener.Close() }
