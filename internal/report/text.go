package report

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nativehook/internal/profile"
	"nativehook/internal/text/printable"
)

// What text shows unless --top and --depth say otherwise.
const (
	overviewStacks, overviewDepth = 3, 6
	rankedStacks, rankedDepth     = 10, 16
	rankedGroups                  = 20
	listedProcesses               = 10
	detailedProcesses             = 4
)

// textWriter escapes every line, since names come from the profiled program.
type textWriter struct {
	*Report
	out *bufio.Writer
}

func (t textWriter) linef(format string, args ...any) {
	_, _ = t.out.WriteString(printable.Line(fmt.Sprintf(format, args...)) + "\n") // Flush reports a failure
}

func (r *Report) writeText(out *bufio.Writer) error {
	t, sites := textWriter{r, out}, r.sitesOf(r.memory)
	t.summary()
	switch {
	case len(r.Sites) == 0:
	case r.options.grouped():
		t.groupTable(sites)
	case r.options.By != "" || r.Sampled:
		t.section(r.by, r.memory, sites, rankedStacks, rankedDepth)
	case len(r.Processes) > 1:
		t.eachProcess(sites)
	default:
		t.overview(sites)
	}
	t.notes()
	return nil
}

func (t textWriter) notes() {
	if len(t.Notes) > 0 {
		t.linef("")
	}
	for _, note := range t.Notes {
		t.linef("Note: %s.", strings.TrimSuffix(note, "."))
	}
}

// overview answers what leaks, what holds the peak and what grows.
func (t textWriter) overview(sites []uint32) {
	for _, m := range []measure{byLost, byLeaked, byPeak, byGrowth} {
		if why := t.lacks(m); why == "" {
			t.section(m, t.memory, sites, overviewStacks, overviewDepth)
		} else if m.name == byGrowth.name {
			t.linef("")
			t.linef("Growth: not known; %s", why)
		}
	}
	if t.options.Memory != "" || len(t.Processes) > 1 {
		return
	}
	// A flat heap can hide a leak of other memory.
	for _, other := range []struct {
		memory string
		by     measure
	}{{"traced", byLeaked}, {"mappings", byGrowth}} {
		if other.memory != t.memory && other.by.value(new(t.Totals(memories[other.memory][0].Ledger()))) != 0 {
			t.section(other.by, other.memory, t.sitesOf(other.memory), overviewStacks, overviewDepth)
		}
	}
}

// eachProcess gives an overview of the processes that have at least a twentieth of the leaks or of the peak.
func (t textWriter) eachProcess(sites []uint32) {
	ledger := memories[t.memory][0].Ledger()
	total, shown := t.Totals(ledger), 0
	for _, index := range t.rankedProcesses(ledger) {
		own := t.Processes[index].Totals[ledger]
		matters := own.LeakedBytes > total.LeakedBytes/20 || own.PeakBytes > total.PeakBytes/20
		if shown == 0 || matters && shown < detailedProcesses {
			shown++
			t.linef("")
			t.linef("== %s ==", describe(t.Processes[index]))
			t.overview(t.keep(sites, func(site *profile.Site) bool { return site.Process == index }))
		}
	}
}

func (t textWriter) heading(m measure, memory string, total int64) {
	title := m.title
	if memory != "heap" {
		title += " (" + memory + ")"
	}
	t.linef("")
	switch {
	case total == 0 && !t.Compared:
		t.linef("%s: none", title)
	case m.meaning == "":
		t.linef("%s: %s", title, t.amount(m, total))
	default:
		t.linef("%s: %s, %s", title, t.amount(m, total), m.meaning)
	}
}

func (t textWriter) share(part, whole int64) string {
	if t.Compared || whole == 0 {
		return ""
	}
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(whole))
}

// section lists the stacks that weigh most by a measure.
func (t textWriter) section(m measure, memory string, sites []uint32, stacks, depth int) {
	var total int64
	sites = t.keep(sites, func(site *profile.Site) bool {
		value := m.value(&site.Counters)
		total += value
		return value != 0
	})
	t.heading(m, memory, total)
	shown := t.topSites(sites, m, cmp.Or(t.options.Top, stacks))
	var printed [][]string
	for i, id := range shown {
		site := &t.Sites[id]
		headline := t.amount(m, m.value(&site.Counters))
		if share := t.share(m.value(&site.Counters), total); share != "" {
			headline += " (" + share + ")"
		}
		t.linef("%3d. %s", i+1, strings.Join(append([]string{headline}, t.details(m, site)...), ", "))
		lines := t.stackLines(site, cmp.Or(t.options.Depth, depth))
		if twin := slices.IndexFunc(printed, func(other []string) bool { return slices.Equal(other, lines) }); twin >= 0 {
			lines = []string{fmt.Sprintf("like %d, but through other call instructions or outer frames", twin+1)}
		}
		if len(printed) < rankedStacks {
			printed = append(printed, lines)
		}
		for _, line := range lines {
			t.linef("       %s", line)
		}
	}
	if rest := int64(len(sites) - len(shown)); rest > 0 {
		t.linef("     and %s in %s (--by %s --top N)", t.amount(m, total-m.value(new(t.sum(shown)))), plural(rest, "more stack"), m.name)
	}
}

func (t textWriter) details(m measure, site *profile.Site) (details []string) {
	add := func(format string, args ...any) { details = append(details, fmt.Sprintf(format, args...)) }
	process := t.Processes[site.Process]
	switch {
	case t.Sampled:
	case m.name == byLeaked.name || m.name == byLost.name:
		if add("%s", t.counted(site.LeakedAllocations, "block")); !t.Compared {
			details[0] += " of " + t.mark(site.Allocations) + count(site.Allocations) + " allocated"
		}
		if process.LeakChecked && site.Type == profile.Malloc {
			details = append(details, t.reachability(site.Counters, false)...)
		}
	case m.name == byGrowth.name && !t.Compared:
		add("%s/s", size(int64(float64(site.GrowthBytes)/process.GrowthSpan.Seconds())))
		add("%s left at the end", t.bytes(site.LeakedBytes))
	case m.unit == "":
		add("%s", t.counted(site.Allocations, "allocation"))
	default:
		add("%s allocated", t.bytes(site.AllocatedBytes))
	}
	if site.Tag != "" {
		add("[%s]", site.Tag)
	}
	if len(t.Processes) > 1 && (t.options.By != "" || t.Sampled) {
		add("in %s", describe(process))
	}
	if site.Expanded {
		add("expanded")
	}
	return details
}

func (t textWriter) reachability(c profile.Counters, all bool) (parts []string) {
	for i, bytes := range []int64{c.LostBytes, c.IndirectlyLostBytes, c.ReachableBytes} {
		if all || bytes != 0 {
			parts = append(parts, t.bytes(bytes)+[]string{" lost", " indirectly lost", " still reachable"}[i])
		}
	}
	return parts
}

func (t textWriter) groupTable(sites []uint32) {
	groups, total := t.groups(sites), int64(0)
	if t.options.By != "" {
		groups = slices.DeleteFunc(groups, func(g *group) bool { return t.by.value(&g.Counters) == 0 })
	}
	for _, g := range groups {
		total += t.by.value(&g.Counters)
	}
	t.heading(t.by, t.memory, total)
	shown := t.topGroups(groups, cmp.Or(t.options.Top, rankedGroups))
	if len(shown) > 0 {
		t.table(t.options.Group, shown, total)
	}
	if rest := int64(len(groups) - len(shown)); rest > 0 {
		t.linef("     and %s more (--top N)", count(rest))
	}
}

// table prints a row for each group, with the measure that ranks them first.
func (t textWriter) table(what string, groups []*group, total int64) {
	columns := []measure{t.by}
	for _, m := range t.measures {
		if m.name != t.by.name && t.lacks(m) == "" && m.name != byGrowth.name && (m.name != byLost.name || what != "thread") {
			columns = append(columns, m)
		}
	}
	row := func(share, name string, cell func(measure) string) {
		var line strings.Builder
		for i, m := range columns {
			if fmt.Fprintf(&line, "%13s", cell(m)); i == 0 {
				fmt.Fprintf(&line, "%7s", share)
			}
		}
		t.linef("%s  %s", &line, name)
	}
	row("", what, func(m measure) string { return m.name })
	for _, g := range groups {
		row(t.share(t.by.value(&g.Counters), total), g.name, func(m measure) string {
			if n := m.value(&g.Counters); m.unit != "" {
				return t.mark(n) + count(n)
			}
			return t.bytes(m.value(&g.Counters))
		})
	}
}

// rankedProcesses returns the indexes of the processes, the one that held most first.
func (r *Report) rankedProcesses(ledger profile.Ledger) []uint32 {
	indexes := make([]uint32, len(r.Processes))
	for i := range indexes {
		indexes[i] = uint32(i)
	}
	by := byPeak
	if r.Sampled {
		by = byCount
	}
	return top(indexes, 0, func(i uint32) *profile.Counters { return &r.Processes[i].Totals[ledger] }, by)
}
