package inject

import (
	goelf "debug/elf"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"nativehook/daemon/internal/access"
	"nativehook/internal/linux/deputy"
	"nativehook/internal/linux/ptrace"
)

// What the daemon and its deputy say, in this order. Only an attach speaks of a ring.
type (
	task struct {
		PID        int
		Library    string // our copy of the client
		Generation int    // of the recording to detach from
	}
	newRing struct {
		Path    string // of the empty memfd, in /proc
		Machine goelf.Machine
		OwnCode uint64
		Process access.Process
	}
	readyRing struct { // it is answered with the recording's generation
		Bytes     int
		DaemonPID int // 0 from another pid namespace
	}
	finished struct{}
)

var (
	checkJob  = newJob("check", (*injection).check)
	attachJob = newJob("attach", (*injection).attach)
	detachJob = newJob("detach", (*injection).detach)
)

func init() {
	checkJob.ServeIfAsked()
	attachJob.ServeIfAsked()
	detachJob.ServeIfAsked()
}

func newJob(name string, work func(*injection) error) deputy.Job {
	return deputy.Job{Name: name, Work: func(link *deputy.Link) error {
		in := &injection{daemon: link}
		if err := link.Receive(&in.task); err != nil {
			return err
		}
		if err := work(in); err != nil {
			return err
		}
		return link.Send(finished{})
	}}
}

func (in *injection) check() error { return in.run(func(*injection) error { return nil }) }

func (in *injection) attach() error { return in.run((*injection).startRecording) }

func (in *injection) detach() error {
	err := in.run((*injection).removeHooks)
	if errors.Is(err, ptrace.ErrGone) {
		return nil
	}
	return err
}

func (in *injection) startRecording() error {
	if err := in.loadClient(); err != nil {
		return err
	}
	file, err := in.callClient(ptrace.SecondFile, "nativehook_prepare_v1")
	switch {
	case errors.Is(err, unix.EBUSY):
		return errors.New("another nativehook is recording it")
	case errors.Is(err, unix.EAGAIN):
		return fmt.Errorf("a thread is still logging for an earlier recording: %w", errNotNow)
	case errors.Is(err, unix.ENOTSUP):
		return errOwnAllocator
	case err != nil:
		return err
	}
	ring := newRing{Path: in.descriptor(file), Machine: in.client.machine}
	ring.OwnCode, _ = in.client.address("nativehook_attach_v1")
	ring.Process = access.Process{PID: in.PID, User: in.user, Injected: in.Library}
	var ready readyRing
	if err := in.daemon.Ask(ring, &ready); err != nil {
		return err
	}
	generation, err := in.callClient(ptrace.Plain, "nativehook_attach_v1", file, ready.Bytes, ready.DaemonPID)
	if errors.Is(err, unix.EACCES) {
		return errors.New("it may not change the protection of its own memory, so its calls cannot be redirected")
	}
	if err != nil {
		return err
	}
	return in.daemon.Send(generation)
}

func (in *injection) removeHooks() error {
	if in.client == nil {
		return nil
	}
	_, err := in.callClient(ptrace.Plain, "nativehook_detach_v1", in.Generation)
	return err
}
