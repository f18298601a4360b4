package report

import (
	"slices"

	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
)

// A measure is what --by ranks by.
type measure struct {
	name, title, meaning string
	unit                 string // what it counts, or "" for bytes
	value                func(*profile.Counters) int64
}

var (
	byLeaked = measure{"leaked", "Leaked", "not freed when the recording ended", "", func(c *profile.Counters) int64 { return c.LeakedBytes }}
	byPeak   = measure{"peak", "Peak", "held when the most was in use", "", func(c *profile.Counters) int64 { return c.PeakBytes }}
	byBytes  = measure{"allocated", "Allocated", "freed or not", "", func(c *profile.Counters) int64 { return c.AllocatedBytes }}
	byCount  = measure{"count", "Allocations", "freed or not", "allocation", func(c *profile.Counters) int64 { return c.Allocations }}
	byTemp   = measure{"temporary", "Temporary", "freed before the thread's next allocation", "allocation", func(c *profile.Counters) int64 { return c.Temporaries }}
	byGrowth = measure{"growth", "Growth", "the steady part of what stacks kept gaining", "", func(c *profile.Counters) int64 { return c.GrowthBytes }}
	byLost   = measure{"lost", "Lost", "leaked, with no pointer left that leads there", "", func(c *profile.Counters) int64 { return c.LostBytes + c.IndirectlyLostBytes }}

	byResident = measure{"resident", "Resident", "on pages that were in memory at the last census", "", func(c *profile.Counters) int64 { return c.ResidentBytes }}
	byPinned   = measure{"pinned", "Pinned", "unused, but kept resident by live blocks on the same pages", "", func(c *profile.Counters) int64 { return c.PinnedBytes }}

	// byRetained ranks holders, and so is no measure of a stack.
	byRetained = measure{name: "retained"}

	bySamples = measure{"count", "Samples", "", "sample", func(c *profile.Counters) int64 { return c.Samples }}
	byPeriod  = measure{"period", "Events", "the sum of the samples' periods", "event", func(c *profile.Counters) int64 { return c.Period }}

	heapMeasures   = []measure{byLeaked, byPeak, byBytes, byCount, byTemp, byGrowth, byLost, byResident, byPinned}
	sampleMeasures = []measure{bySamples, byPeriod}
)

// byDropped is byLost with each block charged to the dropped one that holds it, which is where the fault is.
// A filter goes by each block's own stack, and so does byLost.
var byDropped = measure{byLost.name, byLost.title, "dropped with no pointer left, and what those blocks hold", "", func(c *profile.Counters) int64 { return c.DroppedBytes }}

// measuresOf returns those of a kind of profile.
func measuresOf(p *profile.Profile, options Options) []measure {
	if p.Sampled {
		return sampleMeasures
	}
	measures := slices.Clone(heapMeasures)
	for i, m := range measures {
		switch {
		case m.name == byLeaked.name:
			measures[i] = leakedInView(p)
		case m.name == byLost.name && !options.filtered():
			measures[i] = byDropped
		}
	}
	return measures
}

// inView returns the report's form of a measure.
func (r *Report) inView(m measure) measure {
	return r.measures[slices.IndexFunc(r.measures, func(other measure) bool { return other.name == m.name })]
}

// leakedInView is byLeaked in the words that suit a profile. Only a leak check can tell that what was not freed has leaked.
func leakedInView(p *profile.Profile) measure {
	m := byLeaked
	switch {
	case p.FromMark != "":
		m.title, m.meaning = "Stayed", "allocated in the window, and live at its end"
	case p.Running, isInspection(p):
		m.title, m.meaning = "Live", "not freed yet"
	case !p.LeakChecked():
		m.title, m.meaning = "Not freed", "live when the recording ended"
	}
	return m
}

// isInspection reports that the processes were looked at once and never recorded, so that no block has a stack.
func isInspection(p *profile.Profile) bool {
	return len(p.Processes) > 0 && !slices.ContainsFunc(p.Processes, func(process *profile.Process) bool { return process.Attached != pb.Inspected })
}

// isLeak is true of the measures that count what stacks did not give back.
func (m measure) isLeak() bool {
	return m.name == byLeaked.name || m.name == byLost.name || m.name == byGrowth.name
}

// isOfCensus is true of the measures that come from a census of resident memory.
func (m measure) isOfCensus() bool { return m.name == byResident.name || m.name == byPinned.name }

// lacks returns why the profile cannot give a measure, or "".
func (r *Report) lacks(m measure) string {
	measuredGrowth := func(p *profile.Process) bool { return p.GrowthSpan > 0 }
	switch {
	case m.name == byTemp.name:
		return r.Lacks.Temporaries
	case m.name == byResident.name:
		return r.LacksShares()
	case m.name == byPinned.name:
		return r.LacksPinned()
	case m.name == byLost.name && !r.LeakChecked():
		return "the trace has no leak check, which tells lost blocks from reachable ones; record with `nativehook record --leak-check`, and give no time window"
	case m.name == byRetained.name && !r.HasHolders():
		return "the trace has no holders; record with `nativehook record --leak-check`, or use `nativehook inspect`, and give no time window"
	case m.name == byGrowth.name && !slices.ContainsFunc(r.Processes, measuredGrowth):
		return "growth needs allocations in at least three intervals; record for longer, with a smaller statistics_interval, or with --events"
	}
	return ""
}
