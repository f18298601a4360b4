package report

import (
	"slices"

	"nativehook/internal/profile"
	"nativehook/internal/report/page"
)

// viewBuilder fills in the page's view of one kind of memory.
type viewBuilder struct {
	*pageBuilder
	view   page.View
	ledger profile.Ledger
	sites  []uint32
	stacks []int          // for each site of the profile: the stack that has its history, or noStackIndex
	others map[uint32]int // for each process: the stack that stands for those that are left out
}

const noStackIndex = -1

func (b *pageBuilder) addView(memory string) {
	v := &viewBuilder{
		pageBuilder: b, ledger: ledgerOf(memory), sites: b.sitesOf(memory),
		stacks: slices.Repeat([]int{noStackIndex}, len(b.Sites)), others: map[uint32]int{},
		view: page.View{Name: memory, Nodes: []uint32{}, Processes: []uint32{}, Tags: []uint32{}, Highest: []page.Span{}},
	}
	for range b.measures {
		v.view.Values = append(v.view.Values, make([]int64, 0, len(v.sites)))
	}
	shown := v.sites
	if b.options.Top > 0 {
		shown = b.topSites(shown, b.by, b.options.Top)
	}
	for _, id := range shown {
		site := &b.Sites[id]
		v.stacks[id] = v.addStack(b.tree.add(site), site.Process, site.Tag)
	}
	for _, id := range v.sites {
		site := &b.Sites[id]
		if v.stacks[id] == noStackIndex {
			v.stacks[id] = v.otherStack(site.Process)
		}
		counters := site.Counters
		counters.PeakBytes = b.OwnPeakBytes(id) // Peaks has the shares of joint ones
		for i, m := range b.measures {
			v.view.Values[i][v.stacks[id]] += m.value(&counters)
		}
	}
	b.addSources(shown)
	v.addPeaks()
	v.addShares()
	v.addSurvivors()
	v.addColumns()
	b.data.Views = append(b.data.Views, v.view)
}

func (v *viewBuilder) addStack(node, process uint32, tag string) int {
	v.view.Nodes = append(v.view.Nodes, node)
	v.view.Processes = append(v.view.Processes, process)
	v.view.Tags = append(v.view.Tags, number(v.tags, &v.data.Tags, tag))
	for i := range v.view.Values {
		v.view.Values[i] = append(v.view.Values[i], 0)
	}
	return len(v.view.Nodes) - 1
}

func (v *viewBuilder) otherStack(process uint32) int {
	stack, known := v.others[process]
	if !known {
		stack = v.addStack(v.tree.Node(0, v.madeUpPlace("[other]")), process, "")
		v.others[process] = stack
	}
	return stack
}

// isWholeLedger reports whether the ledger's own totals are the view's.
func (v *viewBuilder) isWholeLedger() bool {
	return !v.options.filtered() && v.view.Name == ledgerNames[v.ledger]
}

func (v *viewBuilder) addPeaks() {
	v.view.Peaks = map[string]page.Peak{}
	add := func(name string, sites []uint32) {
		peak := v.peakOf(sites, v.ledger)
		shareOf, shown := v.SharesOf(peak, v.ledger), page.Peak{Bytes: peak.Bytes, Meaning: peakMeaning(peak), Shares: []int64{}}
		for _, id := range sites {
			if bytes := shareOf(id); bytes != 0 {
				shown.Shares = appendPair(shown.Shares, v.stacks[id], bytes)
			}
		}
		v.view.Peaks[name] = shown
	}
	if v.Compared && v.isWholeLedger() {
		add("", v.sites)
		whole := v.view.Peaks[""]
		whole.Bytes = v.totals[v.ledger].PeakBytes
		v.view.Peaks[""] = whole
	}
	if len(v.Processes) < 2 {
		return
	}
	add("", v.sites)
	for _, f := range v.families(v.sites, v.ledger, familyOf) {
		if len(f.processes) > 1 {
			add(f.name, f.sites)
		}
	}
}
