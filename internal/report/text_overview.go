package report

import (
	"cmp"
	"slices"
	"strings"

	"nativehook/internal/profile"
)

// An overviewPrinter answers what leaks, what holds the peak and what grows. It shows each stack
// once, under the first heading that it leads; later headings refer to it by its number.
type overviewPrinter struct {
	sectionPrinter
	numbers map[*entry]int
}

// Unless --top or --depth say otherwise, a program with nothing lost or growing gets a shorter overview.
const (
	overviewStacks, overviewDepth = 3, 6
	healthyStacks, healthyDepth   = 2, 4
	// An entry after the first needs this part of its heading's total.
	leastShare = 10
	// What was not freed needs no stack if it is below both of these, as the buffer of stdout is.
	trifleBytes, trifleShareOfPeak = 128 << 10, 20
)

// byReachable is what is left of byLeaked when the lost blocks have a heading of their own.
var byReachable = measure{byLeaked.name, "Not lost", "not freed, but still reachable or not checked", "", func(c *profile.Counters) int64 {
	return c.LeakedBytes - byLost.value(c)
}}

func (t textWriter) overview(sites []uint32, isOfThem func(process uint32) bool) {
	measures := slices.DeleteFunc([]measure{t.inView(byLost), t.inView(byLeaked), byPeak, byGrowth}, func(m measure) bool { return t.lacks(m) != "" })
	peak := t.chargePeak(sites, t.ledger())
	sites = t.keep(sites, func(site *profile.Site) bool {
		return slices.ContainsFunc(measures, func(m measure) bool { return m.value(&site.Counters) != 0 })
	})
	sum := t.sum(sites)
	s := section{memory: t.memory, stacks: overviewStacks, depth: overviewDepth}
	keepsGrowing := sum.GrowthBytes > trifleBytes && !sum.GrowthWasFreed()
	isHealthy := !t.Compared && byLost.value(&sum) == 0 && !keepsGrowing
	if isHealthy {
		s.stacks, s.depth = healthyStacks, healthyDepth
	}
	o := overviewPrinter{sectionPrinter{t, t.newStackReader(s.depth)}, map[*entry]int{}}
	entries := o.reader.entries(sites)
	for _, m := range measures {
		s.by = m
		total := m.value(&sum)
		wasFreed := m.name == byGrowth.name && isHealthy && sum.GrowthWasFreed()
		if wasFreed {
			s.by.meaning = "and freed by the end (--by growth)"
		}
		if m.name == byLeaked.name && t.lacks(byLost) == "" && !t.Compared { // the lost part has been said
			s.by, total = byReachable, byReachable.value(&sum)
		}
		o.sectionHeading(s, total, peak)
		isTrifle := m.name == byLeaked.name && (isHealthy || s.by.title == byReachable.title) && total < trifleBytes && total < peak.Bytes/trifleShareOfPeak
		if !isTrifle && !wasFreed || t.options.Top > 0 {
			o.list(s, entries, total)
		}
		if m.name == byLost.name && t.memory == "heap" {
			t.overviewOfHolders(isOfThem)
		}
	}
	if t.lacks(byGrowth) != "" {
		t.blank()
		t.linef(faint, "Growth: not known, since it needs allocations in at least three intervals")
	}
}

func (o overviewPrinter) list(s section, entries *entryList, total int64) {
	shown, left := entries.top(s.by, cmp.Or(o.options.Top, s.stacks))
	rest := total
	for i, e := range shown {
		value := s.by.value(&e.sum)
		if i > 0 && o.options.Top == 0 && !o.Compared && value < total/leastShare {
			break
		}
		rest, left = rest-value, left-1
		if number, isShown := o.numbers[e]; isShown {
			own := o.blame.ownCall(o.Sites[e.sites[0]].Node)
			o.linef(plain, "     %s: %s, entry %d above", strings.Join(o.headline(s, e, total), ", "), o.blame.nameOf(own), number)
			continue
		}
		o.numbers[e] = o.entry(s, e, total)
	}
	o.remainder(s.by, rest, left)
}
