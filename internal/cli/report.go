package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"nativehook/internal/report"
)

func reportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "report FILE...",
		Short: "Say what leaks, what holds the peak and what grows",
		Long: `Reads traces of nativehook and of OpenHarmony's own daemon, also while they are being
written. Several files are the processes, or the rotated parts, of one recording.`,
		Example: `  nativehook report app.htrace
  nativehook report app.htrace --by temporary --group function
  nativehook report app.htrace -o app.html
  nativehook report new.htrace --base old.htrace`,
	}
	o := newReportOptions(command, "leaked", "peak", "allocated", "count", "temporary", "growth", "lost", "retained", "resident", "pinned")
	o.declareForTraces(command)
	command.RunE = action(func(paths []string) error { return o.run(paths, o.loadTraces) })
	return command
}

// reportOptions are shared by report and the commands that report on other recordings.
type reportOptions struct {
	reading
	output string
}

func newReportOptions(command *cobra.Command, measures ...string) *reportOptions {
	o, flags := new(reportOptions), command.Flags()
	o.declare(flags)
	flags.StringVar(&o.By, "by", "", "rank by this `MEASURE`: "+strings.Join(measures, ", "))
	offer(command, "by", measures...)
	choiceFlag(command, &o.Group, "group", "sum by `KEY`", "stack", "function", "line", "innermost", "library", "process", "thread", "tag", "type")
	choiceFlag(command, &o.Format, "format", "write this `FORMAT`, and not that of -o's extension", report.Formats...)
	flags.StringVarP(&o.output, "output", "o", "", "write to `FILE`, not to stdout")
	return o
}

// run writes the report on what load makes of paths. The output is opened only when all else has worked.
func (o *reportOptions) run(paths []string, load profileLoader) error {
	if existing, err := os.Stat(o.output); err == nil {
		for _, path := range slices.Concat(paths, o.bases, o.suppressions) {
			if input, err := os.Stat(path); err == nil && os.SameFile(input, existing) {
				return usagef("-o %s would overwrite an input", o.output)
			}
		}
	}
	if o.Format == "" {
		var known bool
		if o.Format, known = report.FormatOfFile(o.output); !known {
			return usagef("-o %s: no report has the extension %s; use .txt, .json, .folded, .pprof or .html, or choose with --format", o.output, filepath.Ext(o.output))
		}
	}
	toStdout := o.output == "" || o.output == "-"
	if toStdout && (o.Format == report.Pprof || o.Format == report.HTML) && term.IsTerminal(int(os.Stdout.Fd())) {
		return usagef("%s is not for a terminal; give -o FILE", o.Format)
	}
	if toStdout {
		o.fitTo(os.Stdout)
	}
	return o.with(paths, load, func(r *report.Report) error {
		err := writeOutput(o.output, sharedMode, r.Write)
		if o.Format != report.Text || !toStdout {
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
