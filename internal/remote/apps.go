package remote

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	"nativehook/configs"
)

// An App is a running process of an application.
type App struct {
	PID  int32
	Name string
	// Obstacle says why it cannot be recorded from here, or is "".
	Obstacle string
}

// Every app runs in an SELinux domain whose name ends in _hap.
const askForApps = `for process in /proc/[0-9]*; do domain=; read -r domain <$process/attr/current; case $domain in ` +
	`*_hap:*) echo ${process##*/} $domain $(base64 <$process/cmdline);; esac; done 2>/dev/null; true`

// Apps returns the running apps, in the order of their names.
func (d *Device) Apps(ctx context.Context) ([]App, error) {
	lines, err := d.link.Run(ctx, askForApps)
	var apps []App
	for _, line := range lines {
		if app, ok := d.parseApp(line); ok { // a process that is ending has no name
			apps = append(apps, app)
		}
	}
	slices.SortFunc(apps, func(a, b App) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.PID, b.PID)) })
	return apps, err
}

// parseApp reads "PID u:r:DOMAIN:s0 ARGUMENTS", with the last in base64.
func (d *Device) parseApp(line string) (App, bool) {
	words := strings.Fields(line)
	if len(words) < 3 {
		return App{}, false
	}
	pid, pidErr := strconv.ParseInt(words[0], 10, 32)
	arguments, nameErr := base64.StdEncoding.DecodeString(strings.Join(words[2:], ""))
	name, _, _ := strings.Cut(string(arguments), "\x00")
	name = name[strings.LastIndexByte(name, '/')+1:]
	return App{int32(pid), name, d.obstacle(words[1])}, pidErr == nil && nameErr == nil && name != ""
}

func (d *Device) obstacle(label string) string {
	switch {
	case strings.Contains(label, "debug_hap:"):
		return ""
	case d.IsRetail && d.Release() >= configs.Release500:
		return "it is not signed for debugging, which a user build demands"
	case d.WhyStockOnly() != "", d.isPermissive, strings.Contains(label, ":normal_hap:"):
		return ""
	}
	return "it is a system app, which SELinux keeps from a pushed binary; `hdc shell setenforce 0` lifts that"
}
