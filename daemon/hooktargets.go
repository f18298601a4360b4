package daemon

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"nativehook/daemon/internal/arming"
	"nativehook/daemon/internal/lending"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/openharmony/device"
)

// HookTargets are the processes that one session has chosen on a HookSocket.
type HookTargets struct {
	server   *HookSocket
	session  *Session
	ended    chan struct{}
	left     sync.WaitGroup // counts the choices
	closedAt atomic.Pointer[time.Time]

	// Under the server's mutex.
	choices map[*choice]bool // those that have not ended
	errs    []error
}

// A choice is one process, or the name of one that is yet to start.
type choice struct {
	of        *HookTargets
	process   device.Process
	name      string
	attached  string // how it came to connect: "signal" or "startup"
	command   [][]byte
	connected bool
	chosenAt  time.Time
	loan      *lending.Loan // of our own client, until it has been loaded
}

// silence describes a choice that has given us nothing.
func (c *choice) silence() arming.Silence {
	silence := arming.Silence{Release: c.of.server.options.Release, Process: c.process}
	if closedAt := c.of.closedAt.Load(); closedAt != nil {
		silence.StoppedAfter = closedAt.Sub(c.chosenAt)
	}
	return silence
}

// HookTargets returns an empty set for a session whose config is from ResolveStock or ResolveInApp. End it
// with Close, and then the session with Finish.
func (s *HookSocket) HookTargets(session *Session) *HookTargets {
	return &HookTargets{server: s, session: session, ended: make(chan struct{}, 1), choices: map[*choice]bool{}}
}

// Selected returns the running processes that a config names, and the name that has to
// be awaited, if any. Of several processes with the name, the lowest pid is taken.
func Selected(config *pb.NativeHookConfig) (pids []int, awaited string) {
	named := []int32{config.Pid}
	awaited = config.ProcessName
	if awaited != "" && !config.StartupMode {
		if found := device.Named(awaited); len(found) > 0 {
			named = append(named, int32(found[0]))
			awaited = ""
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
func (t *HookTargets) Signal(pids ...int) error {
	choices, err := t.chooseAll(pids)
	if err != nil {
		return err
	}
	arm := t.server.clients.Arm
	if t.session.options.InApp {
		arm = t.server.clients.ArmOwn
	}
	errs := make([]error, len(choices))
	var signalling sync.WaitGroup
	for i, c := range choices {
		signalling.Go(func() { errs[i] = arm(c.process, func() bool { return !t.isWaitingFor(c) }) })
	}
	signalling.Wait()
	for _, c := range choices {
		t.server.callers.Go(func() { t.watch(c) })
		t.watchLoader(c)
	}
	return errors.Join(errs...)
}

func (t *HookTargets) chooseAll(pids []int) ([]*choice, error) {
	t.server.mutex.Lock()
	defer t.server.mutex.Unlock()
	if err := t.usable(); err != nil {
		return nil, err
	}
	var processes []device.Process
	for _, pid := range slices.Compact(slices.Sorted(slices.Values(pids))) {
		process, err := device.Find(pid)
		if err != nil {
			return nil, err
		}
		if err := process.Hookable(); err != nil {
			return nil, err
		}
		if err := t.server.checkSignature(process, t.session); err != nil {
			return nil, err
		}
		if err := CheckClient(process, t.session.options.InApp); err != nil {
			return nil, err
		}
		if t.server.chosen[pid] != nil {
			return nil, fmt.Errorf("process %d is being recorded already", pid)
		}
		processes = append(processes, process)
	}
	var choices []*choice
	for _, process := range processes {
		loan, err := t.lendTo(process)
		if err != nil {
			return nil, err
		}
		c := t.choose(process, "signal")
		c.loan = loan
		choices = append(choices, c)
	}
	return choices, nil
}

// choose needs the server's mutex.
func (t *HookTargets) choose(process device.Process, attached string) *choice {
	c := &choice{of: t, process: process, attached: attached, command: procfs.Command(process.PID)}
	t.server.chosen[process.PID] = c
	t.add(c)
	return c
}

// add needs the server's mutex.
func (t *HookTargets) add(c *choice) {
	c.chosenAt = time.Now()
	t.choices[c] = true
	t.left.Add(1)
	t.server.open()
}

// adopt chooses a process that has connected as it started.
func (t *HookTargets) adopt(process device.Process) {
	t.server.mutex.Lock()
	defer t.server.mutex.Unlock()
	t.choose(process, "startup")
}

func (t *HookTargets) usable() error {
	if t.closedAt.Load() != nil {
		return errors.New("the recording has ended")
	}
	if t.server.Displaced() {
		return fmt.Errorf("another daemon has taken over %s", t.server.socket.path)
	}
	return nil
}

func (t *HookTargets) isWaitingFor(c *choice) bool {
	t.server.mutex.Lock()
	defer t.server.mutex.Unlock()
	return t.choices[c] && !c.connected
}

const (
	retryAfter = time.Second
	// slowToConnect is when a signalled process that has not come is worth a word.
	slowToConnect = 5 * time.Second
)

// watch follows a signalled process until it connects, or ends without doing so.
func (t *HookTargets) watch(c *choice) {
	for waited := time.Duration(0); t.isWaitingFor(c); waited += pollPeriod {
		switch {
		case !c.process.Alive():
			t.server.mutex.Lock()
			t.giveUp(c, fmt.Errorf("process %d ended before it connected", c.process.PID))
			t.server.mutex.Unlock()
		case t.session.options.InApp && (waited == retryAfter || waited == slowToConnect+retryAfter):
			t.server.clients.RetryOwn(c.process)
		case waited == retryAfter:
			t.server.clients.Retry(c.process)
		case waited == slowToConnect:
			t.session.warnf("process %d has not connected yet: it loads the hook at its next malloc", c.process.PID)
		}
		time.Sleep(pollPeriod)
	}
}

// giveUp lists a process as unrecorded, unless it has connected. It needs the server's mutex.
func (t *HookTargets) giveUp(c *choice, err error) {
	if t.choices[c] && !c.connected {
		t.session.listUnrecorded(c.process.PID, c.command, "its client never connected")
		t.remove(c, err)
	}
}

func (t *HookTargets) release(c *choice, err error) {
	t.server.mutex.Lock()
	defer t.server.mutex.Unlock()
	t.remove(c, err)
}

// remove needs the server's mutex.
func (t *HookTargets) remove(c *choice, err error) {
	delete(t.server.chosen, c.process.PID)
	delete(t.choices, c)
	t.takeBack(c)
	t.left.Done()
	if err != nil {
		t.errs = append(t.errs, err)
	}
	select {
	case t.ended <- struct{}{}:
	default:
	}
}

// Ended receives after a target has ended. One value may stand for several.
func (t *HookTargets) Ended() <-chan struct{} { return t.ended }

// Left returns how many targets are awaited or being recorded.
func (t *HookTargets) Left() int {
	t.server.mutex.Lock()
	defer t.server.mutex.Unlock()
	return len(t.choices)
}

// Close stops the session, gives up on the targets that have not connected, and waits
// until the others have unhooked. Its error names those that could not be recorded.
func (t *HookTargets) Close() error {
	s := t.server
	s.mutex.Lock()
	t.closedAt.Store(new(time.Now()))
	s.mutex.Unlock()
	t.session.Stop()
	s.mutex.Lock()
	for c := range t.choices {
		if c == s.awaited {
			s.stopAwaiting()
			t.remove(c, nil)
			continue
		}
		t.giveUp(c, fmt.Errorf("process %d never connected. %s", c.process.PID, t.whyNoConnection(c)))
	}
	s.mutex.Unlock()
	t.left.Wait()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return errors.Join(t.errs...)
}
