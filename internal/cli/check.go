package cli

import (
	"cmp"
	"errors"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"nativehook/internal/report"
	"nativehook/internal/text/bytesize"
)

func checkCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check FILE... --max-MEASURE LIMIT",
		Short: "Fail a CI job when a trace is over a budget",
		Long: `Exits 1 and prints the stacks to blame if a budget is exceeded. It also exits 1 if the
trace may lack memory: a process was not recorded, events were lost, or the file is cut.
With --base, the budgets on leaks and growth limit the sum of the stacks that rose, and
the others the rise of the total. A SIZE is like 0, 4096, 64K or 1.5MiB.`,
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
	declareBudgets(flags, &budgets)
	command.RunE = action(func(paths []string) error {
		passed, err := o.checkBudgets(paths, budgets)
		if err != nil {
			return errors.Join(err, report.WriteFailedCheck(os.Stdout, o.Gate.Format, cmp.Or(o.Title, "nativehook check"), err))
		} else if !passed {
			return exitStatus(1)
		}
		return nil
	})
	return command
}

func declareBudgets(flags *pflag.FlagSet, budgets *[]report.Budget) {
	for measure, usage := range map[string]string{
		"leaked":    "the most that may be left unfreed, a `SIZE`",
		"peak":      "the most that may be in use at once, a `SIZE`",
		"lost":      "the most that may be lost, directly or not, a `SIZE`; needs record --leak-check",
		"resident":  "the highest resident size (RSS) that a process may reach, a `SIZE`",
		"growth":    "the most that steadily rising stacks may gain, a `SIZE`",
		"allocated": "the most that may be allocated in all, freed or not, a `SIZE`",
	} {
		flags.Func("max-"+measure, usage, func(text string) error {
			bytes, err := bytesize.Parse(text)
			*budgets = append(*budgets, report.Budget{Measure: measure, Limit: int64(bytes)})
			return err
		})
	}
	flags.Func("max-allocations", "the most calls that may allocate, a number `N`", func(text string) error {
		count, err := strconv.ParseUint(text, 10, 63)
		if err != nil {
			return errors.New("not a whole number, such as 0 or 5000")
		}
		*budgets = append(*budgets, report.Budget{Measure: "count", Limit: int64(count)})
		return nil
	})
}

func (o *reading) checkBudgets(paths []string, budgets []report.Budget) (passed bool, err error) {
	switch {
	case budgets == nil:
		return false, usagef("check needs a budget: --max-leaked, --max-peak, --max-lost, --max-growth, --max-resident, --max-allocations or --max-allocated")
	case o.Gate.PerProcess && len(o.bases) > 0:
		return false, usagef("the processes of two recordings cannot be matched, so --per-process excludes --base")
	}
	o.Memory = cmp.Or(o.Memory, "heap")
	o.fitTo(os.Stdout)
	err = o.with(paths, o.loadTraces, func(r *report.Report) (err error) {
		passed, err = r.Check(os.Stdout, budgets)
		return err
	})
	return passed, err
}
