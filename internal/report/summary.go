package report

import (
	"cmp"
	"fmt"
	"strings"

	"nativehook/internal/profile"
)

// subject says what was recorded.
func (r *Report) subject() string {
	var parts []string
	switch {
	case r.Compared:
		return "the change from the base"
	case len(r.Processes) == 1:
		parts = append(parts, describe(r.Processes[0]))
	default:
		parts = append(parts, fmt.Sprintf("%d processes", len(r.Processes)))
	}
	if d := r.Duration(); r.From > 0 {
		parts = append(parts, "from "+duration(r.From)+" to "+duration(max(d, r.From)))
	} else if d > 0 {
		parts = append(parts, duration(d))
	}
	return strings.Join(parts, ", ")
}

func (t textWriter) summary() {
	t.linef("%s: %s", t.options.Title, t.subject())
	for ledger, name := range ledgerNames {
		totals := t.Totals(profile.Ledger(ledger))
		if t.Sampled || ledger > 0 && totals == (profile.Counters{}) {
			continue
		}
		line := fmt.Sprintf("leaked %s in %s, peak %s, allocated %s in %s", t.bytes(totals.LeakedBytes), t.counted(totals.LeakedAllocations, "block"),
			t.bytes(totals.PeakBytes), t.bytes(totals.AllocatedBytes), t.counted(totals.Allocations, "call"))
		if totals.Temporaries != 0 {
			line += fmt.Sprintf(" (%s%s temporary)", t.mark(totals.Temporaries), count(totals.Temporaries))
		}
		t.linef("  %-9s %s", name, line)
		if ledger == 0 && t.LeakChecked() {
			t.linef("  %-9s %s", "leaks", strings.Join(t.reachability(totals, true), ", "))
		}
	}
	if len(t.Processes) == 1 {
		t.overTime(t.Processes[0])
	} else if len(t.Processes) > 1 {
		t.processTable()
	}
}

func (t textWriter) processTable() {
	ledger := memories[t.memory][0].Ledger()
	var groups []*group
	for _, index := range t.rankedProcesses(ledger)[:min(len(t.Processes), listedProcesses)] {
		groups = append(groups, &group{describe(t.Processes[index]), t.Processes[index].Totals[ledger]})
	}
	t.linef("")
	t.table("process", groups, t.by.value(new(t.Totals(ledger))))
	if rest := len(t.Processes) - len(groups); rest > 0 {
		t.linef("     and %d more; --format json lists all", rest)
	}
}

// overTime draws the heap above the resident size, and says when only the latter rises.
func (t textWriter) overTime(process *profile.Process) {
	moments := process.Timeline
	if len(moments) < 2 {
		return
	}
	ledger := memories[t.memory][0].Ledger()
	line, highest := sparkline(moments, func(m *profile.Moment) int64 { return m.Highest[ledger] })
	t.linef("  %-9s %s  %s, up to %s", "over time", line, ledgerNames[ledger], t.bytes(highest))
	var measured []profile.Moment
	for _, m := range moments {
		if m.RSS > 0 {
			measured = append(measured, m)
		}
	}
	if len(measured) == 0 {
		return
	}
	var known int64 // a process that has ended has no size to read
	line, highest = sparkline(moments, func(m *profile.Moment) int64 {
		known = cmp.Or(m.RSS, known)
		return known
	})
	middle, last := measured[len(measured)/2], measured[len(measured)-1]
	t.linef("  %-9s %s  resident (RSS), up to %s, last %s", "", line, size(highest), size(last.RSS))

	const leastWorthSaying = 8 << 20
	rise, heapPeak := last.RSS-middle.RSS, process.Totals[profile.Heap].PeakBytes
	if rise > leastWorthSaying && rise > 2*heapPeak || rise > max(leastWorthSaying, last.RSS/4) && heapPeak-middle.Live[profile.Heap] < rise/4 {
		t.Notef("the resident size rose by %s after %s, far more than the heap; see --memory mappings, and else suspect fragmentation or first use of memory allocated earlier",
			size(rise), duration(middle.Time))
	}
}

// sparkline draws the highest value in each of a row of equal spans of time.
func sparkline(moments []profile.Moment, value func(*profile.Moment) int64) (string, int64) {
	const width = 32
	levels := []rune("▁▂▃▄▅▆▇█")
	start, span := moments[0].Time, float64(moments[len(moments)-1].Time-moments[0].Time)
	var columns [width]int64
	var highest int64
	previous := 0
	for i := range moments {
		v := value(&moments[i])
		column := min(int(width*float64(moments[i].Time-start)/span), width-1)
		for c := min(previous+1, column); c <= column; c++ {
			columns[c] = max(columns[c], v)
		}
		previous, highest = column, max(highest, v)
	}
	var line strings.Builder
	for _, v := range columns {
		line.WriteRune(levels[int(float64(v)/float64(max(highest, 1))*float64(len(levels)-1)+0.5)])
	}
	return line.String(), highest
}
