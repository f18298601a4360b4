package stats

import (
	"cmp"
	"maps"
	"slices"
)

// A server can start threads without end, so only the first ones have a row each. The later
// ones share a row for each name. When one of those ends, its counters move to a Thread that
// stands for that name, and nothing else is kept of it.
const (
	threadsWithOwnRows = 1000
	maxSummedNames     = 1000
	otherNames         = "other names"
)

func (t *Thread) isSummed() bool { return t.ID >= threadsWithOwnRows }

func (table *threadTable) withOwnRows() []*Thread {
	return table.all[:min(len(table.all), threadsWithOwnRows)]
}

// sumFor returns the Thread that stands for the ended later threads of a name.
func (table *threadTable) sumFor(name string) *Thread {
	if table.sums[name] == nil && len(table.sums) >= maxSummedNames {
		name = otherNames
	}
	if table.sums[name] == nil {
		sum := table.add(noThread)
		sum.Name, sum.ShownTID = name+" (later threads)", 0
		table.sums[name] = sum
	}
	return table.sums[name]
}

func (table *threadTable) fold(t *Thread, peak uint64) {
	if t.Allocations == 0 && t.lastTraced == 0 {
		table.release(t)
		return
	}
	sum := table.sumFor(t.Name)
	sum.savePeak(peak)
	t.savePeak(peak)
	sum.addAll(t.Counters)
	hasBlocks := t.LiveAllocations > 0 || t.lastTraced != 0
	if hasBlocks {
		table.all[t.ID] = sum // they name their thread by its ID
		for _, alias := range t.aliases {
			table.all[alias] = sum
		}
	} else {
		table.release(t)
	}
}

func (table *threadTable) release(t *Thread) {
	table.all[t.ID] = nil
	table.freeIDs = append(table.freeIDs, t.ID)
}

type threadSum struct {
	thread *Thread
	Counters
}

// threadSums adds the later threads that still run to those that have ended.
func (table *threadTable) threadSums(peak uint64) []threadSum {
	totals := map[*Thread]*Counters{}
	add := func(sum, t *Thread) {
		if totals[sum] == nil {
			totals[sum] = new(Counters)
		}
		t.savePeak(peak)
		totals[sum].addAll(t.Counters)
	}
	for _, t := range table.byTID {
		if t.isSummed() && t.Allocations > 0 {
			add(table.sumFor(t.Name), t)
		}
	}
	for _, sum := range table.sums {
		add(sum, sum)
	}
	var sums []threadSum
	for _, sum := range slices.SortedFunc(maps.Keys(totals), func(a, b *Thread) int { return cmp.Compare(a.ID, b.ID) }) {
		sums = append(sums, threadSum{sum, *totals[sum]})
	}
	return sums
}
