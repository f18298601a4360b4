// Package arming sends OpenHarmony's stock client its start signal, in the way that harms no release.
//
// Signal 36 arms a process: at its next malloc it loads the client, which connects. Signal 37
// stops it. Between the two lie the dangers, and from outside their states look alike:
//
//   - Before 5.1.0, a 37 while the client loads crashes the app later. So nothing is
//     sent to a process that has yet to connect; the daemon waits a little for it instead.
//   - A second 36 while it loads starts a second loader.
//   - A client that found nobody listening is stranded. On 4.1 and 6.0 it ignores 36 until it has had a 37.
//
// A connected client is stopped by package hook. Our own client needs less care: see own.go.
package arming

import (
	"maps"
	"sync"
	"time"

	"nativehook/configs"
	"nativehook/internal/openharmony/device"
)

const (
	lookPeriod = 10 * time.Millisecond
	// loadingLimit is how long a client may take from its first malloc to its connection.
	loadingLimit = 5 * time.Second
	// mallocLimit is how long after its signal a process is given to make that malloc, when we want to leave.
	mallocLimit = time.Second
	// settling is the time for a client to finish a connection, or a stop, that it has begun.
	settling = 250 * time.Millisecond
)

// Clients remember what one daemon has done to each process. Any goroutine may use them.
type Clients struct {
	release configs.Release

	mutex sync.Mutex
	known map[device.Process]*client
}

type client struct {
	signalled   time.Time // zero unless it has had a 36 and has not connected since
	requests    int       // for that signal, which is not sent again while the client may be loading
	connections int
	wasLoaded   bool // before that signal
	isOwn       bool // the signal was meant for our own client
	isInherited bool // another daemon had it before us, and left it in a state that we cannot see
}

// New returns the Clients of a device with this release.
func New(release configs.Release) *Clients {
	return &Clients{release: release, known: map[device.Process]*client{}}
}

// Connected notes a connection, and reports whether we had asked for it. Call hangUp at its end.
func (c *Clients) Connected(process device.Process) (wasSignalled bool, hangUp func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	state := c.stateOf(process)
	wasSignalled = !state.signalled.IsZero()
	*state = client{connections: state.connections + 1, wasLoaded: state.wasLoaded}
	return wasSignalled, func() {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		state.connections--
	}
}

// stateOf needs the mutex.
func (c *Clients) stateOf(process device.Process) *client {
	if c.known[process] == nil {
		maps.DeleteFunc(c.known, func(earlier device.Process, _ *client) bool { return !earlier.Alive() })
		c.known[process] = &client{isInherited: process.HasClientLoaded()}
	}
	return c.known[process]
}

func (c *Clients) look(process device.Process) client {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return *c.stateOf(process)
}

// Arm makes a process connect. It sends nothing once isTaken says that a connection of the
// process has been given to the caller, which may happen at any time if it was armed before.
func (c *Clients) Arm(process device.Process, isTaken func() bool) error {
	if c.look(process).isInherited && c.strandsUntilStopped() {
		c.freeIfStranded(process)
	}
	// An earlier connection has to end first: of two pending signals, 36 is taken before 37.
	for c.look(process).connections > 0 && !isTaken() {
		time.Sleep(lookPeriod)
	}
	if isTaken() {
		return nil
	}
	return c.sendStart(process, false)
}

func (c *Clients) strandsUntilStopped() bool {
	return c.release == configs.Release41 || c.release == configs.Release60
}

// freeIfStranded sends a 37, which a client that had stopped cleanly ignores.
func (c *Clients) freeIfStranded(process device.Process) {
	time.Sleep(settling) // one that is still loading connects meanwhile
	if c.look(process).isInherited && c.canStopSafely(process) && process.StopHook() == nil {
		time.Sleep(settling)
	}
}

// canStopSafely is false where a 37 would leave the process no thread that can start a recording.
// From 6.0, once the client is loaded, the signal unhooks the thread that takes it.
func (c *Clients) canStopSafely(process device.Process) bool {
	return c.release < configs.Release60 || !process.HasClientLoaded() || process.HasSpareThread()
}

func (c *Clients) sendStart(process device.Process, isOwn bool) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	state := c.stateOf(process)
	state.requests++
	mayBeLoading := !state.signalled.IsZero() && !state.wasLoaded && time.Since(state.signalled) < loadingLimit
	if mayBeLoading {
		return nil
	}
	wasLoaded := process.HasClientLoaded()
	if err := process.StartHook(); err != nil {
		return err
	}
	state.signalled, state.wasLoaded, state.isOwn = time.Now(), wasLoaded, isOwn
	return nil
}

// WasLoaded reports whether a process had been recorded before its latest signal.
func (c *Clients) WasLoaded(process device.Process) bool { return c.look(process).wasLoaded }

// Retry is for a process that is slow to connect. From 6.0, one that another daemon stopped
// while it loaded needs a 36 and then a 37, before it follows a 36 again.
func (c *Clients) Retry(process device.Process) {
	state := c.look(process)
	if c.release < configs.Release60 || !state.isInherited || !c.canStopSafely(process) {
		return
	}
	if process.StopHook() == nil {
		time.Sleep(settling)
		_ = c.sendStart(process, false) // it may have ended
	}
}

// AwaitStragglers gives the processes that have been signalled a last chance to connect, so that they are not stranded.
func (c *Clients) AwaitStragglers() {
	for process, state := range c.armed() {
		c.await(process, state)
	}
}

func (c *Clients) await(process device.Process, state client) {
	for !c.look(process).signalled.IsZero() && process.Alive() && state.mayConnectSoon(process) {
		time.Sleep(lookPeriod)
	}
}

func (state client) mayConnectSoon(process device.Process) bool {
	waited := time.Since(state.signalled)
	isLoading := !state.wasLoaded && process.HasClientLoaded()
	return waited < mallocLimit || isLoading && waited < loadingLimit
}

// Disarm is the daemon's last step. A 6.0 client that is left armed is stranded if it allocates while nobody listens.
// One that cannot be stopped safely stays armed all the same: a next recording may yet come first.
func (c *Clients) Disarm() {
	if c.release != configs.Release60 {
		return
	}
	for process := range c.armed() {
		if c.canStopSafely(process) {
			_ = process.StopHook() // it may have ended
		}
	}
}

func (c *Clients) armed() map[device.Process]client {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	armed := map[device.Process]client{}
	for process, state := range c.known {
		if !state.signalled.IsZero() && !state.isOwn {
			armed[process] = *state
		}
	}
	return armed
}
