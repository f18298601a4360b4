package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"time"

	"nativehook/configs"
	"nativehook/internal/remote"
	"nativehook/internal/remote/hdc"
	"nativehook/internal/text/bytesize"
)

// A deviceRecording is `record --device`. Either nativehook or hiprofiler_cmd records, and the rest is the same.
type deviceRecording struct {
	*deviceCall
	options *recordOptions
	config  *configs.Config // with the command line's settings
	format  configs.OutputFormat
	device  *remote.Device
	status  *statusLine
}

func (o *recordOptions) recordOnDevice(call *deviceCall) error {
	config, format, err := o.config()
	if err != nil {
		return err
	}
	r := &deviceRecording{deviceCall: call, options: o, config: config, format: format, status: newStatusLine(o.quiet)}
	if err := r.checkChoices(); err != nil {
		return err
	}
	r.device, err = remote.Connect(call.stop, call.key)
	if err != nil {
		return err
	}
	defer r.device.Close()
	switch {
	case r.target() == "":
		return r.offerApps()
	case r.device.WhyStockOnly() != "":
		return r.recordWithStockTools()
	}
	return r.withJob(r.device, r.recordWithOurs)
}

// checkChoices names the output, and finds what can be found wrong without a device.
func (r *deviceRecording) checkChoices() error {
	if r.options.name != "" && r.options.startup != "" {
		return usagef("give either -n or --startup")
	}
	if r.config.Output == "-" {
		return usagef("a recording on a device may have several files, so it cannot go to stdout; give -o FILE")
	}
	if r.target() == "" {
		return nil
	}
	r.config.Output = cmp.Or(r.config.Output, fmt.Sprintf("%s.%d%s", remote.PortableName(r.target()), os.Getpid(), r.format.Extension()))
	return checkWritable(r.config.Output)
}

// target returns a name for what is to be recorded, or "" if nothing is.
func (r *deviceRecording) target() string {
	switch hook := r.config.Hook; {
	case len(r.program) > 0:
		return path.Base(r.program[0])
	case hook.ProcessName != "":
		return hook.ProcessName
	case hook.Pid > 0 || len(hook.ExpandPids) > 0:
		return "process"
	}
	return ""
}

func (r *deviceRecording) offerApps() error {
	if err := listApps(r.stop, r.device); err != nil {
		return err
	}
	return usagef("say what to record: -n NAME, -p PID or --startup NAME")
}

// say prints a message without disturbing the status line.
func (r *deviceRecording) say(message string) {
	r.status.clear()
	noteLine(message)
}

func (r *deviceRecording) remark(message string) {
	if !r.options.quiet {
		r.say(message)
	}
}

// run runs the recorder and fetches its files. aftermath says what becomes of the app if the link is lost.
func (r *deviceRecording) run(job *remote.Job, recorder remote.Command, aftermath string) (status int, results []remote.Result, err error) {
	defer r.status.clear()
	began := time.Now()
	recorder.OnSize = func(bytes uint64) {
		doing := "recording"
		if r.stop.Err() != nil {
			doing = "stopping"
		}
		r.status.show(fmt.Sprintf("%s, %v, %s on the device", doing, time.Since(began).Round(time.Second), bytesize.Format(bytes)))
	}
	status, err = job.Run(r.abandon, r.stop, recorder)
	if err != nil && (errors.Is(err, hdc.ErrLost) || r.abandon.Err() != nil) {
		err = fmt.Errorf("%w; %s", err, aftermath)
	}
	if err != nil {
		return 0, nil, err
	}
	results, err = job.Fetch(r.abandon, func(_ string, bytes int64) { r.status.show("fetching " + bytesize.Format(uint64(bytes))) })
	return status, results, err
}

// keep puts the results in their places. Only then may the device's copies go.
func (r *deviceRecording) keep(job *remote.Job, results []remote.Result) error {
	var traces []string
	for _, result := range results {
		path := result.LocalPath(r.config.Output)
		if err := writeOutput(path, privateMode, copyOf(result.Copy)); err != nil {
			return err
		}
		if result.IsTrace() {
			traces = append(traces, path)
		} else {
			r.remark("wrote " + shellWord(path))
		}
	}
	job.Release()
	if !r.options.quiet {
		sayWhatIsNext(traces, r.format)
	}
	return nil
}

func copyOf(path string) func(io.Writer) error {
	return func(w io.Writer) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(w, file)
		return err
	}
}
