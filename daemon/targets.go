package daemon

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"nativehook/configs"
	"nativehook/internal/formats/pb"
	"nativehook/internal/openharmony/device"
)

// ErrStartupTaken is Await's error while another name is awaited.
var ErrStartupTaken = errors.New("the device can await only one name at a time")

// Targets are the processes that one session has chosen on a Server.
type Targets struct {
	server  *Server
	session *Session
	ended   chan struct{}

	// Under the server's mutex.
	choices map[*choice]bool // those that have not ended
	errs    []error
	closed  bool
}

// A choice is one process, or the name of one that is yet to start.
type choice struct {
	of        *Targets
	process   device.Process
	name      string
	attached  string
	connected bool
}

// Targets returns an empty set for a session whose config is from ResolveStock. End it
// with Close, and then the session with Finish.
func (s *Server) Targets(session *Session) *Targets {
	return &Targets{server: s, session: session, ended: make(chan struct{}, 1), choices: map[*choice]bool{}}
}

// Selected returns the running processes that a config names, and the name that has to
// be awaited, if any. Of several processes with the name, the lowest pid is taken.
func Selected(config *pb.NativeHookConfig) (pids []int, awaited string) {
	named := []int32{config.Pid}
	if awaited = config.ProcessName; awaited != "" && !config.StartupMode {
		if found := device.Named(awaited); len(found) > 0 {
			named, awaited = append(named, int32(found[0])), ""
		}
	}
	for _, pid := range append(named, config.ExpandPids...) {
		if pid > 0 && !slices.Contains(pids, int(pid)) {
			pids = append(pids, int(pid))
		}
	}
	return pids, awaited
}

// Signal tells running processes to connect. If one of them has no stock hook, none is signalled.
func (t *Targets) Signal(pids ...int) error {
	s := t.server
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err := t.usable(); err != nil {
		return err
	}
	var processes []device.Process
	for _, pid := range slices.Compact(slices.Sorted(slices.Values(pids))) {
		process, err := device.Find(pid)
		if err == nil {
			err = process.Hookable()
		}
		if err != nil {
			return err
		} else if s.chosen[pid] != nil {
			return fmt.Errorf("process %d is being recorded already", pid)
		}
		processes = append(processes, process)
	}
	for _, process := range processes {
		if err := process.StartHook(); err != nil {
			return err
		}
		t.choose(process, "signal")
	}
	return nil
}

// choose needs the server's mutex.
func (t *Targets) choose(process device.Process, attached string) {
	s, c := t.server, &choice{of: t, process: process, attached: attached}
	s.chosen[process.PID], t.choices[c] = c, true
	s.open()
	s.callers.Go(func() { t.watch(c) })
}

// adopt chooses a process that has connected as it started.
func (t *Targets) adopt(process device.Process) {
	t.server.mutex.Lock()
	defer t.server.mutex.Unlock()
	t.choose(process, "startup")
}

// Await chooses the next process that starts with this name.
func (t *Targets) Await(name string) error {
	s := t.server
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch err := t.usable(); {
	case err != nil:
		return err
	case device.IsProtected(name):
		return fmt.Errorf("%s cannot be recorded", name)
	case s.held != "":
		return fmt.Errorf("cannot wait for %s beside %s of the config directory: %w", name, s.held, ErrStartupTaken)
	case s.awaited != nil:
		return fmt.Errorf("cannot wait for %s beside %s: %w", name, s.awaited.name, ErrStartupTaken)
	}
	if err := device.This.HookAtStartup(name); errors.Is(err, device.ErrNotOpenHarmony) {
		t.session.warnf("this system has no startup parameter, so %s has to connect by itself", name)
	} else if err != nil {
		return err
	}
	s.awaited = &choice{of: t, name: name, attached: "startup"}
	t.choices[s.awaited] = true
	s.open()
	return nil
}

func (t *Targets) usable() error {
	if t.closed {
		return errors.New("the recording has ended")
	} else if t.server.Displaced() {
		return fmt.Errorf("another daemon has taken over %s", t.server.socket.path)
	}
	return nil
}

// slowToConnect is when a signalled process that has not come is worth a word.
const slowToConnect = 5 * time.Second

// watch notices a signalled process that ends without connecting.
func (t *Targets) watch(c *choice) {
	s := t.server
	for waited, waiting := time.Duration(0), true; waiting; waited += pollPeriod {
		time.Sleep(pollPeriod)
		s.mutex.Lock()
		if waiting = t.choices[c] && !c.connected; waiting && !c.process.Alive() {
			t.remove(c, fmt.Errorf("process %d ended before it connected", c.process.PID))
		} else if waiting && waited == slowToConnect {
			t.session.warnf("process %d has not connected yet: it loads the hook at its next malloc", c.process.PID)
		}
		s.mutex.Unlock()
	}
}

func (t *Targets) release(c *choice, err error) {
	t.server.mutex.Lock()
	defer t.server.mutex.Unlock()
	t.remove(c, err)
}

// remove needs the server's mutex.
func (t *Targets) remove(c *choice, err error) {
	delete(t.server.chosen, c.process.PID)
	delete(t.choices, c)
	if err != nil {
		t.errs = append(t.errs, err)
	}
	select {
	case t.ended <- struct{}{}:
	default:
	}
}

// Ended receives after a target has ended. One value may stand for several.
func (t *Targets) Ended() <-chan struct{} { return t.ended }

// Left returns how many targets are awaited or being recorded.
func (t *Targets) Left() int {
	t.server.mutex.Lock()
	defer t.server.mutex.Unlock()
	return len(t.choices)
}

// Close stops the session, gives up on the targets that have not connected, and waits
// until the others have unhooked. Its error names those that could not be recorded.
func (t *Targets) Close() error {
	s := t.server
	t.session.Stop()
	s.mutex.Lock()
	t.closed = true
	for c := range t.choices {
		switch {
		case c == s.awaited:
			s.stopAwaiting()
			t.remove(c, nil)
		case !c.connected:
			if s.options.Release < configs.Release60 {
				_ = c.process.StopHook() // so that it does not load the hook later; it may be gone
			}
			t.remove(c, fmt.Errorf("process %d never connected: it made no allocation, or cannot reach %s", c.process.PID, s.socket.path))
		}
	}
	s.mutex.Unlock()
	for t.Left() > 0 {
		<-t.ended
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return errors.Join(t.errs...)
}
