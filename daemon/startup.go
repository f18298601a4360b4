package daemon

import (
	"cmp"
	"errors"
	"fmt"

	"nativehook/internal/openharmony/device"
)

// This file keeps the device's startup parameter, which makes the processes of one name
// connect as they start. A session may await one such start, or a config may hold it for all.

// ErrStartupTaken is Await's error while another name is awaited.
var ErrStartupTaken = errors.New("the device can await only one name at a time")

// Await chooses the next process that starts with this name.
func (t *HookTargets) Await(name string) error {
	s := t.server
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err := t.usable(); err != nil {
		return err
	}
	switch {
	case device.IsProtected(name):
		return fmt.Errorf("%s cannot be recorded", name)
	case s.held != "":
		return fmt.Errorf("cannot wait for %s beside %s of the config directory: %w", name, s.held, ErrStartupTaken)
	case s.awaited != nil:
		return fmt.Errorf("cannot wait for %s beside %s: %w", name, s.awaited.name, ErrStartupTaken)
	}
	loan, err := t.lendToSpawners()
	if err != nil {
		return err
	}
	err = device.This.HookAtStartup(name)
	if errors.Is(err, device.ErrNotOpenHarmony) {
		t.session.warnf("this system has no startup parameter, so %s has to connect by itself", name)
	} else if err != nil {
		loan.Return()
		return err
	}
	s.awaited = &choice{of: t, name: name, command: [][]byte{[]byte(name)}, attached: "startup", loan: loan}
	t.add(s.awaited)
	t.watchLoader(s.awaited)
	return nil
}

// stopAwaiting needs the mutex.
func (s *HookSocket) stopAwaiting() {
	err := device.This.ClearStartup()
	if err != nil && !errors.Is(err, device.ErrNotOpenHarmony) {
		s.awaited.of.session.warnf("%v", err)
	}
	s.awaited = nil
}

// hold keeps a name in the parameter, so that each such process connects as it starts. "" ends that.
func (s *HookSocket) hold(name string) (err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch {
	case name == s.held:
		return nil
	case s.awaited != nil:
		return fmt.Errorf("cannot wait for %s beside %s: %w", name, s.awaited.name, ErrStartupTaken)
	case name == "":
		err = device.This.ClearStartup()
	default:
		err = device.This.HookAtStartup(name)
	}
	if err != nil {
		return err
	}
	s.held = name
	s.open()
	return nil
}

// cleanUpAfterKill clears the parameter and the hook socket, unless a daemon is there to own them.
func cleanUpAfterKill(hookSocket string, logf func(string, ...any)) {
	isFromInit := hookSocket == "" && IsStartedByInit()
	if !isFromInit && removeStale(cmp.Or(hookSocket, device.HookSocket)) != nil {
		return
	}
	// Under init the parameter can be set but not read, so it is cleared unseen.
	name, unreadable := device.This.AwaitedAtStartup()
	if name == "" && unreadable == nil {
		return
	}
	err := device.This.ClearStartup()
	switch {
	case errors.Is(err, device.ErrNotOpenHarmony):
	case err != nil:
		logf("%v", err)
	case name != "":
		logf("cleared the startup parameter, which an earlier daemon left at %s", name)
	}
}
