package daemon

import (
	"errors"
	"fmt"

	"nativehook/internal/openharmony/device"
)

// A Selection is a session at work on processes that it did not start. The command line,
// the service and the plugin all run theirs through it.
type Selection struct {
	session     *Session
	targets     *HookTargets // nil for an attach
	attachments []*Attachment
	awaited     string
	done        chan struct{}
}

// Record begins the session with running processes, and with the next one that starts with the
// awaited name, if there is one. With a server it uses their hooks; with nil it attaches
// our own. After an error the session is finished, and has left no file.
func (s *Session) Record(server *HookSocket, pids []int, awaited string) (*Selection, error) {
	r := s.newRecording(server)
	err := r.choose(pids)
	if err == nil {
		err = r.await(awaited)
	}
	return r.beginUnless(err)
}

// recordConnected is Record for a process that has connected by itself as it started.
func (s *Session) recordConnected(server *HookSocket, process device.Process) (*Selection, error) {
	r := s.newRecording(server)
	r.targets.adopt(process)
	return r.beginUnless(nil)
}

func (s *Session) newRecording(server *HookSocket) *Selection {
	r := &Selection{session: s, done: make(chan struct{})}
	if server != nil {
		r.targets = server.HookTargets(s)
	}
	return r
}

func (r *Selection) choose(pids []int) error {
	if r.targets != nil {
		return r.targets.Signal(pids...)
	}
	for _, pid := range pids {
		attachment, err := r.session.Attach(pid)
		if err != nil {
			return err
		}
		r.attachments = append(r.attachments, attachment)
	}
	return nil
}

func (r *Selection) await(name string) error {
	if name == "" {
		return nil
	}
	if r.targets == nil {
		return fmt.Errorf("no process is called %s, and only OpenHarmony can hook one as it starts", name)
	}
	r.awaited = name
	return r.targets.Await(name)
}

func (r *Selection) beginUnless(err error) (*Selection, error) {
	if err == nil {
		err = r.session.Begin()
	}
	if err != nil {
		_ = r.Finish() // that the targets never connected adds nothing
		return nil, err
	}
	go func() {
		defer close(r.done)
		r.waitForEnd()
	}()
	return r, nil
}

func (r *Selection) waitForEnd() {
	for r.targets != nil && r.targets.Left() > 0 && !r.session.isStopping() {
		select {
		case <-r.targets.Ended():
		case <-r.session.Stopping():
		}
	}
	for _, attachment := range r.attachments {
		select {
		case <-attachment.Ended:
		case <-r.session.Stopping():
		}
	}
}

// Done is closed when every process has ended, or the session is stopping.
func (r *Selection) Done() <-chan struct{} { return r.done }

// Finish stops the recording, completes its files, and leaves each process as it was.
// Its error names the processes that could not be recorded.
func (r *Selection) Finish() error {
	var err error
	if r.targets != nil {
		err = r.targets.Close()
	}
	if err == nil && r.awaited != "" && len(r.session.Summaries()) == 0 {
		r.session.listUnrecorded(0, [][]byte{[]byte(r.awaited)}, "it did not start")
		err = fmt.Errorf("%s did not start, so nothing was recorded", r.awaited)
	}
	err = errors.Join(err, r.session.Finish())
	for _, attachment := range r.attachments {
		if err := attachment.Detach(); err != nil {
			r.session.warnf("%v", err)
		}
	}
	r.session.detachChildren()
	return err
}
