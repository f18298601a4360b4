package report

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"nativehook/internal/profile"
)

// A Budget is the most that a measure may have: the bytes that are leaked, peak, lost, growth or allocated,
// the count of allocations, or as "resident" the bytes that a process may have resident.
// In a comparison it limits the rise.
type Budget struct {
	Measure string
	Limit   int64
}

// CheckOptions say how Check judges, and how it gives its verdict.
type CheckOptions struct {
	Format          Format         // one of VerdictFormats
	PerProcess      bool           // hold each process to the budgets, and not their sum
	AllowIncomplete bool           // pass whatever the trace lacks
	AllowUnrecorded *regexp.Regexp // pass the unrecorded processes whose command matches
}

// A verdict is all that Check found.
type verdict struct {
	Passed     bool                  `json:"passed"`
	Budgets    []budgetResult        `json:"budgets"`
	Unrecorded []unrecordedResult    `json:"unrecorded"`
	Gaps       []gapResult           `json:"incomplete"`
	Notes      []string              `json:"notes"`
	Unused     []profile.Suppression `json:"unused_suppressions"`
	Error      string                `json:"error,omitempty"` // why nothing was judged
}

// newVerdict has lists that JSON gives as empty, and not as null.
func newVerdict() *verdict {
	return &verdict{Budgets: []budgetResult{}, Unrecorded: []unrecordedResult{}, Gaps: []gapResult{}, Notes: []string{}, Unused: []profile.Suppression{}}
}

// A budgetResult holds the whole recording, or one process, to one budget.
type budgetResult struct {
	Passed        bool
	Memory        string
	Amount, Limit int64            // in the measure's unit
	Process       *profile.Process // nil for the whole recording

	unchecked int64 // what may be lost besides the Amount
	by        measure
	sites     []uint32
	owner     *profile.Process // of a resident size
}

type unrecordedResult struct {
	profile.Unrecorded
	Allowed bool `json:"allowed"`
}

// A gapResult is a reason why the trace may lack allocations.
type gapResult struct {
	Reason  string `json:"reason"`
	Allowed bool   `json:"allowed"`
}

// Check holds the recording to the budgets, and writes a verdict with the stacks to blame.
// A recording that may lack memory does not pass, unless the options allow that.
func (r *Report) Check(w io.Writer, budgets []Budget) (passed bool, err error) {
	v, err := judge{r}.decide(budgets)
	if err != nil {
		return false, err
	}
	out := bufio.NewWriter(w)
	if err := (verdictWriter{r}).write(out, v); err != nil {
		return false, err
	}
	return v.Passed, out.Flush()
}

// A judge holds a report to budgets.
type judge struct{ *Report }

func (j judge) decide(budgets []Budget) (*verdict, error) {
	gate := j.options.Gate
	if j.options.Focus != nil && !j.focusMatches() {
		return nil, fmt.Errorf("--focus %s matches no %s stack, so there is nothing to check", j.options.Focus, j.memory)
	}
	v := newVerdict()
	v.Unused = append(v.Unused, j.UnusedSuppressions...)
	for _, budget := range budgets {
		if budget.Measure == byResident.name {
			results, err := j.judgeResident(budget.Limit)
			if err != nil {
				return nil, fmt.Errorf("--max-resident: %w", err)
			}
			v.Budgets = append(v.Budgets, results...)
			continue
		}
		m := heapMeasures[slices.IndexFunc(heapMeasures, func(m measure) bool { return m.name == budget.Measure })]
		if m.name == byLeaked.name {
			m = j.measures[0]
		}
		if why := j.lacks(m); why != "" {
			return nil, fmt.Errorf("--max-%s: %s", m.name, why)
		}
		v.Budgets = append(v.Budgets, j.judgeBudget(m, budget.Limit)...)
	}
	for _, missed := range j.Unrecorded {
		matches := gate.AllowUnrecorded != nil && missed.Matches(gate.AllowUnrecorded)
		v.Unrecorded = append(v.Unrecorded, unrecordedResult{missed, gate.AllowIncomplete || matches})
	}
	for _, reason := range j.gaps(v.Budgets) {
		v.Gaps = append(v.Gaps, gapResult{reason, gate.AllowIncomplete})
	}
	v.Passed = !slices.ContainsFunc(v.Budgets, func(b budgetResult) bool { return !b.Passed }) &&
		!slices.ContainsFunc(v.Unrecorded, func(u unrecordedResult) bool { return !u.Allowed }) &&
		!slices.ContainsFunc(v.Gaps, func(g gapResult) bool { return !g.Allowed })
	return v, nil
}

// focusMatches reports whether --focus matches any stack of the memory, even one with nothing to count.
func (j judge) focusMatches() bool {
	focused := j.Matches(j.options.Focus)
	return slices.ContainsFunc(j.Sites, func(site profile.Site) bool {
		return focused[site.Node] && slices.Contains(memories[j.memory], site.Type)
	})
}

// judgeBudget gives one result, or with --per-process one for each process, the highest first.
func (j judge) judgeBudget(m measure, budget int64) (results []budgetResult) {
	ledger, sites := j.ledger(), j.sitesOf(j.memory)
	wholeLedger := !j.options.filtered() && j.memory == ledgerNames[ledger]
	resultOf := func(totals profile.Counters, sites []uint32) budgetResult {
		if !wholeLedger {
			totals = j.total(sites, ledger)
		}
		amount := m.value(&totals)
		if j.Compared && m.isLeak() { // mending one leak does not pay for another
			amount = m.value(new(j.sum(j.rising(sites, m))))
		}
		result := budgetResult{Passed: amount <= budget, Memory: j.memory, Amount: amount, Limit: budget, by: m, sites: sites}
		if m.name == byLost.name {
			result.unchecked = totals.UncheckedBytes
		}
		return result
	}
	if !j.options.Gate.PerProcess {
		return []budgetResult{resultOf(j.totals[ledger], sites)}
	}
	byProcess := make([][]uint32, len(j.Processes))
	for _, id := range sites {
		byProcess[j.Sites[id].Process] = append(byProcess[j.Sites[id].Process], id)
	}
	for index, process := range j.Processes {
		result := resultOf(process.Totals[ledger], byProcess[index])
		result.Process = process
		results = append(results, result)
	}
	slices.SortStableFunc(results, func(a, b budgetResult) int { return cmp.Compare(b.Amount, a.Amount) })
	return results
}

// judgeResident judges the highest resident size: of the largest process, or with --per-process of each.
func (j judge) judgeResident(budget int64) (results []budgetResult, err error) {
	if j.Largest() == nil && j.HighestRSS() == 0 {
		return nil, errors.New(j.LacksShares())
	}
	if j.options.filtered() {
		return nil, errors.New("the resident size is a whole process's, so it excludes --focus and --ignore")
	}
	for _, process := range j.Processes {
		result := budgetResult{
			Passed: process.HighestRSS <= budget, Memory: "highest", Amount: process.HighestRSS, Limit: budget, by: byResident, owner: process,
		}
		if len(j.Processes) > 1 || j.options.Gate.PerProcess {
			result.Process = process
		}
		results = append(results, result)
	}
	slices.SortStableFunc(results, func(a, b budgetResult) int { return cmp.Compare(b.Amount, a.Amount) })
	if !j.options.Gate.PerProcess {
		results = results[:1]
	}
	return results, nil
}
