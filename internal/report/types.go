package report

import (
	"cmp"

	"nativehook/internal/profile"
	"nativehook/internal/text/words"
)

// typeGroups sums the blocks that were live at the leak check by class, and the others by size.
func (r grouper) typeGroups() (groups []*group) {
	byName := map[string]*group{}
	for _, process := range r.Processes {
		if process.Holders == nil {
			continue
		}
		for _, t := range process.Holders.Types {
			name := t.Class
			switch {
			case name != "":
			case t.Size == 0:
				name = "[other sizes]"
			default:
				name = "[" + words.Count(t.Size, "byte") + "]"
			}
			if byName[name] == nil {
				byName[name] = &group{name: name}
				groups = append(groups, byName[name])
			}
			byName[name].Add(profile.Counters{LeakedAllocations: t.Blocks, LeakedBytes: t.Bytes})
		}
	}
	return groups
}

func (t tablePrinter) typeTable(rows int) {
	groups, total := t.grouper.typeGroups(), int64(0)
	for _, g := range groups {
		total += g.LeakedBytes
	}
	shown := t.grouper.topGroups(groups, cmp.Or(t.options.Top, rows))
	bytes, shares, blocks := []string{"bytes"}, []string{""}, []string{"blocks"}
	for _, g := range shown {
		bytes = append(bytes, t.figures.bytes(g.LeakedBytes))
		shares = append(shares, t.figures.share(g.LeakedBytes, total))
		blocks = append(blocks, t.figures.mark(g.LeakedAllocations)+words.Digits(g.LeakedAllocations))
	}
	bytes, shares, blocks = alignRight(bytes), alignRight(shares), alignRight(blocks)
	t.blank()
	t.linef(bold, "Types: %s, live at the leak check", t.figures.bytes(total))
	t.row(span{faint, bytes[0] + shares[0] + blocks[0]}, span{faint, columnGap + "type"})
	for i, g := range shown {
		t.row(span{plain, bytes[i+1]}, span{plain, shares[i+1]}, span{plain, blocks[i+1]}, span{plain, columnGap + g.name})
	}
	if rest := int64(len(groups) - len(shown)); rest > 0 {
		t.linef(faint, "     and %s more (--group type --top N)", words.Digits(rest))
	}
}
