package report

import (
	"nativehook/internal/profile"
	"nativehook/internal/report/page"
	"nativehook/internal/text/printable"
)

func (b *pageBuilder) pageCensuses(process *profile.Process) []page.ResidentBar {
	censuses := []page.ResidentBar{}
	if process.Resident == nil {
		return censuses
	}
	for _, c := range b.censuses.censusesToShow(process) {
		shown := page.ResidentBar{When: b.censuses.describeCensus(process, c), Total: c.Total, Leads: !b.Compared && isFarFromHeap(c), Findings: []string{}}
		for class, bytes := range c.Bytes {
			shown.Classes = append(shown.Classes, page.Class{Key: classes[class].key, Title: classes[class].title, Bytes: bytes})
		}
		for _, sentence := range b.censuses.findings(process, c) {
			shown.Findings = append(shown.Findings, printable.Line(sentence))
		}
		censuses = append(censuses, shown)
	}
	return censuses
}
