package report

import (
	"cmp"
	"slices"

	"nativehook/internal/profile"
	"nativehook/internal/report/page"
	"nativehook/internal/text/printable"
	"nativehook/internal/text/words"
)

// addCensuses gives each process the censuses that text would show, and the largest few also those of other times.
func (b *pageBuilder) addCensuses() {
	const mostWithHistory = 8
	largest := slices.SortedStableFunc(slices.Values(b.Processes), func(p, q *profile.Process) int { return cmp.Compare(q.HighestRSS, p.HighestRSS) })
	largest = largest[:min(len(largest), mostWithHistory)]
	for index, process := range b.Processes {
		if process.Resident == nil {
			continue
		}
		usual := b.censuses.censusesToShow(process)
		all := slices.Concat(usual, []*profile.Census{process.Resident})
		if slices.Contains(largest, process) && !b.Compared {
			all = slices.Concat(all, []*profile.Census{process.ResidentAtPeak}, process.Censuses)
		}
		slices.SortStableFunc(all, func(c, d *profile.Census) int { return cmp.Compare(c.Time, d.Time) })
		for _, c := range slices.CompactFunc(all, func(c, d *profile.Census) bool { return c.Time == d.Time }) {
			bar := b.residentBar(process, c, slices.Contains(usual, c))
			b.data.Processes[index].Censuses = append(b.data.Processes[index].Censuses, bar)
			b.bars = append(b.bars, c)
		}
	}
}

func (b *pageBuilder) residentBar(process *profile.Process, c *profile.Census, isUsual bool) page.ResidentBar {
	bar := page.ResidentBar{
		Number: len(b.bars), Seconds: c.Time.Seconds(), When: "after " + duration(c.Time), Total: c.Total, Findings: []string{},
		Usual: isUsual, Latest: c == process.Resident, Leads: isUsual && b.censuses.leads(process, c),
	}
	if isUsual || c == process.ResidentAtPeak || bar.Latest {
		bar.When = b.censuses.describeCensus(process, c)
	}
	if b.Running {
		bar.When += " (" + words.Count(int64((b.Duration()-c.Time).Seconds()), "second") + " ago)"
	}
	for class, bytes := range c.Bytes {
		bar.Classes = append(bar.Classes, page.Class{Key: classes[class].key, Title: classes[class].title, Bytes: bytes})
	}
	for _, sentence := range b.censuses.findings(process, c) {
		bar.Findings = append(bar.Findings, printable.Line(sentence))
	}
	return bar
}

func (v *viewBuilder) addShares() {
	v.view.Shares = make([][]int64, len(v.bars))
	for i, c := range v.bars {
		v.view.Shares[i] = []int64{}
		for _, share := range c.Shares {
			if stack := v.stacks[share.Site]; stack != noStackIndex {
				v.view.Shares[i] = append(v.view.Shares[i], int64(stack), share.Resident, share.Pinned)
			}
		}
	}
}
