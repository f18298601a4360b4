package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"nativehook/configs"
	"nativehook/internal/formats/trace"
	"nativehook/internal/profile"
	"nativehook/internal/remote"
)

// stockDuration is the default where hiprofiler_cmd records. It needs one, since a user build may not let us stop it.
const stockDuration = 30 * time.Second

// stockOptions are those of record that a hiprofiler_cmd request can stand for.
var stockOptions = []string{"config", "set", "output", "format", "events", "duration", "sample", "pid", "name", "startup", "client", "dialect", "quiet"}

var errNoStockRecorder = errors.New("the device has no hiprofiler_cmd")

// recordWithStockTools has hiprofiler_cmd record from the same config.
func (r *deviceRecording) recordWithStockTools() error {
	if what := r.beyondStockTools(); what != "" {
		return usagef("%s needs nativehook itself to record, and only hiprofiler_cmd may, since %s", what, r.device.WhyStockOnly())
	}
	if !r.device.HasStockRecorder {
		return fmt.Errorf("%w, and nothing else may record, since %s", errNoStockRecorder, r.device.WhyStockOnly())
	}
	if err := r.checkApps(); err != nil {
		return err
	}
	request, err := r.stockRequest()
	if err != nil {
		return err
	}
	return r.withJob(r.device, func(job *remote.Job) error { return r.runStockRecorder(job, request) })
}

// beyondStockTools returns the first thing asked for that hiprofiler_cmd cannot do, or "".
func (r *deviceRecording) beyondStockTools() string {
	for _, option := range r.given {
		if !slices.Contains(stockOptions, option.name) {
			return "--" + option.name
		}
	}
	switch {
	case len(r.program) > 0:
		return "running a program"
	case r.options.client == "native":
		return "--client native"
	case cmp.Or(r.format, configs.Trace) != configs.Trace || r.config.Hook.SaveFile:
		return "any output but a plain .htrace"
	}
	return ""
}

// checkApps spares a wait for nothing: the stock daemon's refusal shows only as an empty trace.
func (r *deviceRecording) checkApps() error {
	apps, err := r.device.Apps(r.stop)
	hook := r.config.Hook
	for _, app := range apps {
		isChosen := app.Name == hook.ProcessName || app.PID == hook.Pid || slices.Contains(hook.ExpandPids, app.PID)
		if isChosen && app.Obstacle != "" {
			return fmt.Errorf("%s cannot be recorded: %s", app.Name, app.Obstacle)
		}
	}
	return err
}

func (r *deviceRecording) stockRequest() ([]byte, error) {
	target := configs.Target{Release: r.device.Release(), Arch: r.device.Arch}
	if dialect := r.options.dialect; dialect != "" {
		release, err := configs.ParseRelease(dialect)
		if err != nil {
			return nil, usagef("--dialect: %w", err)
		}
		target.Release = release
	}
	config := r.config.Clone()
	config.Output, config.Duration = "", 0 // hiprofiler_cmd's own options give them
	if hook := config.Hook; hook.Pid == 0 && len(hook.ExpandPids) == 1 {
		hook.Pid, hook.ExpandPids = hook.ExpandPids[0], nil
	}
	r.options.chooseIntervals(config, r.format)
	config, err := config.ResolveForRecording(target, r.options.configPath != "")
	if err != nil {
		return nil, usagef("%s: %w", cmp.Or(r.options.configPath, "--set"), err)
	}
	for _, note := range config.Notes {
		r.remark(note)
	}
	return config.Marshal("request")
}

func (r *deviceRecording) runStockRecorder(job *remote.Job, request []byte) error {
	const mostSeconds = math.MaxInt32 / 1000 // it counts milliseconds in an int
	seconds := int(min(math.Ceil(cmp.Or(r.config.Duration, stockDuration).Seconds()), mostSeconds))
	requestPath, err := job.Put(r.stop, "request", request)
	if err != nil {
		return err
	}
	var said []string
	recorder := remote.Command{
		Arguments:  []string{"hiprofiler_cmd", "-c", requestPath, "-o", job.Trace(".htrace"), "-t", strconv.Itoa(seconds), "-s", "-k"},
		StopSignal: "INT", MustOutliveLink: true,
		OnLine: func(line string) { said = append(said, line) },
		OnRefusal: func() {
			r.say(fmt.Sprintf("the device does not let us stop hiprofiler_cmd, so it records for its %d s; Ctrl-C again leaves it to that", seconds))
		},
	}
	r.remark(fmt.Sprintf("recording on %s for %d s with hiprofiler_cmd, since %s", r.device.Key, seconds, r.device.WhyStockOnly()))
	_, results, err := r.run(job, recorder, fmt.Sprintf("hiprofiler_cmd unhooks the app when its %d s are over, if not sooner", seconds))
	if err != nil {
		return err
	}
	return r.keepStockTrace(job, results, said)
}

// keepStockTrace judges hiprofiler_cmd by its trace and its words, since it exits 0 when it fails.
func (r *deviceRecording) keepStockTrace(job *remote.Job, results []remote.Result, said []string) error {
	var copies []string
	for _, result := range results {
		if result.IsTrace() {
			copies = append(copies, result.Copy)
		}
	}
	var failure error
	if !slices.Contains(said, "DONE") {
		failure = fmt.Errorf("hiprofiler_cmd failed: %s", strings.Join(said[max(0, len(said)-5):], "; "))
	}
	if len(copies) == 0 {
		job.Release()
		return cmp.Or(failure, errors.New("hiprofiler_cmd wrote no trace"))
	}
	p, err := trace.Read(copies, trace.Options{})
	switch {
	case errors.As(err, new(trace.EmptyError)) && len(copies) == 1, err == nil && len(p.Sites) == 0:
		job.Release()
		return cmp.Or(failure, fmt.Errorf("hiprofiler_cmd recorded nothing: %s has to run and allocate during the recording, "+
			"and on a user build be signed for debugging", r.target()))
	case err != nil:
		failure = cmp.Or(failure, errors.New("what hiprofiler_cmd wrote cannot be read; report says why"))
	default:
		r.remark(summaryOf(p))
	}
	return cmp.Or(r.keep(job, results), failure)
}

func summaryOf(p *profile.Profile) string {
	heap, scope := p.Totals(profile.Heap), ""
	if p.Estimated {
		scope = "an estimated "
	}
	return scope + heapSummary("peak", heap)
}
