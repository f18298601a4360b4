package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"

	"golang.org/x/sys/unix"

	"nativehook/daemon"
	"nativehook/hook/client"
	"nativehook/internal/openharmony/device"
)

// recordInApp records OpenHarmony's processes with our own client as their hook.
func (o *recordOptions) recordInApp(options daemon.Options, pids []int, awaited string) (err error) {
	options.InApp = true
	options.Config, err = daemon.ResolveInApp(options.Config, o.configPath != "")
	if err != nil {
		return usagef("%s: %w", cmp.Or(o.configPath, "--set"), err)
	}
	if err := o.checkLeakCheck(options.Config); err != nil {
		return err
	}
	if o.leakCheck && device.InDaemonDomain() {
		return usagef("--leak-check has to stop the app, which SELinux allows only a binary that a root shell runs from %s", device.ScratchDir)
	}
	received := catchEndings()
	defer signal.Stop(received)
	release, _ := device.This.Release() // our client serves the unknown ones too
	server, err := daemon.OpenHookSocket(daemon.HookSocketOptions{Release: release, Warn: options.Warn})
	if err != nil {
		return err
	}
	defer server.Close()
	return o.follow(options, server, pids, awaited, received)
}

// checkOwnClient says whether `--client native` should work. It is no failure if not, since the stock client is the default.
func (c *checkup) checkOwnClient() (shouldWork bool) {
	const topic = "--client native"
	if device.This.HasOwnInstalled() {
		c.say("ok", topic, "our client is installed as the system's hook, so it is the default, and the stock one cannot be used")
		return true
	}
	if err := whyCannotLend(); err != nil {
		c.say("note", topic, "it will not work: "+err.Error())
		return false
	}
	c.say("ok", topic, "it should work, unless this kernel enforces code signing; a refused load leaves the app unharmed")
	return true
}

func whyCannotLend() error {
	library := device.This.LibraryFor(runtime.GOARCH)
	switch {
	case !device.Exists(library):
		return fmt.Errorf("there is no %s to bind ours over", library)
	case os.Geteuid() != 0 || device.InDaemonDomain():
		return fmt.Errorf("only a root shell can bind our client over %s, with a binary that is not /system/bin/native_daemon", library)
	}
	if _, err := client.App.Image(runtime.GOARCH); err != nil {
		return err
	}
	mount, err := unix.OpenTree(unix.AT_FDCWD, library, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC) // attached nowhere
	if errors.Is(err, unix.ENOSYS) {
		return errors.New("binding into an app's namespace needs Linux 5.2")
	}
	if err != nil {
		return fmt.Errorf("this shell may not mount: %w", err)
	}
	return unix.Close(mount)
}

// checkLoadedClient says which client a process is tied to, if any.
func (c *checkup) checkLoadedClient(pid int) {
	process, _ := device.Find(pid) // one that is missing has been reported
	topic := fmt.Sprint("process ", pid)
	switch process.LoadedClient() {
	case device.StockClient:
		c.say("note", topic, "it has loaded the stock client, so --client native needs a restart of the app")
	case device.OwnClient:
		c.say("note", topic, "it has loaded our client, so the stock one needs a restart of the app")
	}
}
