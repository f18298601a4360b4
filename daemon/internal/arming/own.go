package arming

import (
	"time"

	"nativehook/configs"
	"nativehook/internal/openharmony/device"
)

// Our own client stops by itself, and follows any later start signal. What is left
// to avoid is the C library's own danger: a second start signal while it loads.

// ArmOwn is Arm for our own client.
func (c *Clients) ArmOwn(process device.Process, isTaken func() bool) error {
	if c.look(process).isInherited {
		time.Sleep(settling) // one that is mapped and still loading connects meanwhile
	}
	for c.look(process).connections > 0 && !isTaken() {
		time.Sleep(lookPeriod)
	}
	if isTaken() {
		return nil
	}
	return c.sendStart(process, true)
}

// RetryOwn is for a process that is slow to connect. A signal is lost if it
// comes just as the client unhooks from the recording before.
func (c *Clients) RetryOwn(process device.Process) {
	if process.HasClientLoaded() {
		_ = c.sendStart(process, true) // it may have ended
	}
}

// SeeOffOwn is for a process that is no longer wanted, and has not connected. It waits while that
// may still be loading our client. One that stayed armed would later load the stock client, and
// from 5.1.0 the stop signal safely prevents that.
func (c *Clients) SeeOffOwn(process device.Process) {
	state := c.look(process)
	if !state.isOwn || state.wasLoaded {
		return
	}
	c.await(process, state)
	if c.release >= configs.Release510 && !process.HasClientLoaded() {
		c.disarmOwn(process, state)
	}
}

func (c *Clients) disarmOwn(process device.Process, armed client) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if state := c.stateOf(process); state.signalled.Equal(armed.signalled) && state.requests == armed.requests {
		_ = process.StopHook() // it may have ended
		state.signalled = time.Time{}
	}
}

// AwaitStarting is for a name that is no longer awaited. A process that has just
// started with it has signalled itself, and gets a last chance to load our client.
func AwaitStarting(name string) {
	deadline := time.Now().Add(mallocLimit)
	for _, pid := range device.Named(name) {
		process, _ := device.Find(pid) // one that has ended is not alive
		for process.Alive() && !process.HasClientLoaded() && time.Now().Before(deadline) {
			time.Sleep(lookPeriod)
		}
	}
}
