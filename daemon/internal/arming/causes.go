package arming

import (
	"strings"

	"nativehook/configs"
	"nativehook/internal/openharmony/device"
)

// This file says why a client may have given us nothing. The client itself tells no cause.

const asDaemon = "install nativehook as /system/bin/native_daemon, or run `setenforce 0`"

// WhyNoConnection lists the likely reasons for which a signalled process has not connected to a socket.
func WhyNoConnection(release configs.Release, socket string) string {
	causes := []string{"it made no allocation", "it cannot reach " + socket}
	if !device.InDaemonDomain() {
		causes = append(causes, "it is a system service, which SELinux keeps from a daemon in a shell ("+asDaemon+")")
	}
	switch {
	case release < configs.Release510:
		causes = append(causes, "another daemon stopped it while it loaded the hook, so that it has to be restarted")
	case release >= configs.Release60:
		causes = append(causes, "another daemon sent signal 37 to its only thread that allocates, so that it has to be restarted")
	}
	return list(causes)
}

// WhyNoRing lists the likely reasons for which a connected client has not mapped the ring.
func WhyNoRing(release configs.Release) string {
	return list(append([]string{"it does not speak the wire of " + release.String() + " (see --dialect)"}, refusedDescriptors()...))
}

func refusedDescriptors() []string {
	if device.InDaemonDomain() {
		return nil
	}
	return []string{"it is a system app, which SELinux forbids to use the ring of a daemon in a shell (" + asDaemon + ")"}
}

// WhyNoEvents lists the likely reasons for which a connected client has written nothing.
func WhyNoEvents(release configs.Release) string {
	causes := refusedDescriptors()
	if release < configs.Release510 {
		causes = append(causes, "an earlier daemon was killed, which silences this release's client until the app is restarted")
	}
	return list(append(causes, "it was idle", "the config filters out all of its calls"))
}

func list(causes []string) string {
	return "The likely causes are that " + strings.Join(causes, "; or ")
}
