package cli

import (
	"cmp"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/term"

	"nativehook/internal/report"
)

var _ = register(command{
	name:    "report",
	rank:    20,
	summary: "say what leaks, what holds the peak and what grows",
	usage: `FILE... [OPTION]...

Reads traces of nativehook and of OpenHarmony's own daemon, also while they are being
written. Several files are the processes, or the rotated parts, of one recording.

  nativehook report app.htrace
  nativehook report app.htrace --by temporary --group function
  nativehook report app.htrace -o app.html
  nativehook report new.htrace --base old.htrace`,
	setup: func(flags *flag.FlagSet) func([]string) error {
		o := newReportOptions(flags, "leaked, peak, allocated, count, temporary, growth, lost, resident or pinned")
		o.declareForTraces(flags)
		return func(paths []string) error { return o.run(paths, o.loadTraces) }
	},
})

// reportOptions are shared by report and the commands that report on other recordings.
type reportOptions struct {
	reading
	output string
}

func newReportOptions(flags *flag.FlagSet, measures string) *reportOptions {
	o := new(reportOptions)
	o.declare(flags)
	flags.StringVar(&o.By, "by", "", "rank by this `MEASURE`: "+measures)
	flags.StringVar(&o.Group, "group", "", "sum by `KEY`: stack, function, line, innermost, library, process, thread or tag")
	flags.StringVar(&o.Format, "format", "", "`FORMAT`: text, json, folded, pprof or html (default: by -o's extension, or text)")
	flags.StringVar(&o.output, "o", "", "write to `FILE`, not to stdout")
	return o
}

var formatsByExtension = map[string]string{".html": "html", ".htm": "html", ".json": "json", ".folded": "folded", ".pprof": "pprof", ".gz": "pprof"}

// run writes the report on what load makes of paths. The output is opened only when all else has worked.
func (o *reportOptions) run(paths []string, load profileLoader) error {
	o.Format = strings.ToLower(cmp.Or(o.Format, formatsByExtension[strings.ToLower(filepath.Ext(o.output))]))
	toStdout := o.output == "" || o.output == "-"
	if toStdout && (o.Format == "pprof" || o.Format == "html") && term.IsTerminal(int(os.Stdout.Fd())) {
		return usagef("%s is not for a terminal; give -o FILE", o.Format)
	}
	if existing, err := os.Stat(o.output); err == nil {
		for _, path := range slices.Concat(paths, o.bases, o.suppressions) {
			if input, err := os.Stat(path); err == nil && os.SameFile(input, existing) {
				return usagef("-o %s would overwrite an input", o.output)
			}
		}
	}
	if toStdout {
		o.fitTo(os.Stdout)
	}
	return o.with(paths, load, func(r *report.Report) error {
		err := writeOutput(o.output, sharedMode, r.Write)
		if o.Format != "text" || !toStdout {
			for _, note := range r.Notes {
				notef("%s", note)
			}
		}
		return err
	})
}

// printReport writes what a plain `nativehook report FILE...` does.
func printReport(w *os.File, paths ...string) error {
	o := new(reading)
	o.fitTo(w)
	return o.with(paths, o.loadTraces, func(r *report.Report) error { return r.Write(w) })
}
