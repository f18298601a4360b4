package daemon

import (
	"fmt"

	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/inject"
	"nativehook/daemon/internal/record"
	"nativehook/hook"
)

// An Attachment is a running process that a session has loaded our client into.
type Attachment struct {
	// Ended is closed when its recording is complete.
	Ended <-chan struct{}

	pid        int
	generation int // the client's number for this recording
}

// CanAttach says why Attach would fail, or returns nil. It stops a thread for a moment, and loads nothing.
func CanAttach(pid int) error { return inject.Check(pid) }

// Attach starts to record a running process. It may be called before Begin.
func (s *Session) Attach(pid int) (*Attachment, error) {
	a := &Attachment{pid: pid}
	serve := func(client *hook.Native, process access.Process) {
		info := record.Describe(pid, "native", "ptrace")
		a.Ended = s.serve(record.Target{Process: process, Client: client, Arch: client.Arch, Info: info}).ended
	}
	var err error
	a.generation, err = inject.Attach(pid, s.nativeOptions(), serve)
	if err != nil {
		return nil, fmt.Errorf("cannot attach to process %d: %w", pid, err)
	}
	return a, nil
}

// Detach gives the process its own functions back. Call it once the session has finished.
func (a *Attachment) Detach() error {
	if err := inject.Detach(a.pid, a.generation); err != nil {
		return fmt.Errorf("process %d keeps our hooks, which now only pass its calls on: %w", a.pid, err)
	}
	return nil
}
