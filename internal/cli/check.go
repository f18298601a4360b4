package cli

import (
	"cmp"
	"flag"
	"os"

	"nativehook/internal/report"
	"nativehook/internal/text/bytesize"
)

var _ = register(command{
	name:    "check",
	rank:    30,
	summary: "fail a CI job when a trace is over a leak or peak budget",
	usage: `FILE... --max-leaked SIZE | --max-peak SIZE | --max-lost SIZE | --max-growth SIZE | --max-resident SIZE [OPTION]...

Exits 1 and prints the stacks to blame if a budget is exceeded. It also exits 1 if the
trace may lack memory: a process was not recorded, events were lost, or the file is cut.
With --base, a budget limits the rise over that recording. A SIZE is like 0, 4096, 64K
or 1.5MiB.`,
	setup: setupCheck,
})

func setupCheck(flags *flag.FlagSet) func([]string) error {
	o := new(reading)
	o.declare(flags)
	o.declareForTraces(flags)
	flags.StringVar(&o.Gate.Format, "format", "", "the verdict's `FORMAT`: text, json or junit")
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
	return func(paths []string) error {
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
	}
}
