package arming

import (
	"fmt"
	"strings"
	"time"

	"nativehook/configs"
	"nativehook/internal/openharmony/device"
)

// This file says why a client may have given us nothing. The client itself tells no cause.

const asDaemon = "install nativehook as /system/bin/native_daemon, or run `setenforce 0`"

// A Silence is a process that has given us nothing.
type Silence struct {
	Release configs.Release
	Process device.Process
	// StoppedAfter is how long it had, if it was we who ended the recording. Otherwise it is 0.
	StoppedAfter time.Duration
}

// wasHasty reports that the recording was too short to tell anything about the process.
func (s Silence) wasHasty() bool { return s.StoppedAfter > 0 && s.StoppedAfter < mallocLimit }

func (s Silence) tooShort() string {
	return fmt.Sprintf("The recording was stopped after %v, and it made no allocation in that time", s.StoppedAfter.Round(time.Millisecond))
}

// mayBeRefused reports whether SELinux could be what keeps the process from us.
func (s Silence) mayBeRefused() bool { return !device.InDaemonDomain() && !s.Process.IsOrdinaryApp() }

// WhyNoConnection lists the likely reasons for which a signalled process has not connected to a socket.
func (s Silence) WhyNoConnection(socket string) string {
	if s.wasHasty() {
		return s.tooShort()
	}
	causes := []string{"it made no allocation", "it cannot reach " + socket}
	if s.mayBeRefused() {
		causes = append(causes, "it is a system service, which SELinux keeps from a daemon in a shell ("+asDaemon+")")
	}
	switch {
	case s.Release < configs.Release510:
		causes = append(causes, "another daemon stopped it while it loaded the hook, so that it has to be restarted")
	case s.Release >= configs.Release60:
		causes = append(causes, "an earlier recording left its only thread that allocates unhooked, so that it has to be restarted")
	}
	return list(causes)
}

// WhyOwnIsSilent lists the likely reasons for which a signalled process has not connected with our own client.
func (s Silence) WhyOwnIsSilent(socket string) string {
	if s.wasHasty() {
		return s.tooShort()
	}
	causes := []string{"it made no allocation", "it cannot reach " + socket}
	if !s.Process.HasClientLoaded() {
		causes[1] = "its loader refused our client, as under code signing, which leaves it unharmed"
	}
	if s.mayBeRefused() {
		causes = append(causes, "it is a system service, which SELinux keeps from a daemon in a shell ("+asDaemon+")")
	}
	return list(causes)
}

// WhyOwnTookNoRing lists the likely reasons for which our own client has connected, and has not mapped the ring.
func (s Silence) WhyOwnTookNoRing() string {
	if s.wasHasty() {
		return "The recording was stopped before it could"
	}
	return list(append(s.refusedDescriptors(), "it has no room for the ring", "one of its threads is stuck in an earlier recording's hook"))
}

// WhyNoRing lists the likely reasons for which a connected client has not mapped the ring.
func (s Silence) WhyNoRing() string {
	return list(append([]string{"it does not speak the wire of " + s.Release.String() + " (see --dialect)"}, s.refusedDescriptors()...))
}

func (s Silence) refusedDescriptors() []string {
	if !s.mayBeRefused() {
		return nil
	}
	return []string{"it is a system app, which SELinux forbids to use the ring of a daemon in a shell (" + asDaemon + ")"}
}

// WhyNoEvents lists the likely reasons for which a connected client has written nothing.
func (s Silence) WhyNoEvents() string {
	var causes []string
	if !s.wasHasty() {
		causes = s.refusedDescriptors()
	}
	if s.Release < configs.Release510 {
		causes = append(causes, "an earlier daemon was killed, which silences this release's client until the app is restarted")
	}
	if s.wasHasty() {
		causes = append(causes, "the recording was stopped before it allocated")
	}
	return list(append(causes, "it was idle", "the config filters out all of its calls"))
}

func list(causes []string) string {
	return "The likely causes are that " + strings.Join(causes, "; or ")
}
