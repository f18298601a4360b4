// Package inject loads our client into a running process, and takes its hooks out again.
//
// A deputy stops one thread at a safe point and calls functions on it. The others run on.
// This file is the daemon's side, and the rest of the package runs in the deputy.
package inject

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"nativehook/daemon/internal/access"
	"nativehook/hook"
	"nativehook/hook/client"
	"nativehook/internal/linux/deputy"
	"nativehook/internal/linux/procfs"
)

// Check says why Attach would fail, or returns nil. It stops a thread for a moment, and loads nothing.
func Check(pid int) error { return delegate(checkJob, task{PID: pid}, nil) }

// Attach loads the client and gives its ring to serve, which must begin to drain it and
// return. It then turns the hooks on, and returns the client's number for this recording.
func Attach(pid int, options hook.NativeOptions, serve func(*hook.Native, access.Process)) (generation int, err error) {
	err = delegate(attachJob, task{PID: pid}, func(link *deputy.Link) error {
		var ring newRing
		if err := link.Receive(&ring); err != nil {
			return err
		}
		client, err := hook.OpenNative(ring.Path, ring.Machine, options)
		if err != nil {
			return err
		}
		client.OwnCode = ring.OwnCode
		ready := readyRing{Bytes: client.SharedBytes(), DaemonPID: os.Getpid()}
		if procfs.InOtherPIDNamespace(pid) {
			ready.DaemonPID = 0
		}
		serve(client, ring.Process)
		return link.Ask(ready, &generation)
	})
	return generation, err
}

// Detach gives a process its own functions back. One that has ended needs nothing.
func Detach(pid, generation int) error {
	if !mapsContain(pid, " /memfd:nativehook ") {
		return nil // it has exited, or runs another program
	}
	return delegate(detachJob, task{PID: pid, Generation: generation}, nil)
}

// HasClient reports whether an attach has loaded a client into a process, or into the one that forked it.
func HasClient(pid int) bool { return mapsContain(pid, " /memfd:libnativehook-") }

func mapsContain(pid int, text string) bool {
	maps, _ := procfs.MapsText(pid)
	return strings.Contains(string(maps), text)
}

// delegate gives a task to a deputy, and waits until it is done. talk, unless nil, answers the deputy meanwhile.
func delegate(job deputy.Job, t task, talk func(*deputy.Link) error) (err error) {
	if err := plainRefusal(t.PID); err != nil {
		return err
	}
	t.Library, err = client.Hook.Library(runtime.GOARCH)
	if err != nil {
		return err
	}
	return job.Run(func(link *deputy.Link) error {
		err := link.Send(t)
		if err == nil && talk != nil {
			err = talk(link)
		}
		if err != nil {
			return err
		}
		return link.Receive(&finished{})
	})
}

// plainRefusal finds the reasons that take no tracing.
func plainRefusal(pid int) error {
	group := procfs.Numbers(pid, "Tgid")
	switch {
	case runtime.GOARCH == "arm":
		return errors.New("attaching is not supported on 32-bit ARM; start the program with `record -- PROGRAM`")
	case len(group) == 0:
		return errors.New("there is no such process")
	case group[0] != pid:
		return fmt.Errorf("it is a thread of process %d", group[0])
	case slices.Equal(procfs.Status(pid, "Seccomp"), []string{"1"}):
		return errors.New("it runs under strict seccomp, which would kill it for loading a library")
	}
	return nil
}
