package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"nativehook/internal/profile"
	"nativehook/internal/text/layout"
	"nativehook/internal/text/words"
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
		count := 0
		for _, process := range r.Processes {
			count += max(process.StandsFor, 1)
		}
		parts = append(parts, fmt.Sprintf("%d processes", count))
	}
	if d := r.Duration(); r.From > 0 || r.ToMark != "" {
		parts = append(parts, "from "+describeMoment(r.FromMark, r.From)+" to "+describeMoment(r.ToMark, max(d, r.From)))
	} else if d > 0 {
		parts = append(parts, duration(d))
	}
	return strings.Join(parts, ", ")
}

// Ending says how a recording ended, by its first process.
func (r *Report) Ending() string {
	if len(r.Processes) == 0 {
		return "it saw no process"
	}
	first := r.Processes[0]
	for _, process := range r.Processes {
		if process.PID == first.PID { // the last program that it ran
			first = process
		}
	}
	outcomes := map[string]string{"exit": "exited", "stop": "ran on when the recorder was stopped"}
	return describe(first) + " " + cmp.Or(first.Ending.Trouble(), outcomes[first.Ending.How], "is no longer recorded")
}

func describeMoment(mark string, at time.Duration) string {
	if mark == "" {
		return duration(at)
	}
	return fmt.Sprintf("%s (%s)", mark, duration(at))
}

// A summaryPrinter writes the lines at the top of the text.
type summaryPrinter struct{ textWriter }

func (t summaryPrinter) marks() {
	const mostMarks = 12
	var marks []string
	for _, mark := range t.Marks() {
		marks = append(marks, describeMoment(mark.Name, mark.Time))
	}
	if len(marks) > mostMarks {
		marks = append(marks[:mostMarks], fmt.Sprintf("and %d more", len(marks)-mostMarks))
	}
	if len(marks) > 0 {
		t.linef(plain, "  %-*s %s", labelWidth, "marks", strings.Join(marks, ", "))
	}
}

// labelWidth is the room for the word that begins each line of the summary.
const labelWidth = 9

func (t summaryPrinter) summary() {
	t.linef(bold, "%s: %s", t.options.Title, t.subject())
	for ledger, name := range ledgerNames {
		totals := t.totals[ledger]
		if t.Sampled || ledger > 0 && totals == (profile.Counters{}) {
			continue
		}
		line := fmt.Sprintf("%s %s in %s", strings.ToLower(t.measures[0].title), t.figures.bytes(totals.LeakedBytes), t.figures.counted(totals.LeakedAllocations, "block"))
		switch {
		case !isInspection(t.Profile):
			line += fmt.Sprintf(", peak %s, allocated %s in %s", t.figures.bytes(totals.PeakBytes), t.figures.bytes(totals.AllocatedBytes), t.figures.counted(totals.Allocations, "call"))
		case !t.LeakChecked():
			line = "not known"
		}
		if totals.Temporaries != 0 {
			line += fmt.Sprintf(" (%s%s temporary)", t.figures.mark(totals.Temporaries), words.Digits(totals.Temporaries))
		}
		t.linef(plain, "  %-*s %s", labelWidth, name, line)
		if ledger == 0 && t.LeakChecked() {
			t.linef(plain, "  %-*s %s", labelWidth, "leaks", strings.Join(t.reachability(totals, true), ", "))
		}
	}
	if others := t.otherAllocators(); len(others) > 0 {
		t.linef(plain, "  %-*s %s", labelWidth, "allocator", strings.Join(others, ", "))
	}
	t.overTime(t.timeline())
	t.residentLine()
	t.marks()
	t.endings()
}

// endings names the processes that did not end well. Among several, only a signal is worth a word.
func (t summaryPrinter) endings() {
	const mostNamed = 3
	var troubles []string
	for _, process := range t.Processes {
		trouble := process.Ending.Trouble()
		if trouble != "" && (len(t.Processes) == 1 || process.Ending.Signal != "") {
			troubles = append(troubles, describe(process)+" "+trouble)
		}
	}
	if len(troubles) > mostNamed {
		troubles = append(troubles[:mostNamed], fmt.Sprintf("and %d more", len(troubles)-mostNamed))
	}
	if len(troubles) > 0 {
		t.linef(plain, "  %-*s %s", labelWidth, "ended", strings.Join(troubles, ", "))
	}
}

// otherAllocators names those of the processes, but for the C library's.
func (t summaryPrinter) otherAllocators() (names []string) {
	for _, p := range t.Processes {
		isUsual := p.Allocator == "" || p.Allocator == "glibc" || p.Allocator == "musl"
		if !isUsual && !slices.Contains(names, p.Allocator) {
			names = append(names, p.Allocator)
		}
	}
	return names
}

// timeline returns the moments of all processes together.
func (r *Report) timeline() []profile.Moment {
	const mostMoments = 256
	if len(r.Processes) == 1 {
		return r.Processes[0].Timeline
	}
	return r.Together(r.Grid(mostMoments))
}

// overTime draws the heap above the resident size.
func (t summaryPrinter) overTime(moments []profile.Moment) {
	if len(moments) < 2 || isInspection(t.Profile) {
		return
	}
	ledger := t.ledger()
	line, highest := sparkline(moments, func(m *profile.Moment) int64 { return m.Highest[ledger] })
	t.linef(plain, "  %-*s %s  %s, up to %s", labelWidth, "over time", line, ledgerNames[ledger], t.figures.bytes(highest))
	measured := slices.DeleteFunc(slices.Clone(moments), func(m profile.Moment) bool { return m.RSS <= 0 })
	if len(measured) == 0 {
		return
	}
	var known int64 // a process that has ended has no size to read
	line, highest = sparkline(moments, func(m *profile.Moment) int64 {
		known = cmp.Or(m.RSS, known)
		return known
	})
	last := measured[len(measured)-1]
	t.linef(plain, "  %-*s %s  resident (RSS), up to %s, last %s", labelWidth, "", line, size(max(highest, t.HighestRSS())), size(last.RSS))
}

// sparkline also returns the highest value.
func sparkline(moments []profile.Moment, value func(*profile.Moment) int64) (string, int64) {
	const width = 32
	times := make([]float64, len(moments))
	values := make([]int64, len(moments))
	for i := range moments {
		times[i] = float64(moments[i].Time)
		values[i] = value(&moments[i])
	}
	return layout.Sparkline(times, values, width), max(0, slices.Max(values))
}
