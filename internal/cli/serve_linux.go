package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"nativehook/configs"
	"nativehook/daemon"
	"nativehook/internal/openharmony/binder"
	"nativehook/internal/openharmony/device"
	"nativehook/internal/openharmony/hilog"
)

func serveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "serve",
		Aliases: []string{"sa"}, // the stock daemon's word
		Short:   "Run as a service that records for ctl, and for a directory of configs",
		Long:    "Runs until SIGTERM or SIGINT, which finish every file. SIGHUP reads the config directory again.",
		Example: "  nativehook serve --config-dir /etc/nativehook/apps",
		Args:    operandsBetween(0, 0),
	}
	flags := command.Flags()
	options := daemon.ServiceOptions{Version: version, Log: noteLine}
	flags.StringVar(&options.Socket, "socket", "", "`PATH` of the control socket")
	flags.StringVar(&options.HookSocket, "hook-socket", "", "`PATH` of the stock client's hook socket")
	flags.StringVar(&options.Binder, "binder", "", "be system ability 1205 on this binder `DEVICE` (default for sa on OpenHarmony: "+binder.Device+")")
	dialect := flags.String("dialect", "", "speak the stock wire and parcels of this OpenHarmony `RELEASE` (default: the device's)")
	var listening listening
	listening.declare(flags)
	var dirs []string
	flags.StringArrayVar(&dirs, "config-dir", nil, "record each app that a config in `DIR` names, whenever it runs; may be repeated, and a later one wins")
	command.RunE = action(func([]string) error {
		useHilogUnderInit()
		isStockAbility := command.CalledAs() == "sa" && device.This.IsOpenHarmony()
		if isStockAbility && !flags.Changed("binder") {
			options.Binder = binder.Device
		}
		options.Stock = options.Binder != "" || options.HookSocket != "" || *dialect != "" || device.This.IsOpenHarmony()
		options.Release = sync.OnceValues(func() (configs.Release, error) { return stockRelease(*dialect) })
		if *dialect != "" {
			if _, err := options.Release(); err != nil {
				return err
			}
		}
		dirs = slices.DeleteFunc(dirs, func(dir string) bool { return dir == "" })
		endsWhenIdle := isStockAbility && daemon.IsStartedByInit() && len(dirs) == 0
		return serve(options, &listening, dirs, endsWhenIdle)
	})
	return command
}

func serve(options daemon.ServiceOptions, listening *listening, dirs []string, endsWhenIdle bool) error {
	done, err := listening.bind()
	if err != nil {
		return err
	}
	defer done()
	received := make(chan os.Signal, 8)
	signal.Notify(received, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGHUP)
	signal.Ignore(unix.SIGPIPE)
	daemon.KeepHeapSmall()
	service, err := daemon.Serve(options)
	if err != nil {
		return err
	}
	listening.serve(service.Watch())
	defer listening.end()
	reload := func() error {
		if len(dirs) == 0 {
			return nil
		}
		return service.LoadAppDirs(dirs, appRequest)
	}
	if err := reload(); err != nil {
		_ = service.Close()
		return usageError{err}
	}
	for {
		select {
		case <-service.Quiet():
			if endsWhenIdle && service.CloseIfIdle() {
				notef("no session has run for a while, so the ability ends")
				return errors.Join(service.Close(), device.This.EndAbility())
			}
		case which := <-received:
			if which != unix.SIGHUP {
				return service.Close()
			}
			if err := reload(); err != nil {
				notef("%v; the earlier configs stay", err)
			}
		}
	}
}

// appRequest reads a file of the config directory.
func appRequest(path string) (daemon.Request, error) {
	request, err := (&recordOptions{configPath: path}).request("start")
	if request.Dir == "/" && device.This.IsOpenHarmony() { // where init starts a service
		request.Dir = device.ScratchDir
	}
	return request, err
}

// runPlugin has no command line, so other sockets than the usual ones come from the environment.
func runPlugin() error {
	useHilogUnderInit()
	release, err := stockRelease(os.Getenv("NATIVEHOOK_DIALECT"))
	if err != nil && !daemon.UsesOwnInApp("") {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGHUP)
	defer stop()
	signal.Ignore(unix.SIGPIPE)
	daemon.KeepHeapSmall()
	return daemon.RunPlugin(ctx, daemon.PluginOptions{
		Socket:     os.Getenv("NATIVEHOOK_PROFILER_SOCKET"),
		HookSocket: daemon.HookSocketOptions{Socket: os.Getenv("NATIVEHOOK_HOOK_SOCKET"), Release: release, Warn: noteLine},
		Session: func(config *configs.Config) daemon.Options {
			options := daemon.Options{Config: config, Version: version, Warn: noteLine}
			if config.Hook.SaveFile {
				config.Output = config.Hook.FileName
				options.Format = stockTextFormat(config)
			}
			return options
		},
	})
}

// useHilogUnderInit sends messages to the system's log when stderr is /dev/null, as init leaves it.
func useHilogUnderInit() {
	stderr, _ := os.Stderr.Stat()
	null, _ := os.Stat(os.DevNull)
	if os.SameFile(stderr, null) {
		writeMessage = func(line string) { _ = hilog.Send(hilog.Socket, line) } // there is nowhere else to say it
	}
}
