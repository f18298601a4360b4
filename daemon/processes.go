package daemon

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"nativehook/daemon/internal/gate"
	"nativehook/daemon/internal/record"
	"nativehook/hook"
	"nativehook/internal/formats/pb"
)

// This file runs the loops of a session's processes.

// A Summary is one process at a glance.
type Summary = record.Progress

// served is one process of a session, during its recording and after it.
type served struct {
	// ended is closed when the last interval is written and the client is seen off.
	ended chan struct{}
	fault error // what ended the recording early; read it after ended

	// Under the session's mutex. The loop is let go at its end, with all that it holds.
	running *running
	last    Summary
}

// running is a process whose loop has not ended.
type running struct {
	loop *record.Loop
	features
}

// runningAs returns the running process that has a pid, or all if pid is 0.
func (s *Session) runningAs(pid int) (processes []*running) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for process := range s.running {
		if pid == 0 || process.loop.Progress().PID == pid {
			processes = append(processes, process)
		}
	}
	return processes
}

// Summaries returns every process that has been served, in order of arrival. Once very many have ended, one stands for most of those.
func (s *Session) Summaries() []Summary {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	summaries := make([]Summary, len(s.served))
	for i, process := range s.served {
		summaries[i] = process.last
		if process.running != nil {
			summaries[i] = process.running.loop.Progress()
		}
	}
	return summaries
}

// admit makes Finish wait until processes.Done, unless the session is stopping. A client
// that is let in before its handshake keeps what it logs before it is served.
func (s *Session) admit() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.isStopping() {
		return false
	}
	s.processes.Add(1)
	return true
}

// serve records a target until it ends or the session stops, and owns its client.
func (s *Session) serve(target record.Target, equip equipper) *served {
	if s.admit() {
		defer s.processes.Done()
		return s.serveAdmitted(target, equip)
	}
	// Finish may be past its wait, so this one is only seen off.
	process := &served{ended: make(chan struct{})}
	go func() {
		defer close(process.ended)
		loop := s.newLoop(target)
		loop.Dismiss()
		s.closeLoop(loop)
	}()
	return process
}

// serveAdmitted is serve for a target that admit has let in.
func (s *Session) serveAdmitted(target record.Target, equip equipper) *served {
	client := &gatedClient{Client: target.Client}
	target.Client = client
	loop := s.newLoop(target)
	process := &served{running: &running{loop, equip(loop)}, ended: make(chan struct{})}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	isFirst := len(s.served) == 0
	s.served = append(s.served, process)
	s.running[process.running] = true
	if s.isStopping() {
		loop.Stop()
	}
	s.processes.Go(func() {
		defer close(process.ended)
		client.pass = s.working.Enter()
		defer client.pass.Leave()
		err := s.run(loop, target, isFirst)
		s.retire(process)
		if err != nil {
			s.fail(err)
		}
	})
	return process
}

func (s *Session) newLoop(target record.Target) *record.Loop {
	target.Config = s.options.Config
	target.SessionBegan = s.began
	target.Warn = s.warn
	return record.New(target, &s.shared)
}

// A gatedClient lets another loop work while its own waits for events.
type gatedClient struct {
	hook.Client
	pass *gate.Pass
}

// Wait implements hook.Client.
func (c *gatedClient) Wait(timeout time.Duration) {
	c.pass.Leave()
	c.Client.Wait(timeout)
	c.pass.Reenter()
}

// run returns an error that concerns the whole session.
func (s *Session) run(loop *record.Loop, target record.Target, isFirst bool) error {
	if owner := s.options.owner; owner != nil && !owner.MayRecordUser(target.User) {
		loop.Dismiss()
		return fmt.Errorf("process %d has become user %d's since it was chosen", target.PID, target.User.UID)
	}
	if isFirst {
		return loop.Run(s.files.First)
	}
	out, err := s.files.ForLaterProcess(target.PID, string(target.Info.Name))
	if err != nil {
		loop.Dismiss()
		return err
	}
	err = loop.Run(out)
	if out != s.files.First {
		err = errors.Join(err, out.Close())
	}
	return err
}

func (s *Session) retire(process *served) {
	loop := process.running.loop
	s.marks.Leave(process.running.marks)
	s.mutex.Lock()
	delete(s.running, process.running)
	process.running = nil
	process.last = loop.Progress()
	process.fault = loop.Fault()
	s.forgetEnded()
	s.mutex.Unlock()
	s.closeLoop(loop)
}

// forgetEnded keeps the list short under a server that forks for each request. The first
// processes are those that were asked for, and stay. The caller holds the mutex.
func (s *Session) forgetEnded() {
	const firstKept, mostEnded = 1000, 2000
	if len(s.served)-len(s.running) <= mostEnded {
		return
	}
	sum := &served{last: Summary{Others: -1, Ended: true}}
	later := slices.DeleteFunc(s.served[firstKept:], func(process *served) bool {
		if process.running == nil {
			sum.last.Add(process.last)
		}
		return process.running == nil
	})
	s.served = append(s.served[:firstKept+len(later)], sum)
}

func (s *Session) closeLoop(loop *record.Loop) {
	if err := loop.Close(); err != nil {
		s.warnf("process %d: %v", loop.Progress().PID, err)
	}
}

// wake makes every process's loop look whether it has ended.
func (s *Session) wake() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for process := range s.running {
		process.loop.Wake()
	}
}

// listUnrecorded says in the trace that a process ran unseen, which fails a check.
func (s *Session) listUnrecorded(pid int, command [][]byte, reason string) {
	s.files.ListUnrecorded(&pb.Unrecorded{Pid: int32(pid), Command: command, Reason: reason})
}

// Unrecorded describes, in a line each, the processes that have run unseen so far.
func (s *Session) Unrecorded() []string {
	var lines []string
	for _, process := range s.files.Unrecorded() {
		line := fmt.Sprintf("%.200s: %s", bytes.Join(process.Command, []byte(" ")), process.Reason)
		if process.Pid != 0 {
			line = fmt.Sprintf("process %d, %s", process.Pid, line)
		}
		lines = append(lines, line)
	}
	return lines
}
