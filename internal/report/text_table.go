package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nativehook/internal/text/layout"
	"nativehook/internal/text/words"
)

// A tablePrinter writes groups, a row for each.
type tablePrinter struct{ textWriter }

func (t tablePrinter) groupTable(sites []uint32) {
	groups, total := t.grouper.groups(sites), int64(0)
	if t.options.By != "" {
		groups = slices.DeleteFunc(groups, func(g *group) bool { return t.by.value(&g.Counters) == 0 })
	}
	for _, g := range groups {
		total += t.by.value(&g.Counters)
	}
	if t.by.name == byPeak.name && len(t.Processes) > 1 { // the peaks of processes and threads came at different times
		total = t.peakOf(sites, t.ledger()).Bytes
	}
	t.heading(t.by, t.memory, total)
	shown := t.grouper.topGroups(groups, cmp.Or(t.options.Top, rankedGroups))
	if len(shown) > 0 {
		t.table(t.options.Group, shown, total)
	}
	if rest := int64(len(groups) - len(shown)); rest > 0 {
		t.linef(faint, "     and %s more (--top N)", words.Digits(rest))
	}
}

// table prints a row for each group. The measure that ranks them comes first, and then as many of
// the others as leave room for the names.
func (t tablePrinter) table(what string, groups []*group, total int64) {
	const mostForNames = 44
	shares := []string{""}
	names := []string{what}
	nameWidth := 0
	for _, g := range groups {
		name := g.shown()
		if t.by.name == byGrowth.name && !t.Compared && g.GrowthWasFreed() {
			name += "  (freed by the end)"
		}
		shares = append(shares, t.figures.share(t.by.value(&g.Counters), total))
		names = append(names, name)
		nameWidth = max(nameWidth, min(layout.Width(name), mostForNames))
	}
	columns := [][]string{t.column(t.by, groups), alignRight(shares)}
	used := len(columns[0][0]) + len(columns[1][0])
	for _, m := range t.measures {
		if m.name == t.by.name || t.lacks(m) != "" || m.name == byGrowth.name || m.isOfCensus() && !t.by.isOfCensus() || m.name == byLost.name && what == "thread" {
			continue
		}
		column := t.column(m, groups)
		used += len(column[0])
		if used+len(columnGap)+nameWidth <= t.width {
			columns = append(columns, column)
		}
	}
	for line, name := range names {
		var row []span
		for _, column := range columns {
			row = append(row, span{plain, column[line]})
		}
		row = append(row, span{plain, columnGap + name})
		if line == 0 {
			for i := range row {
				row[i].style = faint
			}
		}
		t.row(row...)
	}
}

const columnGap = "  "

// column returns a measure's name and its value for each group.
func (t tablePrinter) column(m measure, groups []*group) []string {
	cells := []string{m.name}
	if m.name == byLeaked.name {
		cells[0] = strings.ToLower(m.title)
	}
	for _, g := range groups {
		if n := m.value(&g.Counters); m.unit == "" {
			cells = append(cells, t.figures.bytes(n))
		} else {
			cells = append(cells, t.figures.mark(n)+words.Digits(n))
		}
	}
	return alignRight(cells)
}

func alignRight(cells []string) []string {
	width := 0
	for _, cell := range cells {
		width = max(width, len(cell))
	}
	for i, cell := range cells {
		cells[i] = fmt.Sprintf("%s%*s", columnGap, width, cell)
	}
	return cells
}

func (t tablePrinter) familyTable(families []*family) {
	var groups []*group
	var total int64
	for _, f := range families {
		total += t.by.value(&f.Counters)
		if len(groups) < listedFamilies {
			groups = append(groups, &group{name: t.describeFamily(f), Counters: f.Counters})
		}
	}
	t.blank()
	t.table("process", groups, total)
	if rest := len(families) - len(groups); rest > 0 {
		t.linef(faint, "     and %d more (--group process --top N)", rest)
	}
}
