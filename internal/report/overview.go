package report

import (
	"cmp"
	"strings"

	"nativehook/internal/profile"
)

// An Overview is the little that a terminal shows of a running recording.
type Overview struct {
	Subject   string          `json:"subject"`
	Seconds   float64         `json:"seconds"`
	Estimated bool            `json:"estimated"`
	Warnings  []string        `json:"warnings"`
	Totals    OverviewStack   `json:"totals"`
	PeakBytes int64           `json:"peak_bytes"`
	Timeline  []jsonMoment    `json:"timeline"`
	Marks     []jsonMark      `json:"marks"`
	Stacks    []OverviewStack `json:"stacks"`
}

// An OverviewStack is the sum of the stacks that begin with the same few own frames.
type OverviewStack struct {
	Name           string `json:"name"`
	LiveBytes      int64  `json:"live_bytes"`
	LiveBlocks     int64  `json:"live_blocks"`
	AllocatedBytes int64  `json:"allocated_bytes"`
	Allocations    int64  `json:"allocations"`
}

func overviewStack(name string, c profile.Counters) OverviewStack {
	return OverviewStack{name, c.LeakedBytes, c.LeakedAllocations, c.AllocatedBytes, c.Allocations}
}

// Overview returns the totals, and the stacks that lead by live bytes, by allocated bytes or by calls.
func (r *Report) Overview() *Overview {
	const stacksForEachOrder = 1000
	totals := r.totals[r.ledger()]
	o := &Overview{
		Subject: r.subject(), Seconds: r.Duration().Seconds(), Estimated: r.Estimated, Totals: overviewStack("", totals),
		PeakBytes: totals.PeakBytes, Timeline: jsonTimeline(r.timeline()), Marks: r.jsonMarks(), Warnings: judge{r}.gaps(nil),
	}
	for _, missed := range r.Unrecorded {
		o.Warnings = append(o.Warnings, "not recorded: "+describeUnrecorded(missed)+": "+missed.Reason)
	}
	for _, process := range r.Processes {
		if process.Ending.Signal != "" && len(o.Warnings) < mostListed {
			o.Warnings = append(o.Warnings, describe(process)+" "+process.Ending.Trouble())
		}
	}
	const frames = 4
	reader := r.newStackReader(frames)
	entries, listed, indexes := reader.entries(r.sitesOf(r.memory)), map[*entry]bool{}, map[string]int{}
	var groups []group
	for _, m := range []measure{byLeaked, byBytes, byCount} {
		leading, _ := entries.top(m, stacksForEachOrder)
		for _, e := range leading {
			if listed[e] {
				continue
			}
			listed[e] = true
			name := r.grouper.describeStack(reader, r.Sites[e.sites[0]].Node)
			if _, known := indexes[name]; !known {
				indexes[name], groups = len(groups), append(groups, group{name: name})
			}
			groups[indexes[name]].Add(e.sum)
		}
	}
	for _, g := range groups {
		o.Stacks = append(o.Stacks, overviewStack(g.name, g.Counters))
	}
	return o
}

// describeStack names a stack's own calls, and gives the first its line.
func (r grouper) describeStack(reader *stackReader, node uint32) string {
	var names []string
	steps, _ := reader.steps(node)
	for _, step := range steps {
		switch c := step.calls[0]; {
		case step.isLibrary || c.origin == plumbing:
		case names == nil && c.Source != "":
			names = append(names, r.blame.nameOf(c)+" "+fileAndLine(c))
		default:
			names = append(names, r.blame.nameOf(c))
		}
	}
	return cmp.Or(strings.Join(names, " < "), "[library code]")
}
