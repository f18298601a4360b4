// Package remote records on an OpenHarmony device from another machine, through hdc.
//
// A Device says what is possible there. A Job is one command on it, with a folder of its own,
// which is removed only when every file in it has arrived here whole.
package remote

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"nativehook/configs"
	"nativehook/internal/remote/hdc"
)

// A Device is one that hdc has a link to.
type Device struct {
	Key      string
	System   string // such as "OpenHarmony-5.1.0.108"
	Arch     string // a GOARCH
	IsRoot   bool   // hdc's shell is root's
	IsRetail bool   // a user build, where only the stock tools may record
	// HasStockRecorder is true if there is a hiprofiler_cmd.
	HasStockRecorder bool

	isPermissive bool // SELinux refuses nothing
	link         *hdc.Link
	dir          string // where we may write
}

// Connect finds the device with a key, or the only one if key is "".
func Connect(ctx context.Context, key string) (*Device, error) {
	dir := cmp.Or(os.Getenv("NATIVEHOOK_DEVICE_DIR"), "/data/local/tmp")
	if !hdc.IsPlain(dir) {
		return nil, fmt.Errorf("NATIVEHOOK_DEVICE_DIR is %q, and hdc needs a whole path of ASCII letters, digits and ._-", dir)
	}
	link, err := hdc.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	d := &Device{Key: link.Key, link: link, dir: dir}
	lines, err := link.Run(ctx, askForFacts)
	if err == nil {
		err = d.learn(lines)
	}
	if err != nil {
		link.Close()
		return nil, fmt.Errorf("device %s: %w", d.Key, err)
	}
	return d, nil
}

// Close removes the local copies that Fetch made.
func (d *Device) Close() { d.link.Close() }

const askForFacts = `echo system=$(param get const.ohos.fullname); echo debuggable=$(param get const.debuggable); ` +
	`echo abi=$(param get const.product.cpu.abilist); echo loaders=$(ls /system/lib/ld-musl-* 2>/dev/null); ` +
	`echo user=$(id -u); echo recorder=$(command -v hiprofiler_cmd); echo enforce=$(cat /sys/fs/selinux/enforce 2>/dev/null)`

// learn reads the answer to askForFacts.
func (d *Device) learn(lines []string) error {
	facts := map[string]string{}
	for _, line := range lines {
		if name, value, _ := strings.Cut(line, "="); !strings.HasPrefix(value, "Get parameter") { // which says that it is not set
			facts[name] = value
		}
	}
	d.System = cmp.Or(facts["system"], "an unnamed system")
	d.IsRoot = facts["user"] == "0"
	d.IsRetail = facts["debuggable"] != "1"
	d.HasStockRecorder = facts["recorder"] != ""
	d.isPermissive = facts["enforce"] == "0"
	// The kernel's architecture would mislead: it may be 64-bit under 32-bit programs.
	switch programs := facts["abi"] + " " + facts["loaders"]; {
	case strings.Contains(programs, "x86_64"): // first, since an emulator may also list what it can translate
		d.Arch = "amd64"
	case strings.Contains(programs, "arm64"), strings.Contains(programs, "aarch64"):
		d.Arch = "arm64"
	case strings.Contains(programs, "arm"), facts["abi"] == "default":
		d.Arch = "arm"
	default:
		return fmt.Errorf("cannot tell its architecture from const.product.cpu.abilist, which is %q", facts["abi"])
	}
	return nil
}

// Release returns the device's, or the newest known one if it names no other.
func (d *Device) Release() configs.Release {
	release, _ := configs.ParseRelease(d.System) // 0 if it is not known
	return cmp.Or(release, configs.Newest)
}

// WhyStockOnly says why nativehook itself may not record there, or returns "".
func (d *Device) WhyStockOnly() string {
	switch {
	case d.IsRetail:
		return "this is a user build"
	case !d.IsRoot:
		return "hdc is not root, which `hdc smode` would change"
	}
	return ""
}
