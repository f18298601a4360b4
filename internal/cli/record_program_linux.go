package cli

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"nativehook/configs"
	"nativehook/daemon"
	"nativehook/internal/linux/signals"
)

const (
	// A second interrupt within this time is meant for us, not for the program.
	impatience = 3 * time.Second
	// Children that outlive the program by less than this are not worth a message.
	lingering = time.Second
)

func (o *recordOptions) recordProgram(argv []string) error {
	options, err := o.nativeOptions()
	if err != nil {
		return err
	}
	if o.socket != "" || o.dialect != "" {
		return usagef("--socket and --dialect are for the stock client, which is reached with -p, -n or --startup")
	}
	if hook := options.Config.Hook; hook.Pid != 0 || len(hook.ExpandPids) != 0 || hook.ProcessName != "" {
		o.remark("the config's pid, expand_pids and process_name have no effect: the program to run is the target")
		hook.Pid = 0
		hook.ExpandPids = nil
		hook.ProcessName = ""
		hook.StartupMode = false
	}
	program, err := daemon.FindProgram(argv)
	if err != nil {
		return err
	}
	program.ScriptFrames = o.scriptFrames
	status, err := o.launch(options, program)
	if err != nil && status == 0 {
		return err
	} else if err != nil {
		notef("%v", err)
	}
	if status.Signaled() {
		signals.DieOf(status.Signal())
		return exitStatus(128 + int(status.Signal()))
	}
	return exitStatus(status.ExitStatus())
}

// launch records a program, and returns how it ended.
func (o *recordOptions) launch(options daemon.Options, program *daemon.Program) (syscall.WaitStatus, error) {
	session, err := o.openSession(options, program.Argv[0])
	if err != nil {
		return 0, err
	}
	received := signals.Relay(unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGPIPE)
	defer signal.Stop(received)
	launch, err := session.Launch(program)
	if err != nil {
		return 0, errors.Join(err, session.Finish())
	}
	r := programRun{options: o, session: session, launch: launch, format: options.Format, hideStatus: o.showStatus(session, true)}
	r.supervise(received)
	return r.status, r.err
}

// A programRun lasts until both the program and its recording have ended, in either order.
type programRun struct {
	options    *recordOptions
	session    *daemon.Session
	launch     *daemon.Launch
	format     configs.OutputFormat
	hideStatus func()

	status           syscall.WaitStatus
	exited, finished bool
	interrupted      time.Time
	err              error
}

func (r *programRun) supervise(received <-chan os.Signal) {
	var allExited <-chan struct{}
	var linger <-chan time.Time
	for stopping := r.session.Stopping(); !r.exited || !r.finished; {
		select {
		case r.status = <-r.launch.Exited:
			r.exited = true
			allExited = r.launch.AllExited
			linger = time.After(lingering)
			if r.options.noWait {
				r.finish()
			}
		case <-linger:
			r.options.remark("the program has exited; recording its children until they do too (Ctrl-C or --no-wait stops sooner)")
		case <-allExited:
			r.finish()
		case <-stopping:
			stopping = nil
			if !r.finished {
				r.finish()
				if !r.exited {
					r.options.remark("the recording has ended; the program runs on")
				}
			}
		case signal := <-received:
			r.handle(signal.(syscall.Signal))
		}
	}
}

func (r *programRun) handle(signal syscall.Signal) {
	onTerminal := signals.InForeground()
	switch {
	case signal == unix.SIGPIPE: // our own stderr is gone
	case r.exited && signal != unix.SIGUSR1 && signal != unix.SIGUSR2 && signal != unix.SIGALRM:
		r.finish()
	case signal == unix.SIGINT && time.Since(r.interrupted) < impatience && !r.finished:
		notef("interrupted twice: ending the recording; the program runs on")
		r.finish()
		if !onTerminal { // on a terminal, it would lose its input if we left
			r.exited, r.status = true, syscall.WaitStatus(unix.SIGINT)
		}
	case onTerminal && (signal == unix.SIGINT || signal == unix.SIGQUIT): // the terminal sent it to the program too
	default:
		r.launch.Signal(signal)
	}
	if signal == unix.SIGINT {
		r.interrupted = time.Now()
	}
}

func (r *programRun) finish() {
	if r.finished {
		return
	}
	r.finished = true
	r.err = errors.Join(r.launch.Close(), r.session.Finish())
	r.hideStatus()
	r.options.summarize(r.session, r.format)
	r.options.listening.end()
}
