package report

import (
	"fmt"
	"strings"

	"nativehook/internal/profile"
)

// residentLine is the summary's line on the largest process.
func (t summaryPrinter) residentLine() {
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
	c := process.Explained()
	var parts []string
	rest := c.Total
	for i, class := range rankedClasses(c) {
		if i == mostClasses {
			parts = append(parts, t.figures.exact(rest)+" elsewhere")
			break
		}
		rest -= c.Bytes[class]
		parts = append(parts, t.figures.exact(c.Bytes[class])+" "+classes[class].title)
	}
	t.linef(plain, "  %-*s %s %s: %s", labelWidth, "resident", t.figures.exact(c.Total), t.censuses.describeCensus(process, c), strings.Join(parts, ", "))
}

// explainResident accounts for a process's resident size, if that is asked for or is far from its heap.
func (t textWriter) explainResident(process *profile.Process, isAsked bool) {
	if process == nil {
		return
	}
	for _, c := range t.censuses.censusesToShow(process) {
		if isAsked || t.censuses.leads(process, c) {
			t.census(process, c)
		}
	}
}

func (t textWriter) census(process *profile.Process, c *profile.Census) {
	heading := fmt.Sprintf("Resident size: %s %s", t.figures.exact(c.Total), t.censuses.describeCensus(process, c))
	if len(t.Processes) > 1 {
		heading += ", in " + describe(process)
	}
	t.blank()
	t.linef(bold, "%s, with %s of live heap", heading, t.figures.bytes(c.LiveHeap))
	for _, sentence := range t.censuses.findings(process, c) {
		t.linef(plain, "  %s.", sentence)
	}
	for _, class := range rankedClasses(c) {
		t.linef(faint, "  %12s %6s  %s", t.figures.exact(c.Bytes[class]), t.figures.share(c.Bytes[class], c.Total), classes[class].title)
	}
}
