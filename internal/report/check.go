package report

import (
	"bufio"
	"fmt"
	"io"

	"nativehook/internal/profile"
)

// A Budget is the most bytes that a measure (leaked, peak, lost or growth) may have.
// In a comparison it limits the rise.
type Budget struct {
	Measure string
	Bytes   int64
}

// Check writes a verdict on each budget, and the stacks to blame for those that are exceeded.
func (r *Report) Check(w io.Writer, budgets []Budget) (passed bool, err error) {
	t, sites := textWriter{r, bufio.NewWriter(w)}, r.sitesOf(r.memory)
	totals := r.Totals(memories[r.memory][0].Ledger())
	if r.options.filtered() || r.memory != ledgerNames[memories[r.memory][0].Ledger()] {
		totals = r.sum(sites)
	}
	var exceeded []measure
	t.linef("%s: %s", r.options.Title, r.subject())
	for _, budget := range budgets {
		for _, m := range heapMeasures {
			if m.name != budget.Measure {
				continue
			}
			if why := r.lacks(m); why != "" {
				return false, fmt.Errorf("--max-%s: %s", m.name, why)
			}
			verdict, relation, value := "ok  ", "within", m.value(&totals)
			if value > budget.Bytes {
				verdict, relation, exceeded = "FAIL", "over", append(exceeded, m)
			}
			t.linef("%s %s %s: %s (%s) is %s the budget of %s", verdict, r.memory, m.name, r.bytes(value), plural(value, "byte"), relation, size(budget.Bytes))
		}
	}
	for _, m := range exceeded {
		rising := r.keep(sites, func(site *profile.Site) bool { return m.value(&site.Counters) > 0 })
		t.section(m, r.memory, rising, 5, rankedDepth)
	}
	t.notes()
	return exceeded == nil, t.out.Flush()
}
