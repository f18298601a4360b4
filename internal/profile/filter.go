package profile

import (
	"regexp"
	"slices"
)

// KeepProcesses drops the processes that keep rejects, with their sites. No site may be added afterwards.
func (p *Profile) KeepProcesses(keep func(*Process) bool) {
	const dropped = ^uint32(0)
	processes := p.Processes
	indexes := make([]uint32, len(processes))
	p.Processes = nil
	for i, process := range processes {
		indexes[i] = dropped
		if keep(process) {
			indexes[i] = p.AddProcess(process)
		}
	}
	sites, kept := make([]uint32, len(p.Sites)), p.Sites[:0]
	for id, site := range p.Sites {
		site.Process = indexes[site.Process]
		if site.Process != dropped {
			sites[id], kept = uint32(len(kept)), append(kept, site)
		}
	}
	p.Sites, p.sites = kept, nil
	for _, process := range p.Processes {
		process.renumberSites(sites)
	}
}

// renumberSites makes new lists, since a Copy shares the old ones.
func (process *Process) renumberSites(sites []uint32) {
	process.Timeline = slices.Clone(process.Timeline)
	for i := range process.Timeline {
		moment := &process.Timeline[i]
		moment.Changes = renumbered(moment.Changes, ofChange, sites)
		for ledger, spike := range moment.Spikes {
			moment.Spikes[ledger] = spike.renumbered(sites)
		}
	}
	censuses := map[*Census]*Census{} // one census may have several of these places
	for _, place := range []**Census{&process.Resident, &process.ResidentAtPeak, &process.longest.last} {
		if censuses[*place] == nil {
			censuses[*place] = (*place).renumbered(sites)
		}
		*place = censuses[*place]
	}
	process.Censuses = slices.Clone(process.Censuses)
	for i, census := range process.Censuses {
		process.Censuses[i] = census.renumbered(sites)
	}
	process.LostTree = renumbered(process.LostTree, func(n *LostNode) *uint32 { return &n.Site }, sites)
	ofSurvivor := func(s *Survivor) *uint32 { return &s.Site }
	process.Survivors = renumbered(process.Survivors, ofSurvivor, sites)
	process.Marks = slices.Clone(process.Marks)
	for i := range process.Marks {
		process.Marks[i].Survivors = renumbered(process.Marks[i].Survivors, ofSurvivor, sites)
	}
}

func ofChange(c *Change) *uint32 { return &c.Site }

func (s *Spike) renumbered(sites []uint32) *Spike {
	if s == nil {
		return nil
	}
	return &Spike{Height: s.Height, Exact: s.Exact, Sites: renumbered(s.Sites, ofChange, sites)}
}

func renumbered[T any](list []T, siteOf func(*T) *uint32, sites []uint32) []T {
	list = slices.Clone(list)
	for i := range list {
		site := siteOf(&list[i])
		*site = sites[*site]
	}
	return list
}

// Matches reports for every node whether pattern matches a function (by its whole or short name), source file or module in its stack.
func (p *Profile) Matches(pattern *regexp.Regexp) []bool {
	frames := perFrame(p, func(frame uint32) bool {
		module := p.Modules[p.Frames[frame].Module].Path
		return module != "" && pattern.MatchString(module) || slices.ContainsFunc(p.Lines(frame), func(line Line) bool {
			return pattern.MatchString(line.Function) || pattern.MatchString(line.Short) || line.Source != "" && pattern.MatchString(line.Source)
		})
	})
	return Inherit(p, func(caller bool, frame uint32) bool { return caller || frames[frame] })
}

// ReleaseEnded takes away what the processes that have ended held, for a view of what is in use now.
func (p *Profile) ReleaseEnded() {
	p.CompleteSurvivors()
	for i := range p.Sites {
		if site := &p.Sites[i]; p.Processes[site.Process].Ended {
			p.discount(site, Counters{
				LeakedAllocations: site.LeakedAllocations, LeakedBytes: site.LeakedBytes, ResidentBytes: site.ResidentBytes, PinnedBytes: site.PinnedBytes,
			})
		}
	}
	for _, process := range p.Processes {
		if process.Ended {
			process.Residence = Residence{HighestRSS: process.HighestRSS, HighestRSSAtMost: process.HighestRSSAtMost}
		}
	}
}
