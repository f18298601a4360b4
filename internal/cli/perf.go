package cli

import (
	"io"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"nativehook/internal/formats/perfdata"
	"nativehook/internal/profile"
)

const maxFramesLimit = 1 << 16

func perfCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "perf FILE",
		Short: "Report on a perf.data from Linux perf, hiperf or simpleperf",
		Long: `Unwinds the samples that carry registers and a stack, on any machine, and takes the
call chains of the others as they were recorded.`,
		Example: `  nativehook perf perf.data --symbols out/lib.unstripped
  nativehook perf perf.data --group function --by count
  nativehook perf perf.data --expand -o cpu.html`,
	}
	o, flags := &perfOptions{reportOptions: newReportOptions(command, "count", "period")}, command.Flags()
	flags.StringVar(&o.read.Event, "event", "", "report on the event with this `NAME` or number, not the first")
	flags.StringVar(&o.read.Kallsyms, "kallsyms", "", "name kernel functions from `FILE`, a copy of the device's /proc/kallsyms")
	flags.IntVar(&o.read.MaxFrames, "max-frames", 512, "unwind at most `N` frames")
	flags.BoolVar(&o.expand, "expand", false, "complete cut stacks from the thread's recent ones, which is a guess")
	flags.IntVar(&o.read.Overlap, "overlap", 0, "expand stacks, where `N` frames in a row match (default with --expand: 1)")
	flags.StringVar(&o.dedupTo, "dedup-to", "", "write no report, but a copy of a hiperf recording with unique stack tables to `FILE`")
	command.RunE = action(o.runPerf)
	return command
}

type perfOptions struct {
	*reportOptions
	read    perfdata.Options
	expand  bool
	dedupTo string
}

func (o *perfOptions) runPerf(paths []string) error {
	switch {
	case len(paths) != 1 || len(o.bases) > 1:
		return usagef("perf takes one perf.data file, and at most one --base; see nativehook perf --help")
	case o.read.MaxFrames < 1 || o.read.MaxFrames > maxFramesLimit:
		return usagef("--max-frames is %d, not between 1 and %d", o.read.MaxFrames, maxFramesLimit)
	case o.read.Overlap < 0:
		return usagef("--overlap is %d, but cannot be negative", o.read.Overlap)
	case o.dedupTo != "" && (o.output != "" || o.Format != ""):
		return usagef("--dedup-to writes no report, so it excludes -o and --format")
	case o.dedupTo != "":
		return o.deduplicate(paths[0])
	case o.expand:
		o.read.Overlap = max(o.read.Overlap, 1)
	}
	debug.SetGCPercent(400) // nearly all that is allocated lives to the end
	o.read.SymbolDirs = o.symbolDirs
	return o.run(paths, o.load)
}

func (o *perfOptions) load(paths []string) (*profile.Profile, error) {
	var done func()
	o.read.Progress, done = showProgress("reading")
	o.read.Finder, o.read.WithLines = o.finder, !o.noLines
	p, unwinding, err := perfdata.Read(paths[0], o.read)
	done()
	if err == nil && unwinding.Stacks > 0 {
		notef("%s: stacks unwound: %d, in %v; expanded: %d", paths[0], unwinding.Stacks, unwinding.Time.Round(time.Microsecond), unwinding.Expanded)
	}
	return p, err
}

func (o *perfOptions) deduplicate(path string) error {
	var counts perfdata.Deduplicated
	err := writeOutput(o.dedupTo, privateMode, func(w io.Writer) (err error) {
		counts, err = perfdata.Deduplicate(path, w)
		return err
	})
	if err == nil {
		notef("samples with a stack id: %d; with their own chain, which did not fit in a table: %d", counts.WithID, counts.Plain)
	}
	return err
}
