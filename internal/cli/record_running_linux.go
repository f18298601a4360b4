package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"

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
	hasStockOption := o.socket != "" || o.dialect != ""
	switch {
	case len(pids) == 0 && awaited == "":
		return usagef("say what to record: -- PROGRAM, -p PID, -n NAME or --startup NAME")
	case o.name != "" && o.startup != "":
		return usagef("give either -n or --startup")
	case o.client == "native" && hasStockOption:
		return usagef("--socket and --dialect are for the stock client")
	case !hasStockOption && daemon.UsesOwnInApp(o.client):
		return o.recordInApp(options, pids, awaited)
	case o.client == "stock" || hasStockOption || o.client == "" && device.This.IsOpenHarmony():
		return o.recordStock(options, pids, awaited)
	case options.Config.Hook.StartupMode && awaited != "":
		return usagef("only OpenHarmony can hook %s as it starts; here, use nativehook record -- PROGRAM", awaited)
	case awaited != "":
		return fmt.Errorf("no process is called %s", awaited)
	}
	options, err = o.nativeOptions()
	if err != nil {
		return err
	}
	received := catchEndings()
	defer signal.Stop(received)
	return o.follow(options, nil, pids, "", received)
}

// catchEndings keeps signals from ending us before each process has been left as it was.
func catchEndings() chan os.Signal {
	received := signals.Relay(unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP)
	signal.Notify(received, unix.SIGINT) // even if it is ignored, as in a script's background job
	signal.Ignore(unix.SIGPIPE)
	return received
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
	}
	if err != nil {
		return 0, fmt.Errorf("%w; nothing was sent to any process. `--client native` needs no stock wire, and --dialect names one at the app's risk", err)
	}
	if doubt := device.This.DoubtAboutWire(); doubt != "" {
		noteLine(doubt)
	}
	return release, nil
}

func (o *recordOptions) recordStock(options daemon.Options, pids []int, awaited string) error {
	if o.leakCheck || o.checkWalks {
		return usagef("--leak-check and --check-walks need --client native")
	}
	release, err := stockRelease(o.dialect)
	if err != nil {
		return err
	}
	options.Config, err = daemon.ResolveStock(options.Config, release, o.configPath != "")
	if err != nil {
		return usagef("%s: %w", cmp.Or(o.configPath, "--set"), err)
	}
	received := catchEndings()
	defer signal.Stop(received)
	server, err := daemon.OpenHookSocket(daemon.HookSocketOptions{Socket: o.socket, Release: release, Warn: options.Warn})
	if err != nil {
		return err
	}
	defer server.Close()
	return o.follow(options, server, pids, awaited, received)
}

// follow records until the processes end or a signal comes. Without a server, it attaches our own client.
func (o *recordOptions) follow(options daemon.Options, server *daemon.HookSocket, pids []int, awaited string, received <-chan os.Signal) error {
	name := awaited
	if len(pids) > 0 {
		name = cmp.Or(procfs.Name(pids[0]), "process")
	}
	session, err := o.openSession(options, name)
	if err != nil {
		return err
	}
	recording, err := session.Record(server, pids, awaited)
	if err != nil {
		return err
	}
	switch {
	case o.announce != nil:
		o.announce(options.Config, pids, awaited)
	case awaited != "":
		o.remark("waiting for " + awaited + " to start")
	case server == nil:
		o.remark("attached; recording until Ctrl-C, or until the process exits")
	}

	hideStatus := o.showStatus(session, false)
	select {
	case <-recording.Done():
	case <-received:
	}
	err = recording.Finish()
	hideStatus()
	defer o.listening.end()

	if err != nil && sumOf(session.Summaries()).Events == 0 {
		return err // which says why there is nothing to sum up
	}
	if server != nil && !options.InApp && !options.Config.Hook.Blocked {
		o.remark("blocked is false, so the client drops events without counting them whenever its ring is full")
	}
	o.summarize(session, options.Format)
	return err
}
