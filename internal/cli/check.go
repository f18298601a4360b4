package cli

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"nativehook/internal/report"
	"nativehook/internal/text/bytesize"
)

func checkCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check FILE... --max-MEASURE LIMIT",
		Short: "Fail a CI job when a trace is over a budget",
		Long: `Exits 1 and prints the stacks to blame if a budget is exceeded. It also exits 1 if the
trace may lack memory: a process was not recorded, events were lost, or the file is cut.
With --base, a budget limits the rise over that recording. A SIZE is like 0, 4096, 64K
or 1.5MiB.`,
		Example: `  nativehook check app.htrace --max-leaked 64K --max-peak 200M
  nativehook check new.htrace --base old.htrace --max-lost 0 --format junit`,
	}
	o, flags := new(reading), command.Flags()
	o.declare(flags)
	o.declareForTraces(command)
	choiceFlag(command, &o.Gate.Format, "format", "the verdict's `FORMAT`", report.VerdictFormats...)
	flags.BoolVar(&o.Gate.PerProcess, "per-process", false, "hold each process to the budgets, and not their sum")
	flags.BoolVar(&o.Gate.AllowIncomplete, "allow-incomplete", false, "pass a trace that is cut, has lost events, saw no allocation or lacks processes")
	regexpFlag(flags, &o.Gate.AllowUnrecorded, "allow-unrecorded", "pass the processes that were not recorded if their command matches `REGEXP`")
	var budgets []report.Budget
	for measure, usage := range map[string]string{
		"leaked":   "the most that may be left unfreed, a `SIZE`",
		"peak":     "the most that may be in use at once, a `SIZE`",
		"lost":     "the most that may be lost, directly or not, a `SIZE`; needs record --leak-check",
		"resident": "the highest resident size (RSS) that a process may reach, a `SIZE`",
		"growth":   "the most that steadily rising stacks may gain, a `SIZE`",
	} {
		flags.Func("max-"+measure, usage, func(text string) error {
			bytes, err := bytesize.Parse(text)
			budgets = append(budgets, report.Budget{Measure: measure, Bytes: int64(bytes)})
			return err
		})
	}
	command.RunE = action(func(paths []string) error {
		switch {
		case budgets == nil:
			return usagef("check needs a budget: --max-leaked, --max-peak, --max-lost, --max-growth or --max-resident")
		case o.Gate.PerProcess && len(o.bases) > 0:
			return usagef("the processes of two recordings cannot be matched, so --per-process excludes --base")
		}
		o.Memory = cmp.Or(o.Memory, "heap")
		o.fitTo(os.Stdout)
		return o.with(paths, o.loadTraces, func(r *report.Report) error {
			passed, err := r.Check(os.Stdout, budgets)
			if err == nil && !passed {
				return exitStatus(1)
			}
			return err
		})
	})
	return command
}
