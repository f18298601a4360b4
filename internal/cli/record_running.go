package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os/signal"
	"strconv"

	"golang.org/x/sys/unix"

	"nativehook/configs"
	"nativehook/daemon"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/signals"
	"nativehook/internal/openharmony/device"
)

// recordRunning records the processes that the options or the config choose.
func (o *recordOptions) recordRunning() error {
	options, err := o.sessionOptions()
	if err != nil {
		return err
	}
	pids, awaited := daemon.Selected(options.Config.Hook)
	switch {
	case len(pids) == 0 && awaited == "":
		return usagef("say what to record: -- PROGRAM, -p PID, -n NAME or --startup NAME")
	case o.name != "" && o.startup != "":
		return usagef("give either -n or --startup")
	case o.client == "native" && (o.socket != "" || o.dialect != ""):
		return usagef("--socket and --dialect are for the stock client")
	case o.client == "stock" || o.socket != "" || o.dialect != "" || o.client == "" && device.This.IsOpenHarmony():
		return o.recordStock(options, pids, awaited)
	case options.Config.Hook.StartupMode && awaited != "":
		return usagef("only OpenHarmony can hook %s as it starts; here, use nativehook record -- PROGRAM", awaited)
	case awaited != "":
		return fmt.Errorf("no process is called %s", awaited)
	}
	if o.announce != nil {
		o.announce(options.Config, pids, "")
	}
	return o.recordByAttach(pids)
}

// stockRelease returns the release that --dialect names, or else the device's own.
func stockRelease(dialect string) (configs.Release, error) {
	if dialect != "" {
		release, err := configs.ParseRelease(dialect)
		if err != nil {
			return 0, usagef("--dialect: %w", err)
		}
		return release, nil
	}
	release, err := device.This.Release()
	if errors.Is(err, device.ErrNotOpenHarmony) {
		notef("%v, so the wire is that of %v; --dialect chooses another", err, configs.Release41)
		return configs.Release41, nil
	} else if err != nil {
		return 0, fmt.Errorf("%w; nothing was sent to any process, and --dialect overrides this at the app's risk", err)
	}
	return release, nil
}

func (o *recordOptions) recordStock(options daemon.Options, pids []int, awaited string) error {
	if o.leakCheck || o.checkWalks {
		return usagef("--leak-check and --check-walks need the native client")
	}
	release, err := stockRelease(o.dialect)
	if err != nil {
		return err
	}
	if options.Config, err = daemon.ResolveStock(options.Config, release, o.configPath != ""); err != nil {
		return usagef("%s: %w", cmp.Or(o.configPath, "--set"), err)
	}
	// From here on no signal may end us: a client whose daemon just vanishes can be silenced for good.
	received := signals.Relay(unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGPIPE)
	defer signal.Stop(received)
	server, err := daemon.Listen(daemon.ServerOptions{Socket: o.socket, Release: release, Warn: options.Warn})
	if err != nil {
		return err
	}
	defer server.Close()
	name := awaited
	if len(pids) > 0 {
		name = cmp.Or(procfs.Name(pids[0]), strconv.Itoa(pids[0]))
	}
	session, err := openSession(options, name)
	if err != nil {
		return err
	}
	targets := server.Targets(session)
	if err = targets.Signal(pids...); err == nil && awaited != "" {
		err = targets.Await(awaited)
	}
	if err == nil {
		err = session.Begin()
	}
	if err != nil {
		_ = targets.Close() // that they never connected adds nothing
		return errors.Join(err, session.Finish())
	}
	if o.announce != nil {
		o.announce(options.Config, pids, awaited)
	} else if awaited != "" {
		notef("waiting for %s to start", awaited)
	}
	hideStatus := o.showStatus(session, false)
	for running := true; running; {
		select {
		case <-targets.Ended():
			running = targets.Left() > 0
		case <-session.Stopping():
			running = false
		case number := <-received:
			running = number == unix.SIGPIPE // only our own stderr is gone
		}
	}
	err = errors.Join(targets.Close(), session.Finish())
	hideStatus()
	if len(session.Summaries()) == 0 {
		return cmp.Or(err, fmt.Errorf("%s did not start, so nothing was recorded", name))
	}
	if !options.Config.Hook.Blocked && !o.quiet {
		notef("blocked is false, so the client drops events without counting them whenever its ring is full")
	}
	o.summarize(session, options.Format)
	return err
}
