package report

import (
	"fmt"
	"slices"

	"nativehook/internal/coverage"
	"nativehook/internal/profile"
	"nativehook/internal/text/words"
)

// A budget passes only if the worst case that the coverage allows is within it, and an unknown amount
// never is. A recording's start and end, and sampling, are the user's own choice of what to judge.

// gaps returns the reasons why the budgets that hold may not really.
func (j judge) gaps(results []budgetResult) (reasons []string) {
	if j.Incomplete {
		reasons = append(reasons, "the trace is cut")
	}
	if lost := j.Health().LostEvents; lost > 0 {
		reasons = append(reasons, "the trace has lost "+words.Count(int64(lost), "event"))
	}
	sawHeap := slices.ContainsFunc(j.Sites, func(site profile.Site) bool { return site.Type == profile.Malloc })
	if len(j.Sites) == 0 {
		reasons = append(reasons, "the trace saw no allocation")
	} else if j.memory == "heap" && !sawHeap {
		reasons = append(reasons, "the trace has only mappings or traced memory, which --memory chooses")
	}
	covered := j.Coverage()
	reasons = append(reasons, covered.Reasons(coverage.Uncounted, coverage.Window)...)
	for i := range results {
		for _, reason := range j.gapsOf(&results[i], covered) {
			if !slices.Contains(reasons, reason) && len(reasons) < blamedBudgets {
				reasons = append(reasons, reason)
			}
		}
	}
	return reasons
}

// gapsOf leaves out the allocators that were not hooked and the recordings that ended early, which are listed as unrecorded.
func (j judge) gapsOf(b *budgetResult, covered coverage.Coverage) (reasons []string) {
	if b.by.name == byResident.name {
		return j.gapsInResidentSize(b)
	}
	switch j.ledger() {
	case profile.Heap:
		reasons = covered.Reasons(coverage.SomeBlocks)
	case profile.Mappings:
		reasons = covered.Reasons(coverage.SomeMappings)
	}
	if b.Passed && b.Amount+b.unchecked > b.Limit {
		why := append(covered.Reasons(coverage.Unchecked), "a process had none")[0]
		reasons = append(reasons, fmt.Sprintf("%s that no leak check judged count as lost (%s)", size(b.unchecked), why))
	}
	return reasons
}

func (j judge) gapsInResidentSize(b *budgetResult) (reasons []string) {
	processes := j.Processes
	if j.options.Gate.PerProcess {
		processes = []*profile.Process{b.owner}
	}
	for _, process := range processes {
		switch bound := process.HighestRSSAtMost; {
		case !b.Passed || !process.Coverage.Has(coverage.HighestRSS):
		case bound == 0:
			return []string{label(process) + " ended without notice, and its highest resident size is not known"}
		case bound > b.Limit:
			return []string{fmt.Sprintf("%s ended without notice, and its resident size may have reached %s", label(process), size(bound))}
		}
	}
	return nil
}
