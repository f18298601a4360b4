package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nativehook/internal/profile"
	"nativehook/internal/text/words"
)

// A section is a list of the stacks that weigh most by one measure.
type section struct {
	by             measure
	memory         string
	sites          []uint32
	stacks, depth  int // how many to show, unless the options say otherwise
	namesProcesses bool
}

// A sectionPrinter writes entries under a heading.
type sectionPrinter struct {
	textWriter
	reader *stackReader
}

func (t textWriter) section(s section) {
	printer := sectionPrinter{t, t.newStackReader(s.depth)}
	var peak profile.Peak
	if s.by.name == byPeak.name {
		peak = t.chargePeak(s.sites, ledgerOf(s.memory))
	}
	sites := t.keep(s.sites, func(site *profile.Site) bool { return s.by.value(&site.Counters) != 0 })
	total := s.by.value(new(t.sum(sites)))
	printer.sectionHeading(s, total, peak)
	shown, count := printer.reader.entries(sites).top(s.by, cmp.Or(t.options.Top, s.stacks))
	rest := total
	for _, e := range shown {
		printer.entry(s, e, total)
		rest -= s.by.value(&e.sum)
	}
	printer.remainder(s.by, rest, count-len(shown))
}

func (t sectionPrinter) sectionHeading(s section, total int64, peak profile.Peak) {
	if s.by.name == byPeak.name && len(t.Processes) > 1 {
		s.by.meaning, total = peakMeaning(peak), peak.Bytes
	}
	t.heading(s.by, s.memory, total)
}

func peakMeaning(peak profile.Peak) string {
	if len(peak.Holders) > 1 {
		return fmt.Sprintf("held at one time by %d processes", len(peak.Holders))
	}
	return byPeak.meaning
}

// entry returns the number that it gave.
func (t sectionPrinter) entry(s section, e *entry, total int64) int {
	*t.numbered++
	t.linef(plain, "%3d. %s", *t.numbered, strings.Join(t.headline(s, e, total), ", "))
	rows := stackPrinter{t.textWriter}.rows(t.reader, e, s.by)
	if s.by.meaning == byDropped.meaning {
		rows = append(rows, t.heldRows(e)...)
	}
	for _, row := range rows {
		t.row(row...)
	}
	return *t.numbered
}

func (t sectionPrinter) remainder(by measure, rest int64, entries int) {
	if entries > 0 {
		t.linef(faint, "     and %s in %s (--by %s --top N)", t.figures.amount(by, rest), words.Count(int64(entries), "more stack"), by.name)
	}
}

func (t textWriter) heading(m measure, memory string, total int64) {
	title := m.title
	if memory != "heap" {
		title += " (" + memory + ")"
	}
	t.blank()
	switch {
	case total == 0 && !t.Compared:
		t.linef(bold, "%s: none", title)
	case m.meaning == "":
		t.linef(bold, "%s: %s", title, t.figures.amount(m, total))
	default:
		t.linef(bold, "%s: %s, %s", title, t.figures.amount(m, total), m.meaning)
	}
}

// headline returns the parts of an entry's first line.
func (t sectionPrinter) headline(s section, e *entry, total int64) []string {
	value := s.by.value(&e.sum)
	amount := t.figures.amount(s.by, value)
	if share := t.figures.share(value, total); share != "" {
		amount += " (" + share + ")"
	}
	details := append([]string{amount}, t.counterDetails(s.by, e)...)
	site := &t.Sites[e.sites[0]]
	if site.Tag != "" {
		details = append(details, "["+site.Tag+"]")
	}
	process := t.Processes[site.Process]
	switch {
	case e.processes > 1 && s.namesProcesses:
		details = append(details, fmt.Sprintf("in %s (%d processes)", label(process), e.processes))
	case e.processes > 1:
		details = append(details, fmt.Sprintf("in %d processes", e.processes))
	case len(t.Processes) > 1 && s.namesProcesses:
		details = append(details, "in "+describe(process))
	}
	if site.Expanded {
		details = append(details, "expanded")
	}
	return details
}

func (t sectionPrinter) counterDetails(m measure, e *entry) []string {
	c := e.sum
	switch {
	case t.Sampled && m.name == byPeriod.name:
		return []string{t.figures.counted(c.Samples, "sample")}
	case t.Sampled:
		return nil
	case m.meaning == byDropped.meaning:
		return t.droppedDetails(c)
	case m.meaning == byReachable.meaning:
		return []string{t.figures.counted(c.LeakedAllocations-c.LostBlocks-c.IndirectlyLostBlocks, "block")}
	case m.name == byLost.name && c.LostBlocks+c.IndirectlyLostBlocks != 0:
		return append([]string{t.figures.counted(c.LostBlocks+c.IndirectlyLostBlocks, "block")}, t.reachability(c, false)...)
	case m.name == byLeaked.name || m.name == byLost.name:
		blocks := t.figures.counted(c.LeakedAllocations, "block")
		if !t.Compared {
			blocks += " of " + t.figures.mark(c.Allocations) + words.Digits(c.Allocations) + " allocated"
		}
		return append([]string{blocks}, t.reachability(c, false)...)
	case m.name == byPeak.name && (t.Lacks.PeakBlocks || slices.ContainsFunc(e.sites, t.lacksPeakBlocks)):
		return nil
	case m.name == byPeak.name:
		return []string{t.figures.counted(c.PeakAllocations, "block")}
	case m.name == byGrowth.name && !t.Compared:
		outcome := t.figures.bytes(c.LeakedBytes) + " left at the end"
		if c.GrowthWasFreed() {
			outcome = "freed by the end (" + t.figures.bytes(c.LeakedBytes) + " left)"
		}
		return []string{size(int64(e.growthRate)) + "/s", outcome}
	case m.isOfCensus():
		return []string{t.figures.bytes(c.LeakedBytes) + " live in " + t.figures.counted(c.LeakedAllocations, "block")}
	case m.unit == "":
		return []string{t.figures.counted(c.Allocations, "allocation")}
	}
	return []string{t.figures.bytes(c.AllocatedBytes) + " allocated"}
}

// lacksPeakBlocks is true of a site whose part of a joint peak comes from the timeline, which has only bytes.
func (t sectionPrinter) lacksPeakBlocks(site uint32) bool {
	return t.Sites[site].PeakBytes != 0 && t.Sites[site].PeakAllocations == 0
}

func (t textWriter) reachability(c profile.Counters, all bool) (parts []string) {
	for i, bytes := range []int64{c.LostBytes, c.IndirectlyLostBytes, c.ReachableBytes} {
		if all || bytes != 0 {
			parts = append(parts, t.figures.bytes(bytes)+[]string{" lost", " indirectly lost", " still reachable"}[i])
		}
	}
	if c.UncheckedBytes != 0 {
		parts = append(parts, t.figures.bytes(c.UncheckedBytes)+" unchecked")
	}
	return parts
}
