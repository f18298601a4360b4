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

// An entry is a stack, summed over the processes that have one label.
type entry struct {
	*profile.Site // the first one's
	sum           profile.Counters
	processes     int
	growthRate    float64 // bytes a second
}

// A sectionPrinter writes sections.
type sectionPrinter struct{ textWriter }

func (t sectionPrinter) section(s section) {
	m := s.by
	sites := t.keep(s.sites, func(site *profile.Site) bool { return m.value(&site.Counters) != 0 })
	total := m.value(new(t.sum(sites)))
	if m.name == byPeak.name && len(t.Processes) > 1 {
		peak := t.peakOf(sites, ledgerOf(s.memory))
		sites = t.keep(sites, func(site *profile.Site) bool { return peak.Holders[site.Process] })
		total = m.value(new(t.sum(sites)))
		if len(peak.Holders) > 1 {
			m.meaning = fmt.Sprintf("held at one time by %d processes; each one's stacks are as at its own peak", len(peak.Holders))
		}
		t.heading(m, s.memory, peak.Bytes)
	} else {
		t.heading(m, s.memory, total)
	}

	shown, count := t.topEntries(sites, m, cmp.Or(t.options.Top, s.stacks))
	var printed [][][]span
	rest := total
	for i, e := range shown {
		value := m.value(&e.sum)
		rest -= value
		headline := t.figures.amount(m, value)
		if share := t.figures.share(value, total); share != "" {
			headline += " (" + share + ")"
		}
		t.linef(plain, "%3d. %s", i+1, strings.Join(append([]string{headline}, t.details(s, e)...), ", "))
		rows := stackPrinter{t.textWriter}.stackRows(e.Site, cmp.Or(t.options.Depth, s.depth))
		twin := slices.IndexFunc(printed, func(other [][]span) bool { return slices.EqualFunc(other, rows, slices.Equal) })
		if len(printed) < rankedStacks {
			printed = append(printed, rows)
		}
		if twin >= 0 {
			t.linef(faint, "%slike %d, but through other call instructions or frames that are not shown", frameIndent, twin+1)
			continue
		}
		for _, row := range rows {
			t.row(slices.Clone(row)...)
		}
	}
	if more := int64(count - len(shown)); more > 0 {
		t.linef(faint, "     and %s in %s (--by %s --top N)", t.figures.amount(m, rest), words.Count(more, "more stack"), m.name)
	}
}

// topEntries returns the first entries by a measure, and how many there are in all.
func (t sectionPrinter) topEntries(sites []uint32, by measure, limit int) (entries []*entry, count int) {
	count = len(sites)
	if len(t.Processes) == 1 { // nothing is summed, so only the top sites need entries
		sites = t.topSites(sites, by, limit)
	}
	type key struct {
		profile.SiteKey
		label string
	}
	labels := make([]string, len(t.Processes))
	for i, process := range t.Processes {
		labels[i] = label(process)
	}
	byKey := map[key]*entry{}
	for _, id := range sites {
		site := &t.Sites[id]
		k := key{site.SiteKey, labels[site.Process]}
		k.Process = 0
		e := byKey[k]
		if e == nil {
			e = &entry{Site: site}
			byKey[k] = e
			entries = append(entries, e)
		} else {
			count--
		}
		e.sum.Add(site.Counters)
		e.processes++
		if span := t.Processes[site.Process].GrowthSpan; span > 0 {
			e.growthRate += float64(site.GrowthBytes) / span.Seconds()
		}
	}
	return top(entries, limit, func(e *entry) *profile.Counters { return &e.sum }, by), count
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

// details returns what an entry's first line says after its amount.
func (t sectionPrinter) details(s section, e *entry) []string {
	details := t.counterDetails(s.by, e)
	if e.Tag != "" {
		details = append(details, "["+e.Tag+"]")
	}
	process := t.Processes[e.Process]
	switch {
	case e.processes > 1 && s.namesProcesses:
		details = append(details, fmt.Sprintf("in %s (%d processes)", label(process), e.processes))
	case e.processes > 1:
		details = append(details, fmt.Sprintf("in %d processes", e.processes))
	case len(t.Processes) > 1 && s.namesProcesses:
		details = append(details, "in "+describe(process))
	}
	if e.Expanded {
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
	case m.name == byLeaked.name || m.name == byLost.name:
		blocks := t.figures.counted(c.LeakedAllocations, "block")
		if !t.Compared {
			blocks += " of " + t.figures.mark(c.Allocations) + words.Digits(c.Allocations) + " allocated"
		}
		return append([]string{blocks}, t.reachability(c, false)...)
	case m.name == byPeak.name && t.Lacks.PeakBlocks:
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

func (t textWriter) reachability(c profile.Counters, all bool) (parts []string) {
	for i, bytes := range []int64{c.LostBytes, c.IndirectlyLostBytes, c.ReachableBytes} {
		if all || bytes != 0 {
			parts = append(parts, t.figures.bytes(bytes)+[]string{" lost", " indirectly lost", " still reachable"}[i])
		}
	}
	return parts
}
