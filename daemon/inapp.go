package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"time"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/arming"
	"nativehook/daemon/internal/lending"
	"nativehook/daemon/internal/record"
	"nativehook/daemon/internal/subject"
	"nativehook/hook"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/openharmony/device"
)

// This file is what a HookSocket does differently for our own client.

// UsesOwnInApp reports whether a choice of client, "stock", "native" or "", means ours as OpenHarmony's hook.
// The stock one is the default, unless the system has ours in its place.
func UsesOwnInApp(client string) bool {
	return client == "native" && device.This.IsOpenHarmony() || client == "" && device.This.HasOwnInstalled()
}

// ResolveInApp is ResolveNative for our own client in an app.
func ResolveInApp(config *configs.Config, fromFile bool) (*configs.Config, error) {
	resolved, err := config.ResolveForRecording(configs.Target{Native: true, InApp: true}, fromFile)
	if err != nil {
		return nil, err
	}
	resolved.ClearIneffective()
	return resolved, nil
}

// CheckClient says why a process cannot have our own client, or else the stock one, or returns nil.
func CheckClient(process device.Process, isOwn bool) error {
	switch loaded := process.LoadedClient(); {
	case loaded != device.NoClient && isOwn != (loaded == device.OwnClient):
		return otherClientError(process, isOwn)
	case loaded == device.NoClient && !isOwn && device.This.HasOwnInstalled():
		return errors.New("this system has nativehook's client in place of the stock one; use --client native")
	}
	return nil
}

func otherClientError(process device.Process, wantsOwn bool) error {
	has, option := "nativehook's client", "native"
	if wantsOwn {
		has, option = "the stock client", "stock"
	}
	return fmt.Errorf("process %d (%s) has loaded %s, and keeps it: restart the app, or use --client %s",
		process.PID, procfs.Name(process.PID), has, option)
}

// lendTo returns nil if the process needs no loan.
func (t *HookTargets) lendTo(process device.Process) (*lending.Loan, error) {
	if !t.session.options.InApp || process.HasClientLoaded() {
		return nil, nil
	}
	return t.lend(lending.Place{PID: process.PID, Arch: cmp.Or(process.Arch(), runtime.GOARCH)})
}

// lendToSpawners is for a process that has yet to start, and will inherit its mounts from appspawn, or from init as we have.
func (t *HookTargets) lendToSpawners() (*lending.Loan, error) {
	if !t.session.options.InApp {
		return nil, nil
	}
	var places []lending.Place
	for _, pid := range device.Named("appspawn") {
		spawner, _ := device.Find(pid) // one that has ended sees nothing
		if place := (lending.Place{PID: pid, Arch: cmp.Or(spawner.Arch(), runtime.GOARCH)}); lending.SeesSystems(place) {
			places = append(places, place)
		}
	}
	if len(places) == 0 || places[0].Arch == runtime.GOARCH {
		places = append(places, lending.Place{PID: os.Getpid(), Arch: runtime.GOARCH})
	}
	return t.lend(places...)
}

func (t *HookTargets) lend(places ...lending.Place) (*lending.Loan, error) {
	library := device.This.LibraryFor(places[0].Arch)
	if !device.IsLent(library) && device.ClientAt(library) == device.OwnClient {
		return nil, nil
	}
	if os.Geteuid() != 0 || device.InDaemonDomain() {
		return nil, fmt.Errorf("only a root shell can bind our client over %s; the service needs an image that has it installed there", library)
	}
	return t.server.lender.Lend(places...)
}

// takeBack ends the loan of a choice that has been removed. It needs the server's mutex.
func (t *HookTargets) takeBack(c *choice) {
	mayYetLoad := t.session.options.InApp && !c.connected
	t.server.callers.Go(func() {
		if mayYetLoad && c.name != "" {
			arming.AwaitStarting(c.name)
		} else if mayYetLoad {
			t.server.clients.SeeOffOwn(c.process)
		}
		c.loan.Return()
	})
}

// watchLoader gives up on a choice whose loader has opened our client, and has not kept it.
func (t *HookTargets) watchLoader(c *choice) {
	const loadingLimit = 2 * time.Second
	if c.loan == nil {
		return
	}
	t.server.callers.Go(func() {
		for loading := time.Duration(0); t.isWaitingFor(c); time.Sleep(pollPeriod) {
			if c.loan.WasOpened() {
				loading += pollPeriod
			}
			if loading >= loadingLimit && t.giveUpIfRefused(c) {
				return
			}
		}
	})
}

func (t *HookTargets) giveUpIfRefused(c *choice) bool {
	s := t.server
	s.mutex.Lock()
	defer s.mutex.Unlock()
	process := c.process
	if c == s.awaited {
		for _, pid := range device.Named(c.name) {
			process, _ = device.Find(pid) // the newest
		}
	}
	if !process.Alive() || process.HasClientLoaded() {
		return false
	}
	if c == s.awaited {
		s.stopAwaiting()
	}
	t.giveUp(c, fmt.Errorf("the loader of process %d (%s) refused our client, as it does under code signing; hilog may say why. "+
		"The app is unharmed, and the stock client can still record it", process.PID, procfs.Name(process.PID)))
	return true
}

func (t *HookTargets) whyNoConnection(c *choice) string {
	if t.session.options.InApp {
		return c.silence().WhyOwnIsSilent(t.server.socket.path)
	}
	return c.silence().WhyNoConnection(t.server.socket.path)
}

// serveInApp is for a client that the session has admitted.
func (s *Session) serveInApp(conn *net.UnixConn, c *choice, user access.Identity) error {
	pid := c.process.PID
	target := record.Target{Facts: subject.Facts{Info: subject.Describe(pid, pb.NativeClient, c.attached)}}
	target.PID, target.User = pid, user
	options := hook.AppOptions{NativeOptions: s.nativeOptions()}
	if order := s.wantedReport(); order != nil {
		options.WantsReport, options.ReportKind = true, order.kind
	}
	client, err := hook.AcceptApp(conn, pid, c.process, options)
	if err != nil {
		return s.notRecorded(target, "its handshake failed", err.Error())
	}
	target.Client, target.Arch = client, client.Arch
	<-s.serveAdmitted(target, s.equipInApp(client)).ended
	if !client.TookRing() {
		return s.notRecorded(target, "its client did not take the ring", "its client did not take the ring. "+c.silence().WhyOwnTookNoRing())
	}
	return nil
}

// unpatched is the detours.Client of an app.
type unpatched struct{}

func (unpatched) Detour([]event.Detour) {}
func (unpatched) DetourFailure() error  { return errors.New("an app's code is not patched") }
