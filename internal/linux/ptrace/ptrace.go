// Package ptrace stops the threads of another process, reads their registers, and
// calls functions on them.
//
// Threads are seized and interrupted, never signalled, so the kernel lets them run on
// if this process dies. A call that the stop has failed is repaired a moment later, which is
// why a deputy should do the tracing. Only stops are waited for: an exit is left to the parent.
package ptrace

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/procfs"
)

// ErrGone says that a thread or process has ended.
var ErrGone = errors.New("it has exited")

// stopLimit is how long a thread may stay in the kernel, deaf to a request to stop.
const stopLimit = 5 * time.Second

// A Thread is stopped until its Resume.
type Thread struct {
	ID int
	// Suspended says that job control had stopped it already. It stays so when resumed.
	Suspended bool
	// FinishesTransfer says that the stop cut a transfer short, and our code is to do the rest.
	FinishesTransfer bool

	regs   registers
	before SystemCall // just before the stop
}

// Do runs a function on an operating system thread of its own, as all use of a Thread
// must. That thread then ends, which releases whatever it still traces.
func Do(action func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			result <- action()
			return
		}
		defer runtime.UnlockOSThread() // the main thread never ends, so keep it busy and take another
		result <- Do(action)
	}()
	return <-result
}

// Stop stops one thread, so that it can be borrowed.
func Stop(tid int) (*Thread, error) {
	t, err := stop(tid)
	if err != nil || t.Suspended || !t.forgetsSleep() {
		return t, err
	}
	Resume(t)
	for tries := 0; tries < 100 && !CurrentCall(tid).Waits; tries++ {
		time.Sleep(time.Millisecond)
	}
	return stop(tid)
}

func stop(tid int) (*Thread, error) {
	t, err := seize(tid)
	if err != nil {
		return nil, err
	}
	return t, t.settle()
}

// stopAll stops every thread of a process, those that start meanwhile too.
func stopAll(pid int) ([]*Thread, error) {
	var stopped []*Thread
	var failure error
	seen := map[int]bool{}
	for before := -1; before != len(seen) && failure == nil; {
		before = len(seen)
		var seized []*Thread
		for _, tid := range procfs.IDs(procfs.Path(pid, "task")) {
			if seen[tid] {
				continue
			}
			seen[tid] = true
			if t, err := seize(tid); err == nil {
				seized = append(seized, t)
			} else if !errors.Is(err, ErrGone) {
				failure = err
			}
		}
		for _, t := range seized {
			if err := t.settle(); err == nil {
				stopped = append(stopped, t)
			} else if !errors.Is(err, ErrGone) {
				failure = err
			}
		}
	}
	if failure == nil && len(stopped) == 0 {
		failure = ErrGone
	}
	if failure != nil {
		Resume(stopped...)
		return nil, failure
	}
	return stopped, nil
}

// Resume lets threads run on, untraced.
func Resume(threads ...*Thread) {
	for _, t := range threads {
		_ = t.request(unix.PTRACE_DETACH, 0, 0) // it may have been killed
	}
}

func seize(tid int) (*Thread, error) {
	t := &Thread{ID: tid}
	if err := t.request(unix.PTRACE_SEIZE, 0, unix.PTRACE_O_TRACESYSGOOD); err != nil {
		return nil, Explain(tid, err)
	}
	t.before = CurrentCall(tid)
	return t, t.request(unix.PTRACE_INTERRUPT, 0, 0)
}

// settle waits for the stop that was asked for, and reads the registers.
func (t *Thread) settle() error {
	if err := t.awaitInterrupt(); err != nil {
		return err
	}
	if err := t.getRegisters(&t.regs); err != nil {
		return err
	}
	if t.Suspended {
		return nil
	}
	return t.undoInterruption(t.before)
}

func (t *Thread) awaitInterrupt() error {
	for deadline := time.Now().Add(stopLimit); ; {
		status, err := t.wait(deadline)
		if err != nil {
			return err
		}
		if status>>8 == unix.PTRACE_EVENT_STOP {
			t.Suspended = unix.Signal(status&0xff) != unix.SIGTRAP
			return nil
		}
		// A signal came first. It is the program's, and its stop has used up our request.
		if err := t.interruptAfter(status); err != nil {
			return err
		}
	}
}

func (t *Thread) interruptAfter(signal int32) error {
	if err := t.request(unix.PTRACE_INTERRUPT, 0, 0); err != nil {
		return err
	}
	return t.request(unix.PTRACE_CONT, 0, uintptr(signal))
}

// childInfo is a siginfo as waitid fills it.
type childInfo struct {
	_, _, code     int32
	_              [0]uintptr
	pid, _, status int32
	_              [104]byte
}

func waitid(kind, id, options int) (info childInfo, err error) {
	err = unix.Waitid(kind, id, (*unix.Siginfo)(unsafe.Pointer(&info)), options, nil)
	return info, err
}

// wait returns the signal of the next stop, with its event in the second byte.
func (t *Thread) wait(deadline time.Time) (int32, error) {
	for nap := 5 * time.Microsecond; time.Now().Before(deadline); nap = min(nap+nap/4, 5*time.Millisecond) {
		info, err := waitid(unix.P_PID, t.ID, unix.WSTOPPED|unix.WALL|unix.WNOHANG)
		if err != nil {
			return 0, ErrGone
		}
		if info.pid != 0 {
			return info.status, nil
		}
		pause := unix.NsecToTimespec(int64(nap)) // time.Sleep would take a millisecond
		_ = unix.Nanosleep(&pause, nil)
	}
	return 0, fmt.Errorf("thread %d does not respond: %w", t.ID, os.ErrDeadlineExceeded)
}

// ReapChild waits until any child has ended. Unlike wait4, it does not take the stops
// of a child that is being traced.
func ReapChild(usage *unix.Rusage) (pid int, status unix.WaitStatus, err error) {
	const exited, dumped = 1, 3 // CLD_EXITED to CLD_DUMPED
	for {
		info, err := waitid(unix.P_ALL, 0, unix.WEXITED|unix.WNOWAIT)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, 0, err
		case info.code < exited || info.code > dumped:
			time.Sleep(time.Millisecond)
		default:
			pid, _ = unix.Wait4(int(info.pid), &status, unix.WNOHANG, usage)
			if pid > 0 {
				return pid, status, nil
			}
		}
	}
}

func failure(errno unix.Errno) error {
	switch errno {
	case 0:
		return nil
	case unix.ESRCH:
		return ErrGone
	}
	return errno
}

func (t *Thread) request(op int, addr, data uintptr) error {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(op), uintptr(t.ID), addr, data, 0, 0)
	return failure(errno)
}

func (t *Thread) transfer(op int, addr uintptr, data unsafe.Pointer) error {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(op), uintptr(t.ID), addr, uintptr(data), 0, 0)
	return failure(errno)
}
