package cli

import (
	"cmp"
	"errors"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"nativehook/daemon"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/signals"
)

// recordByAttach records running processes by loading our own client into them.
func (o *recordOptions) recordByAttach(pids []int) error {
	options, err := o.nativeOptions()
	if err != nil {
		return err
	}
	session, err := openSession(options, cmp.Or(procfs.Name(pids[0]), "process"))
	if err != nil {
		return err
	}
	received := signals.Relay(unix.SIGHUP, unix.SIGTERM)
	signal.Notify(received, unix.SIGINT) // even if ignored, as in a script's background job
	signal.Ignore(unix.SIGPIPE)          // a closed stderr must not keep us from detaching
	defer signal.Stop(received)

	attachments, err := attachAll(session, pids)
	hideStatus := func() {}
	if err == nil {
		if !o.quiet {
			notef("attached; recording until Ctrl-C, or until the process exits")
		}
		hideStatus = o.showStatus(session, false)
		awaitEnd(session, attachments, received)
	}
	finishErr := session.Finish()
	hideStatus()
	for _, attachment := range attachments {
		if err := attachment.Detach(); err != nil {
			notef("%v", err)
		}
	}
	if err == nil {
		o.summarize(session, options.Format)
	}
	return errors.Join(err, finishErr)
}

// attachAll begins the session if every process can be attached. It returns those that were.
func attachAll(session *daemon.Session, pids []int) (attachments []*daemon.Attachment, err error) {
	for _, pid := range pids {
		attachment, err := session.Attach(pid)
		if err != nil {
			return attachments, err
		}
		attachments = append(attachments, attachment)
	}
	return attachments, session.Begin()
}

func awaitEnd(session *daemon.Session, attachments []*daemon.Attachment, received <-chan os.Signal) {
	for _, attachment := range attachments {
		select {
		case <-attachment.Ended:
		case <-session.Stopping():
			return
		case <-received:
			return
		}
	}
}
