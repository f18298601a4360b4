package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"nativehook/daemon"
	"nativehook/internal/formats/trace"
	"nativehook/internal/live"
	"nativehook/internal/profile"
	"nativehook/internal/report"
)

// bind comes before the recording starts, so that a bad address costs nothing. The caller runs done at the end.
func (l *listening) bind() (done func(), err error) {
	if l.address == "" {
		return func() {}, nil
	}
	l.server, err = live.Listen(l.address)
	if err != nil {
		return nil, err
	}
	return l.server.Close, nil
}

// checkOutput refuses an output that the server could not read its answers from.
func (l *listening) checkOutput(options daemon.Options) error {
	if l.server == nil {
		return nil
	}
	older, err := os.Stat(options.Config.Output)
	isStream := options.Config.Output == "-" || err == nil && !older.Mode().IsRegular()
	if isStream || !options.Format.IsTrace() {
		return usagef("--listen reads its answers from the trace, so the output has to be an .htrace file")
	}
	return nil
}

func (l *listening) serve(recordings live.Recordings) {
	if l.server == nil {
		return
	}
	reporter := &liveReporter{recordings: recordings, files: &profile.Files{Finder: newFinder(nil)}}
	l.server.Serve(recordings, reporter.report)
	noteLine(liveAt + l.server.URL)
}

// end gives the open pages the final figures, once the files are whole.
func (l *listening) end() {
	if l.server != nil {
		l.server.End()
	}
}

// liveParameters are the options of report that name no file.
var liveParameters = []string{
	"by", "group", "format", "top", "depth", "pid", "memory", "from", "to", "focus", "ignore", "wrappers", "full-names",
}

// A liveReporter keeps the modules' files open, and what it has read of the traces, from one answer to the next.
type liveReporter struct {
	recordings live.Recordings
	files      *profile.Files
	follower   trace.Follower
	lastPaths  []string
}

// report is a live.Reporter. It never shows source text, since it would go to whoever has the token.
func (l *liveReporter) report(ctx context.Context, parameters url.Values, view live.View) (*report.Report, []string, error) {
	o, err := parseParameters(parameters)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", live.ErrRefused, err)
	}
	o.files = l.files
	question := live.Question{PID: o.pid, Survivors: view.Survivors || o.from.mark != "" && o.to.mark == ""}
	paths, previews, err := l.recordings.Look(ctx, question)
	if view.Final && errors.Is(err, live.ErrNoProcess) && l.lastPaths != nil {
		paths, err = l.lastPaths, nil
	}
	if err != nil {
		return nil, nil, err
	}
	l.lastPaths = paths
	load := func(paths []string) (*profile.Profile, error) {
		if o.from != (moment{}) || o.to != (moment{}) {
			return o.readTraces(paths, trace.Options{Running: !view.Final, Previews: previews})
		}
		if view.Final {
			return l.follower.ReadFinished(paths)
		}
		return l.follower.Read(paths, previews)
	}
	p, err := o.prepare(paths, load, o.pid, nil)
	if errors.As(err, new(usageError)) || errors.Is(err, trace.ErrWindow) {
		return nil, nil, fmt.Errorf("%w: %w", live.ErrRefused, err)
	}
	if err != nil {
		return nil, nil, err
	}
	if view.InUse && !view.Final {
		p.ReleaseEnded()
	}
	o.Title = filepath.Base(paths[0])
	r, err := report.New(p, o.Options)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", live.ErrRefused, err)
	}
	return r, paths, nil
}

func parseParameters(parameters url.Values) (*reading, error) {
	command := new(cobra.Command)
	o := newReportOptions(command)
	o.declareForTraces(command)
	for name, values := range parameters {
		if !slices.Contains(liveParameters, name) {
			return nil, fmt.Errorf("the parameters are %v, and not %q", liveParameters, name)
		}
		for _, value := range values {
			if name == "full-names" && value == "" {
				value = "true"
			}
			if err := command.Flag(name).Value.Set(value); err != nil {
				return nil, fmt.Errorf("%s=%s: %w", name, value, err)
			}
		}
	}
	return &o.reading, o.checkChoices()
}
