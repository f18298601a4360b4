package daemon

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/inject"
	"nativehook/daemon/internal/subject"
	"nativehook/hook"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/procfs"
)

// An Attachment is a running process that a session has loaded our client into.
type Attachment struct {
	// Ended is closed when its recording is complete.
	Ended <-chan struct{}

	pid        int
	generation int // the client's number for this recording, or 0 for a forked child
}

// CanAttach says why Attach would fail, or returns nil. It stops a thread for a moment, and loads nothing.
func CanAttach(pid int) error { return inject.Check(pid) }

// Attach starts to record a running process, and the children that it forks from now on. It may be called before Begin.
func (s *Session) Attach(pid int) (*Attachment, error) {
	a := &Attachment{pid: pid}
	serve := func(client *hook.Native, process access.Process) {
		if err := s.followChildren(client, process); err != nil {
			s.warnf("the children of process %d are not followed: %v", pid, err)
		}
		info := subject.Describe(pid, pb.NativeClient, "ptrace")
		a.Ended = s.serveNative(client, process, info).ended
	}
	var err error
	a.generation, err = inject.Attach(pid, s.nativeOptions(), serve)
	if err != nil {
		return nil, fmt.Errorf("cannot attach to process %d: %w", pid, err)
	}
	return a, nil
}

// followChildren tells a client where its forked children are to connect.
func (s *Session) followChildren(client *hook.Native, parent access.Process) error {
	s.watchFamily(true)
	if s.children == nil {
		listener := &nativeListener{session: s, attached: "ptrace", injected: parent.Injected, admit: s.isChildOfAttached}
		if err := listener.listen("@" + socketName()); err != nil {
			return err
		}
		s.children = listener
	}
	s.mutex.Lock()
	s.attached = append(s.attached, parent)
	s.mutex.Unlock()
	board, err := client.OpenBoard(strings.TrimPrefix(s.children.Addr().String(), "@"))
	s.family.AddRoot(parent.PID, board)
	return err
}

// isChildOfAttached also admits one that has daemonized, and so is known only by its user and by our client.
func (s *Session) isChildOfAttached(peer *unix.Ucred) bool {
	s.mutex.Lock()
	parents := slices.Clone(s.attached)
	s.mutex.Unlock()
	pid := int(peer.Pid)
	return slices.ContainsFunc(parents, func(parent access.Process) bool {
		return procfs.IsDescendant(pid, parent.PID) || peer.Uid == parent.User.UID && inject.HasClient(pid)
	})
}

// detachChildren gives the forked children of attached processes their own functions back.
func (s *Session) detachChildren() {
	if s.children == nil {
		return
	}
	for _, process := range s.Summaries() {
		isAttached := slices.ContainsFunc(s.attached, func(parent access.Process) bool { return parent.PID == process.PID })
		if isAttached {
			continue
		}
		if err := (&Attachment{pid: process.PID}).Detach(); err != nil {
			s.warnf("%v", err)
		}
	}
}

// Detach gives the process its own functions back. Call it once the session has finished.
func (a *Attachment) Detach() error {
	if err := inject.Detach(a.pid, a.generation); err != nil {
		return fmt.Errorf("process %d keeps our hooks, which now only pass its calls on: %w", a.pid, err)
	}
	return nil
}
