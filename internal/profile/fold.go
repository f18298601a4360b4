package profile

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

// A server that forks for each request ends processes without bound. FoldEnded keeps what is known of them
// in a constant space, as one process that stands for all of a kind.

// A kind is what processes must share to be folded into one.
type kind struct {
	program, trouble string
	recording        uint64
	leakChecked      bool
	marksBefore      [2]int // its start and its end, so that what stayed between two marks is still known
}

// CanBeFolded reports whether a process has ended, and has no mark of its own.
func (process *Process) CanBeFolded() bool {
	return process.Ended && len(process.Marks) == 0 && len(process.Timeline) > 0
}

// LastTime returns the time of a process's last moment, or of its start if it has none.
func (process *Process) LastTime() time.Duration {
	if len(process.Timeline) == 0 {
		return process.Started
	}
	return process.Timeline[len(process.Timeline)-1].Time
}

// FoldEnded folds the processes that can be, and that wanted accepts. It returns the new index of each process
// and of each site. No site may be added afterwards, until IndexSites.
func (p *Profile) FoldEnded(wanted func(*Process) bool) (processes, sites []uint32) {
	groups := folder{p}.groupByKind(wanted)
	processes = make([]uint32, len(p.Processes))
	for index, members := range groups {
		for _, member := range members {
			processes[member] = uint32(index)
		}
	}
	var merged []Site
	indexes := map[SiteKey]uint32{}
	sites = make([]uint32, len(p.Sites))
	for id, site := range p.Sites {
		site.Process = processes[site.Process]
		if len(groups[site.Process]) == 1 {
			sites[id], merged = uint32(len(merged)), append(merged, site)
			continue
		}
		if _, known := indexes[site.SiteKey]; !known {
			indexes[site.SiteKey], merged = uint32(len(merged)), append(merged, Site{SiteKey: site.SiteKey})
		}
		sites[id] = indexes[site.SiteKey]
		merged[sites[id]].Add(site.overTime())
	}
	folded := make([]*Process, len(groups))
	for index, members := range groups {
		if len(members) > 1 {
			folded[index] = folder{p}.standIn(members, sites)
			folder{p}.chargeStandIn(folded[index], members, sites, merged)
		}
	}
	for index, members := range groups { // only now, since a stand-in reads the old numbers
		if len(members) == 1 {
			folded[index] = p.Processes[members[0]]
			folded[index].renumberSites(sites)
		}
	}
	p.Processes, p.Sites, p.sites, p.ownPeaks = folded, merged, nil, nil
	return processes, sites
}

// overTime returns the counters that add up over processes which ran at different times.
func (c Counters) overTime() Counters {
	c.PeakAllocations, c.PeakBytes, c.ResidentBytes, c.PinnedBytes = 0, 0, 0, 0
	return c
}

// A folder has the steps of FoldEnded.
type folder struct{ *Profile }

// groupByKind gives each process that is not folded a group of its own.
func (p folder) groupByKind(wanted func(*Process) bool) (groups [][]uint32) {
	marks, byKind := p.Marks(), map[kind]int{}
	for index, process := range p.Processes {
		if !process.CanBeFolded() || !wanted(process) {
			groups = append(groups, []uint32{uint32(index)})
			continue
		}
		program, _, _ := strings.Cut(process.Name, ": ")
		k := kind{program, process.Ending.Trouble(), process.Recording, process.LeakChecked, [2]int{MarksBy(marks, process.Started), MarksBy(marks, process.LastTime())}}
		if _, known := byKind[k]; !known {
			byKind[k], groups = len(groups), append(groups, nil)
		}
		groups[byKind[k]] = append(groups[byKind[k]], uint32(index))
	}
	return groups
}

func (p folder) standIn(members, sites []uint32) *Process {
	first := p.Processes[members[0]]
	all := &Process{
		Arch: first.Arch, Client: first.Client, Attached: first.Attached, Allocator: first.Allocator, Recording: first.Recording,
		Started: first.Started, Ended: true, Ending: first.Ending, LeakChecked: first.LeakChecked,
	}
	all.Name, _, _ = strings.Cut(first.Name, ": ")
	group := &Profile{}
	var holders holderSum
	for _, member := range members {
		process := p.Processes[member]
		group.AddProcess(process)
		all.StandsFor += max(process.StandsFor, 1)
		all.Started, all.HighestRSS = min(all.Started, process.Started), max(all.HighestRSS, process.HighestRSS)
		all.Health.Add(process.Health)
		holders.add(process.Holders, 1, sameStack)
		for _, gap := range process.Coverage {
			all.Coverage = all.Coverage.With(gap.Kind, gap.Reason)
		}
		for ledger := range Ledgers {
			all.Totals[ledger].Add(process.Totals[ledger].overTime())
		}
		all.Histogram = append(all.Histogram, make([]int64, max(0, len(process.Histogram)-len(all.Histogram)))...)
		for bits, count := range process.Histogram {
			all.Histogram[bits] += count
		}
	}
	all.Holders = holders.Holders
	all.Threads = []Thread{{Name: "[all]", Counters: all.Totals[Heap]}}
	all.Timeline = folder{group}.jointTimeline(sites)
	return all
}

// chargeStandIn gives it and its sites what the members held when they held most together.
func (p folder) chargeStandIn(standIn *Process, members, sites []uint32, merged []Site) {
	for ledger := range Ledgers {
		limits := map[uint32]int64{}
		for _, member := range members {
			limits[member] = p.Processes[member].Totals[ledger].PeakBytes
		}
		peak := p.PeakOf(ledger, limits)
		standIn.Totals[ledger].PeakBytes = peak.Bytes
		shareOf := p.SharesOf(peak, ledger)
		for id := range p.Sites {
			if site := &p.Sites[id]; peak.Holders[site.Process] && site.Type.Ledger() == ledger {
				merged[sites[id]].PeakBytes += shareOf(uint32(id))
			}
		}
	}
}

// jointGrid keeps the latest times exact. Processes that are folded in later begin there, and would
// otherwise seem to overlap all that a wide column has held.
func (p folder) jointGrid() Grid {
	const exact = maxMoments / 2
	var times Grid
	for _, process := range p.Processes {
		times = append(times, process.Started)
		for _, moment := range process.Timeline {
			times = append(times, moment.Time)
		}
	}
	slices.Sort(times)
	times = slices.Compact(times)
	if len(times) <= maxMoments {
		return times
	}
	older := len(times) - exact
	return append(evenGrid(times[0], times[older-1], maxMoments-exact), times[older:]...)
}

// jointTimeline is Together with the changes and the spikes, whose sites it renumbers.
func (p folder) jointTimeline(sites []uint32) []Moment {
	grid := p.jointGrid()
	moments, rises := p.Together(grid), make([]map[uint32]int64, len(grid)+1)
	for column := range rises {
		rises[column] = map[uint32]int64{}
	}
	for _, process := range p.Processes {
		live := map[uint32]int64{}
		for _, moment := range process.Timeline {
			column := grid.Column(moment.Time)
			for _, change := range moment.Changes {
				rises[column][sites[change.Site]] += change.Live - live[change.Site]
				live[change.Site] = change.Live
			}
			for ledger, spike := range moment.Spikes {
				if kept := moments[column].Spikes[ledger]; spike != nil && (kept == nil || spike.Height > kept.Height) {
					moments[column].Spikes[ledger] = spike.renumbered(sites)
				}
			}
		}
		for site, bytes := range live {
			rises[grid.Gone(process)][sites[site]] -= bytes
		}
	}
	live := map[uint32]int64{}
	for column := range moments {
		for _, site := range slices.SortedFunc(maps.Keys(rises[column]), cmp.Compare) {
			if rise := rises[column][site]; rise != 0 {
				live[site] += rise
				moments[column].Changes = append(moments[column].Changes, Change{site, live[site]})
			}
		}
	}
	return moments
}

// IndexSites lets sites be added again after they have been renumbered.
func (p *Profile) IndexSites() {
	sites := p.Sites
	for i := range sites {
		p.links[sites[i].Node].site = 0
	}
	p.Sites, p.sites = sites[:0], map[SiteKey]uint32{}
	for _, site := range sites {
		p.Sites[p.Site(site.SiteKey)].Counters = site.Counters
	}
}
