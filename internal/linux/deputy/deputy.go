// Package deputy runs a job in a second process of this program, which finishes it even if this one is killed.
//
// It is for tracing. Stopping a thread fails a call such as epoll_wait, and only the tracer
// can put that right. A tracer that is killed in between leaves the program with an EINTR.
package deputy

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// programName stands in a deputy's arguments in place of the program's own.
	programName = "nativehook-deputy"
	// linkDescriptor is where exec puts the first extra file.
	linkDescriptor = 3
)

// ErrHungUp says that the process at the other end has closed a Link, or has died.
var ErrHungUp = errors.New("the other process has hung up")

// A Job is work that a deputy can do.
type Job struct {
	Name string
	Work func(*Link) error
}

// ServeIfAsked does the job and exits, if this process was started for it. Call it in an
// init function, so that it works in any program that has the job's package.
func (j Job) ServeIfAsked() {
	if !slices.Equal(os.Args, []string{programName, j.Name}) {
		return
	}
	signal.Ignore(unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT) // a service manager signals every process of a service
	if err := j.Work(newLink(linkDescriptor)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Run starts a deputy, talks to it, hangs up, and waits for its end. It returns talk's own error, or else the job's.
func (j Job) Run(talk func(*Link) error) error {
	var complaint strings.Builder
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{programName, j.Name}, Stderr: &complaint}
	cmd.SysProcAttr = &unix.SysProcAttr{Setsid: true} // out of reach of the terminal, and of a kill of our group
	link, err := start(cmd)
	if err != nil {
		return fmt.Errorf("starting a second process to trace it: %w", err)
	}
	talkError := talk(link)
	_ = link.file.Close()
	exitError := cmd.Wait()
	switch {
	case talkError != nil && !errors.Is(talkError, ErrHungUp):
		return talkError
	case exitError != nil && complaint.Len() > 0:
		return errors.New(strings.TrimSpace(complaint.String()))
	case talkError != nil:
		return fmt.Errorf("the process that traced it ended early, with %v", cmd.ProcessState)
	}
	return nil
}

func start(cmd *exec.Cmd) (*Link, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours := newLink(ends[0])
	theirs := os.NewFile(uintptr(ends[1]), "the deputy's link")
	defer theirs.Close()
	cmd.ExtraFiles = []*os.File{theirs}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, ours.file.Close())
	}
	return ours, nil
}

// A Link carries values between a deputy and the process that started it.
type Link struct {
	file     *os.File
	incoming *json.Decoder
}

func newLink(descriptor int) *Link {
	file := os.NewFile(uintptr(descriptor), "the link")
	return &Link{file, json.NewDecoder(file)}
}

// Send gives a value to the other side.
func (l *Link) Send(value any) error { return hungUp(json.NewEncoder(l.file).Encode(value)) }

// Receive waits for the other side's next value, and stores it through a pointer.
func (l *Link) Receive(value any) error { return hungUp(l.incoming.Decode(value)) }

// Ask sends a value, and receives the answer.
func (l *Link) Ask(question, answer any) error {
	if err := l.Send(question); err != nil {
		return err
	}
	return l.Receive(answer)
}

// HasHungUp reports whether the other side is gone, without waiting.
func (l *Link) HasHungUp() bool {
	watched := []unix.PollFd{{Fd: int32(l.file.Fd())}}
	_, _ = unix.Poll(watched, 0) // an interrupted poll reports nothing
	return watched[0].Revents&unix.POLLHUP != 0
}

func hungUp(err error) error {
	if err != nil {
		return fmt.Errorf("%w: %w", ErrHungUp, err)
	}
	return nil
}
