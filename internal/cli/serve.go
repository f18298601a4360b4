package cli

import (
	"context"
	"flag"
	"os"
	"os/signal"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"nativehook/configs"
	"nativehook/daemon"
	"nativehook/internal/openharmony/device"
)

var _ = register(command{
	name:    "serve",
	rank:    60,
	summary: "run as a service that records for ctl, and for a directory of configs",
	usage: `[OPTION]...

SIGHUP reads the config directory again. SIGTERM and SIGINT finish every file, and exit.`,
	setup: func(flags *flag.FlagSet) func([]string) error {
		options := daemon.ServiceOptions{Version: version, Log: noteLine}
		flags.StringVar(&options.Socket, "socket", "", "`PATH` of the control socket")
		flags.StringVar(&options.HookSocket, "hook-socket", "", "`PATH` of the stock client's hook socket")
		dialect := flags.String("dialect", "", "speak the stock wire of this OpenHarmony `RELEASE` (default: the device's)")
		var listening listening
		listening.declare(flags)
		var dirs listFlag
		flags.Var(&dirs, "config-dir", "record each app that a config in `DIR` names, whenever it runs; may be repeated, and a later one wins")
		return func(operands []string) error {
			useHilogUnderInit()
			if len(operands) > 0 {
				return usagef("serve takes no operand, but got %q", operands[0])
			}
			options.Stock = options.HookSocket != "" || *dialect != "" || device.This.IsOpenHarmony()
			options.Release = sync.OnceValues(func() (configs.Release, error) { return stockRelease(*dialect) })
			if *dialect != "" {
				if _, err := options.Release(); err != nil {
					return err
				}
			}
			return serve(options, &listening, slices.DeleteFunc(dirs, func(dir string) bool { return dir == "" }))
		}
	},
})

func serve(options daemon.ServiceOptions, listening *listening, dirs []string) error {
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
	for <-received == unix.SIGHUP {
		if err := reload(); err != nil {
			notef("%v; the earlier configs stay", err)
		}
	}
	return service.Close()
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
	if err != nil {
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
