package report

import (
	"fmt"
	"strings"

	"nativehook/internal/profile"
	"nativehook/internal/report/page"
	"nativehook/internal/text/printable"
)

// This file gives a census as text, as JSON and to the page.

// residentLine is the summary's line on the largest process.
func (t textWriter) residentLine() {
	const mostClasses = 3
	process := t.Largest()
	if process == nil {
		return
	}
	if len(t.Processes) > 1 {
		t.linef(plain, "  %-*s roughly %s at one time (PSS, from censuses at different times); the largest is %s, with up to %s (RSS)",
			labelWidth, "resident", size(t.PeakPSS()), describe(process), size(process.HighestRSS))
		return
	}
	c := process.Resident
	var parts []string
	rest := c.Total
	for i, class := range rankedClasses(c) {
		if i == mostClasses {
			parts = append(parts, t.exact(rest)+" elsewhere")
			break
		}
		rest -= c.Bytes[class]
		parts = append(parts, t.exact(c.Bytes[class])+" "+classes[class].title)
	}
	t.linef(plain, "  %-*s %s %s: %s", labelWidth, "resident", t.exact(c.Total), t.describeCensus(process, c), strings.Join(parts, ", "))
}

// explainResident accounts for a process's resident size, if that is asked for or is far from its heap.
func (t textWriter) explainResident(process *profile.Process, isAsked bool) {
	if process == nil {
		return
	}
	for _, c := range t.censusesToShow(process) {
		if isAsked || !t.Compared && isFarFromHeap(c) {
			t.census(process, c)
		}
	}
}

func (t textWriter) census(process *profile.Process, c *profile.Census) {
	heading := fmt.Sprintf("Resident size: %s %s", t.exact(c.Total), t.describeCensus(process, c))
	if len(t.Processes) > 1 {
		heading += ", in " + describe(process)
	}
	t.blank()
	t.linef(bold, "%s, with %s of live heap", heading, t.bytes(c.LiveHeap))
	for _, sentence := range t.findings(process, c) {
		t.linef(plain, "  %s.", sentence)
	}
	for _, class := range rankedClasses(c) {
		t.linef(faint, "  %12s %6s  %s", t.exact(c.Bytes[class]), t.share(c.Bytes[class], c.Total), classes[class].title)
	}
}

func censusJSON(c *profile.Census) object {
	o := object(nil).number("total_bytes", c.Total)
	for class, bytes := range c.Bytes {
		o = o.number(classes[class].key, bytes)
	}
	o = o.number("pss", c.PSS).number("swap", c.Swap).value("seconds", c.Time.Seconds()).value("occasion", c.Occasion).
		number("live_heap_bytes", c.LiveHeap).number("lazy_free_bytes", c.LazyFree).number("huge_tlb_bytes", c.HugeTLB).number("drift_bytes", c.Drift)
	if c.Limited != "" {
		o = o.value("limited", c.Limited)
	}
	return o
}

// withResidence takes a process that may be nil.
func withResidence(o object, process *profile.Process) object {
	if process == nil || process.Resident == nil {
		return o
	}
	return o.value("resident", censusJSON(process.Resident)).value("resident_at_peak", censusJSON(process.ResidentAtPeak)).
		number("highest_rss_bytes", process.HighestRSS)
}

func withShares(o object, c *profile.Counters, ledger profile.Ledger) object {
	if ledger != profile.Pools {
		o = o.number("resident_bytes", c.ResidentBytes)
	}
	if ledger == profile.Heap {
		o = o.number("pinned_bytes", c.PinnedBytes)
	}
	return o
}

func (b *pageBuilder) pageCensuses(process *profile.Process) []page.Census {
	censuses := []page.Census{}
	if process.Resident == nil {
		return censuses
	}
	for _, c := range b.censusesToShow(process) {
		shown := page.Census{When: b.describeCensus(process, c), Total: c.Total, Leads: !b.Compared && isFarFromHeap(c), Findings: []string{}}
		for class, bytes := range c.Bytes {
			shown.Classes = append(shown.Classes, page.Class{Key: classes[class].key, Title: classes[class].title, Bytes: bytes})
		}
		for _, sentence := range b.findings(process, c) {
			shown.Findings = append(shown.Findings, printable.Line(sentence))
		}
		censuses = append(censuses, shown)
	}
	return censuses
}
