package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"nativehook/configs"
	"nativehook/daemon"
	"nativehook/internal/openharmony/ability"
	"nativehook/internal/openharmony/device"
	"nativehook/writer"
)

// This file is the binary under the name native_daemon_client, the stock command that starts
// and stops sessions. It drives our service. Scripts read its messages, so those go to
// stdout in its words. Unlike the stock one, it exits non-zero when it fails.

const (
	dumpFile           = device.ScratchDir + "/test_dump_file.htrace"
	statisticsDumpFile = device.ScratchDir + "/test_dump_file0.htrace"
	// serviceSwitch is the parameter at which our .cfg has init start the service.
	serviceSwitch = "hiviewdfx.hiprofiler.nativehook.start"
	serviceFile   = "/system/etc/init/nativehook.cfg"
)

type daemonClient struct {
	starts, stops, wantsStatistics bool

	target         clientTarget
	several        []clientTarget // in place of the target
	assignments    []string
	output, socket string
	format         configs.OutputFormat
}

// A clientTarget is a pid, or else a name.
type clientTarget struct {
	pid  int32
	name string
}

func (t clientTarget) String() string {
	if t.pid > 0 {
		return strconv.Itoa(int(t.pid))
	}
	return t.name
}

func (c *daemonClient) set(assignment string) { c.assignments = append(c.assignments, assignment) }

func runDaemonClient(args []string) (err error) {
	if slices.Contains(args, "-h") || slices.Contains(args, "--help") {
		printClientHelp()
		return nil
	}
	c := new(daemonClient)
	for len(args) > 0 && err == nil {
		args, err = c.parse(args)
	}
	if err != nil {
		return err
	}
	act := c.start
	switch {
	case c.starts && c.wantsStatistics:
		fmt.Println("start.....")
		act = c.dumpStatistics
	case c.starts:
		fmt.Println("start.....")
	case c.stops:
		fmt.Println("stop.....")
		act = c.stop
	default:
		fmt.Println("The start or stop parameter is not configured.")
		return exitStatus(2)
	}
	if len(c.several) == 0 {
		return act(c.target)
	}
	for _, target := range c.several {
		err = errors.Join(err, act(target))
	}
	return err
}

// optionsFor returns what ctl would have been given.
func (c *daemonClient) optionsFor(target clientTarget) *recordOptions {
	chooses := "process_name=" + target.name
	if target.pid > 0 {
		chooses = "expand_pids=" + target.String()
	}
	o := &recordOptions{output: c.output, format: c.format, quiet: true}
	o.assignments = slices.Concat(configs.DaemonClientDefaults(slices.Contains(c.assignments, "response_library_mode=true")), c.assignments, []string{chooses})
	if !slices.Contains(c.assignments, "save_file=true") {
		o.output = cmp.Or(o.output, ability.DefaultOutput(target.String()))
	}
	return o
}

func (c *daemonClient) start(target clientTarget) error {
	c.wakeService()
	return c.optionsFor(target).control("start", c.socket)
}

func (c *daemonClient) stop(target clientTarget) error {
	return c.optionsFor(target).control("stop", c.socket)
}

// wakeService has init start the service, as the stock command does with its own.
func (c *daemonClient) wakeService() {
	answers := func() bool {
		_, err := daemon.Call(c.socket, daemon.Request{Verb: "status"})
		return err == nil
	}
	if c.socket == "" && !answers() && startService() == nil {
		awaitCondition(answers) // if it does not come, the request says so
	}
}

// startService starts the service of our own .cfg if that is installed, and otherwise the stock one's.
func startService() error {
	if device.Exists(serviceFile) {
		return device.This.Set(serviceSwitch, "1")
	}
	return device.This.StartAbility()
}

func (c *daemonClient) dumpStatistics(target clientTarget) error {
	if target.pid <= 0 {
		return usagef("-nmd needs -p")
	}
	request, err := c.optionsFor(target).request("allocator")
	if err != nil {
		return err
	}
	c.wakeService()
	reply, err := daemon.Call(c.socket, request)
	if err != nil {
		return err
	}
	file, err := writer.Create(statisticsDumpFile)
	if err != nil {
		return err
	}
	_, err = file.Write(reply.Allocator)
	return errors.Join(err, file.Publish(), file.Close())
}

func awaitCondition(condition func() bool) {
	deadline := time.Now().Add(10 * time.Second)
	for !condition() && time.Now().Before(deadline) {
		time.Sleep(50 * time.Millisecond)
	}
}
