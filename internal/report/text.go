package report

import (
	"bufio"
	"slices"
	"strings"

	"nativehook/internal/profile"
	"nativehook/internal/text/words"
)

// What text shows unless --top and --depth say otherwise.
const (
	rankedStacks, rankedDepth = 10, 16
	rankedGroups              = 20
	inspectedTypes            = 5
	listedFamilies            = 10
	detailedFamilies          = 4
	listedUnrecorded          = 10
)

// A textReport chooses the parts of the text, and has a printer write each.
type textReport struct{ *Report }

func (r textReport) writeTo(out *bufio.Writer) error {
	t, sites := r.newTextWriter(out), r.sitesOf(r.memory)
	summaryPrinter{t}.summary()
	var families []*family
	if len(r.Processes) > 1 && r.options.Group != "process" {
		families = t.rankedFamilies(sites)
		tablePrinter{t}.familyTable(families)
	}
	if !r.options.grouped() && (r.options.By == "" || r.by.isOfCensus()) {
		t.explainResident(r.Largest(), r.by.isOfCensus())
	}
	switch {
	case r.options.Group == "type":
		tablePrinter{t}.typeTable(rankedGroups)
	case r.options.ranksHolders():
		t.rankHolders()
	case len(r.Sites) == 0:
	case r.options.grouped():
		tablePrinter{t}.groupTable(sites)
	case r.options.By != "" || r.Sampled:
		t.section(section{by: r.by, memory: r.memory, sites: sites, stacks: rankedStacks, depth: rankedDepth, namesProcesses: true})
	case isInspection(r.Profile) && r.HasHolders():
		t.rankHolders()
		tablePrinter{t}.typeTable(inspectedTypes)
	case len(r.Processes) > 1:
		t.eachFamily(families)
	default:
		t.overview(sites, everyProcess)
		t.otherMemory()
	}
	t.unrecorded()
	t.notes()
	return nil
}

func (t textWriter) unrecorded() {
	if len(t.Unrecorded) == 0 {
		return
	}
	t.blank()
	t.linef(red, "Not recorded:")
	shown := t.Unrecorded[:min(len(t.Unrecorded), listedUnrecorded)]
	for _, missed := range shown {
		t.row(span{plain, "  " + describeUnrecorded(missed)}, span{plain, ": " + missed.Reason})
	}
	if rest := len(t.Unrecorded) - len(shown); rest > 0 {
		t.linef(plain, "  and %s more; --format json lists all", words.Digits(int64(rest)))
	}
}

func (t textWriter) notes() {
	t.noteWhatWasShown()
	if len(t.Notes) > 0 {
		t.blank()
	}
	for _, note := range t.Notes {
		t.linef(yellow, "Note: %s.", strings.TrimSuffix(note, "."))
	}
}

// otherMemory adds the leaks that a flat heap would hide.
func (t textWriter) otherMemory() {
	if t.options.Memory != "" {
		return
	}
	for _, s := range []section{{memory: "traced", by: t.measures[0]}, {memory: "mappings", by: byGrowth}} {
		// What an allocator maps for itself would show the heap's stacks again.
		s.sites = t.keep(t.sitesOf(s.memory), func(site *profile.Site) bool {
			return !supportLibraries.MatchString(t.blame.moduleOf(t.Nodes[site.Node].Frame).Name())
		})
		if s.memory != t.memory && s.by.value(new(t.sum(s.sites))) != 0 {
			s.stacks, s.depth = overviewStacks, overviewDepth
			t.section(s)
		}
	}
}

// rankedFamilies returns the processes by their labels. Those that held or leaked most come first.
func (t textWriter) rankedFamilies(sites []uint32) []*family {
	by := t.by
	if t.options.By == "" && !t.Sampled {
		by = measure{value: func(c *profile.Counters) int64 { return max(c.PeakBytes, c.LeakedBytes) }}
	}
	return top(t.families(sites, t.ledger(), label), 0, func(f *family) *profile.Counters { return &f.Counters }, by)
}

// eachFamily gives an overview of the families that have at least a twentieth of the leaks or of the peak.
func (t textWriter) eachFamily(families []*family) {
	total, shown := t.totals[t.ledger()], 0
	for _, f := range families {
		matters := f.LeakedBytes > total.LeakedBytes/20 || f.PeakBytes > total.PeakBytes/20
		if shown == 0 || matters && shown < detailedFamilies {
			shown++
			t.blank()
			t.linef(bold, "== %s ==", t.describeFamily(f))
			t.overview(f.sites, func(process uint32) bool { return slices.Contains(f.processes, process) })
		}
	}
}
