package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"nativehook/internal/remote"
	"nativehook/internal/text/printable"
	"nativehook/internal/text/words"
)

// diagnoseDevice is `doctor --device`.
func (o *recordOptions) diagnoseDevice(call *deviceCall) error {
	var c checkup
	device, err := remote.Connect(call.stop, call.key)
	if err != nil {
		c.check("device", "", err)
		return exitStatus(1)
	}
	defer device.Close()
	c.say("ok", "device", fmt.Sprintf("%s runs %s on %s", device.Key, device.System, device.Arch))
	if device.WhyStockOnly() == "" {
		err = call.withJob(device, func(job *remote.Job) error { return c.askOurs(call, job) })
	} else {
		err = c.checkStockTools(call.stop, device, o)
	}
	if err == nil && o.name == "" && len(o.pids) == 0 && len(call.program) == 0 {
		err = listApps(call.stop, device)
	}
	if err == nil && c.failed {
		return exitStatus(1)
	}
	return err
}

// askOurs runs doctor on the device.
func (c *checkup) askOurs(call *deviceCall, job *remote.Job) error {
	defer job.Release()
	binary, err := call.install(job, noteLine)
	c.check("recorder", "nativehook itself records, as "+binary, err)
	if err != nil {
		return nil
	}
	status, err := job.Run(call.abandon, call.stop, remote.Command{
		Arguments: append([]string{binary, "doctor"}, call.forwarded()...), StopSignal: "TERM",
		OnLine: func(line string) { fmt.Println(printable.Line(line)) }, OnSize: func(uint64) {}, OnRefusal: func() {},
	})
	c.failed = c.failed || status != 0
	return err
}

func (c *checkup) checkStockTools(ctx context.Context, device *remote.Device, o *recordOptions) error {
	c.say("note", "build", "only the stock tools may record, since "+device.WhyStockOnly()+
		". Every report works on their traces; there is no --listen, no --leak-check and no account of resident memory")
	var missing error
	if !device.HasStockRecorder {
		missing = errNoStockRecorder
	}
	c.check("recorder", "`record --device` has hiprofiler_cmd record", missing)
	apps, err := device.Apps(ctx)
	if err != nil {
		return err
	}
	if o.name != "" {
		c.checkApp(apps, "app "+o.name, func(app remote.App) bool { return app.Name == o.name })
	}
	for _, pid := range o.pids {
		c.checkApp(apps, fmt.Sprint("process ", pid), func(app remote.App) bool { return app.PID == pid })
	}
	return nil
}

func (c *checkup) checkApp(apps []remote.App, topic string, isMeant func(remote.App) bool) {
	switch i := slices.IndexFunc(apps, isMeant); {
	case i < 0:
		c.check(topic, "", errors.New("no such app is running; `nativehook doctor --device` lists those that are"))
	case apps[i].Obstacle != "":
		c.check(topic, "", errors.New(apps[i].Obstacle))
	default:
		c.check(topic, apps[i].Name+" can be recorded", nil)
	}
}

// listApps prints the running apps that can be recorded, and counts the others.
func listApps(ctx context.Context, device *remote.Device) error {
	apps, err := device.Apps(ctx)
	if err != nil {
		return err
	}
	var c checkup
	var others []remote.App
	for _, app := range apps {
		if app.Obstacle == "" {
			c.say("ok", fmt.Sprint("process ", app.PID), app.Name+" can be recorded")
		} else {
			others = append(others, app)
		}
	}
	if len(others) > 0 {
		c.say("note", "apps", fmt.Sprintf("%s cannot be recorded, such as %s: %s", words.Count(int64(len(others)), "running app"), others[0].Name, others[0].Obstacle))
	}
	if len(others) == len(apps) {
		c.say("note", "apps", "none that can be recorded is running; start yours, or record it with --startup NAME")
	}
	return nil
}
