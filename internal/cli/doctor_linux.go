package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"nativehook/daemon"
	"nativehook/hook/client"
	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/openharmony/device"
)

func (o *recordOptions) diagnose(program []string) error {
	var c checkup
	canRecord := daemon.CanAttach
	if o.socket != "" || device.This.IsOpenHarmony() {
		c.checkDevice(cmp.Or(o.socket, device.HookSocket))
		canRecord = canSignal
	} else {
		c.checkLinux()
	}
	if o.name != "" {
		if named := device.Named(o.name); len(named) > 0 {
			o.pids = append(o.pids, int32(named[0]))
		} else {
			c.check("process", "", fmt.Errorf("none is called %s; the name is the last part of its first argument", o.name))
		}
	}
	for _, pid := range o.pids {
		c.check(fmt.Sprint("process ", pid), procfs.Name(int(pid))+" can be recorded", canRecord(int(pid)))
		c.checkAllocatorOfProcess(int(pid))
		c.checkLoadedClient(int(pid))
	}
	if len(program) > 0 {
		c.checkProgram(program)
	}
	if c.failed {
		return exitStatus(1)
	}
	return nil
}

func (c *checkup) checkProgram(argv []string) {
	err := refuseForeign(argv[0])
	if err == nil {
		_, err = daemon.FindProgram(argv)
	}
	c.check("program", argv[0]+" can be recorded", err)
	if err == nil {
		c.checkAllocatorOfProgram(argv[0])
	}
}

// refuseForeign fails for a program that this processor cannot run. Other faults are left to FindProgram.
func refuseForeign(name string) error {
	path, _ := exec.LookPath(name)
	arch, _ := libraries.PreloadableArch(path)
	if arch == "" || arch == runtime.GOARCH || arch == "arm" && runtime.GOARCH == "arm64" {
		return nil
	}
	return fmt.Errorf("%s is built for %s, and this machine is %s, so it runs here only under an emulator; record it on a machine of its own kind",
		name, arch, runtime.GOARCH)
}

func (c *checkup) checkLinux() {
	library, err := client.Hook.Library(runtime.GOARCH)
	c.check("client library", library, err)
	switch scope := kernelSetting("/proc/sys/kernel/yama/ptrace_scope"); {
	case scope == "3":
		c.say("note", "Yama", "ptrace_scope is 3, so -p, -n and --leak-check cannot work until the next boot")
	case scope != "" && scope != "0" && os.Geteuid() != 0:
		c.say("note", "Yama", "ptrace_scope is "+scope+", so -p and -n need root, or `sysctl kernel.yama.ptrace_scope=0`")
	default:
		c.say("ok", "Yama", "it does not keep this user from attaching")
	}
}

func (c *checkup) checkDevice(socket string) {
	ownShouldWork := c.checkOwnClient()
	release, err := device.This.Release()
	if err != nil {
		err = fmt.Errorf("%w; `--client native` needs no stock wire, and --dialect names one at the app's risk", err)
	}
	if err != nil && ownShouldWork {
		c.say("note", "release", err.Error())
	} else {
		c.check("release", fmt.Sprint("the wire is that of ", release), err)
	}
	if doubt := device.This.DoubtAboutWire(); doubt != "" {
		c.say("note", "release", doubt)
	}

	switch debuggable, _ := device.This.Get("const.debuggable"); {
	case debuggable != "1":
		err = errors.New("this is a user build, where only the stock tools may record; from a laptop, `nativehook record --device` drives hiprofiler_cmd")
	case os.Geteuid() != 0:
		err = errors.New("this shell is not root; run `hdc smode`")
	default:
		err = nil
	}
	c.check("build", "a root build, and we are root", err)

	err = nil
	if device.IsListening(socket) {
		err = fmt.Errorf("a daemon is listening on %s; ours takes `nativehook ctl`, and %s", socket, device.EndStockDaemon)
	}
	c.check("hook socket", "no daemon is listening on "+socket, err)
	if name, _ := device.This.AwaitedAtStartup(); name != "" {
		c.say("note", "startup parameter", name+" is awaited; if no daemon is running, `param set libc.hook_mode startup:disabled` clears it")
	}
	c.checkSELinux()
}

func (c *checkup) checkSELinux() {
	switch {
	case device.InDaemonDomain():
		c.say("ok", "SELinux", "we are in the stock daemon's domain, so system apps and services can be recorded too; files go in "+device.ScratchDir)
	case kernelSetting("/sys/fs/selinux/enforce") == "1":
		c.say("note", "SELinux", "from this shell, only ordinary and debug apps can be recorded. For system apps and services, "+
			"install nativehook as /system/bin/native_daemon and run it by that path, or run `setenforce 0`")
	default:
		c.say("ok", "SELinux", "it is not enforcing")
	}
}

func canSignal(pid int) error {
	process, err := device.Find(pid)
	if err != nil {
		return err
	}
	if _, err := process.Maps(); err != nil {
		return fmt.Errorf("%w; run as root", err)
	}
	return process.Hookable()
}

// kernelSetting is "" where the kernel lacks the setting.
func kernelSetting(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}
