package cli

import (
	"cmp"
	"errors"
	"flag"
	"os"

	"nativehook/internal/report"
	"nativehook/internal/text/bytesize"
)

var _ = register(command{
	name:    "check",
	rank:    30,
	summary: "fail a CI job when a trace is over a leak or peak budget",
	usage: `FILE... --max-leaked SIZE | --max-peak SIZE | --max-lost SIZE | --max-growth SIZE [OPTION]...

Exits 1 and prints the stacks to blame if a budget is exceeded. With --base, a budget
limits the rise over that recording. A SIZE is like 0, 4096, 64K or 1.5MiB.`,
	setup: setupCheck,
})

func setupCheck(flags *flag.FlagSet) func([]string) error {
	o := new(reading)
	o.declare(flags)
	o.declareForTraces(flags)
	allowIncomplete := flags.Bool("allow-incomplete", false, "pass a trace that is cut, has lost events or saw no allocation")
	var budgets []report.Budget
	for measure, usage := range map[string]string{
		"leaked": "the most that may be left unfreed, a `SIZE`",
		"peak":   "the most that may be in use at once, a `SIZE`",
		"lost":   "the most that may be lost, directly or not, a `SIZE`; needs record --leak-check",
		"growth": "the most that steadily rising stacks may gain, a `SIZE`",
	} {
		flags.Func("max-"+measure, usage, func(text string) error {
			bytes, err := bytesize.Parse(text)
			budgets = append(budgets, report.Budget{Measure: measure, Bytes: int64(bytes)})
			return err
		})
	}
	return func(paths []string) error {
		if budgets == nil {
			return usagef("check needs a budget: --max-leaked, --max-peak, --max-lost or --max-growth")
		}
		o.Memory = cmp.Or(o.Memory, "heap")
		return o.with(paths, o.loadTraces, func(r *report.Report) error {
			passed, err := r.Check(os.Stdout, budgets)
			switch {
			case err != nil:
				return err
			case !passed:
				return exitStatus(1)
			case !*allowIncomplete && (r.Incomplete || r.Health().LostEvents > 0 || len(r.Sites) == 0 || len(r.Unrecorded) > 0):
				return errors.New("the trace is cut, has lost events or saw no allocation, so it proves nothing; --allow-incomplete passes it")
			}
			return nil
		})
	}
}
