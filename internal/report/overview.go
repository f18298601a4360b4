package report

import (
	"cmp"
	"slices"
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
		PeakBytes: totals.PeakBytes, Timeline: jsonTimeline(r.timeline()), Marks: r.jsonMarks(), Warnings: r.gaps(),
	}
	for _, missed := range r.Unrecorded {
		o.Warnings = append(o.Warnings, "not recorded: "+describeUnrecorded(missed)+": "+missed.Reason)
	}
	groups, listed := r.grouper.groupsByOwnFrames(), map[*group]bool{}
	for _, m := range []measure{byLeaked, byBytes, byCount} {
		for _, g := range top(groups, stacksForEachOrder, func(g *group) *profile.Counters { return &g.Counters }, m) {
			if !listed[g] {
				listed[g] = true
				o.Stacks = append(o.Stacks, overviewStack(g.name, g.Counters))
			}
		}
	}
	return o
}

func (r grouper) groupsByOwnFrames() (groups []*group) {
	const frames = 4
	type ownFrames [frames]uint32
	byFrames, byName := map[ownFrames]*group{}, map[string]*group{}
	for _, id := range r.sitesOf(r.memory) {
		site := &r.Sites[id]
		var key ownFrames
		found := 0
		for node := site.Node; node != 0 && found < frames; node = r.Nodes[node].Caller {
			frame := r.Nodes[node].Frame
			if slices.ContainsFunc(r.blame.callsAt(frame), func(c call) bool { return !c.library }) {
				key[found] = frame
				found++
			}
		}
		if byFrames[key] == nil {
			name := r.describeFrames(key[:found])
			if byName[name] == nil {
				byName[name] = &group{name: name}
				groups = append(groups, byName[name])
			}
			byFrames[key] = byName[name]
		}
		byFrames[key].Add(site.Counters)
	}
	return groups
}

// describeFrames names the own calls at some frames, and gives the first its line.
func (r grouper) describeFrames(frames []uint32) string {
	var names []string
	for _, frame := range frames {
		for _, c := range r.blame.callsAt(frame) {
			switch {
			case c.library:
			case names == nil && c.Source != "":
				names = append(names, r.blame.nameOf(c)+" "+fileAndLine(c))
			default:
				names = append(names, r.blame.nameOf(c))
			}
		}
	}
	return cmp.Or(strings.Join(names, " < "), "[library code]")
}
