package profile

import (
	"cmp"
	"slices"
	"time"
)

// A Peak is the most that several processes held at one time.
//
// A timeline gives the most that a process held in each interval, and not when in the interval that
// was. So processes whose intervals overlap are taken to have reached their highest together, which
// makes Bytes an upper bound. It is exact when it equals Least.
type Peak struct {
	Bytes   int64
	Least   int64           // the highest peak of one process
	Holders map[uint32]bool // the indexes of the processes that ran at that time

	since map[uint32]time.Duration // for each process that was asked about: a time at which an interval of the peak begins
}

// A step is a change in the most that one process may have held.
type step struct {
	time    time.Duration
	by      int64
	process uint32
}

// PeakOf finds the most that some processes held together. limits has their indexes, each with
// the most of its memory that counts, such as its own peak.
func (p *Profile) PeakOf(ledger Ledger, limits map[uint32]int64) Peak {
	peak := Peak{Holders: map[uint32]bool{}, since: map[uint32]time.Duration{}}
	if len(limits) == 1 { // its own peak is exact, and in a comparison it may be negative
		for index, limit := range limits {
			peak.Bytes = limit
			peak.Least = limit
			peak.Holders[index] = true
			peak.since[index] = 0
		}
		return peak
	}
	// Separate recordings share no clock, so their peaks are added up.
	byRecording := map[uint64][]step{}
	for index, limit := range limits {
		recording := p.Processes[index].Recording
		byRecording[recording] = p.appendSteps(byRecording[recording], index, ledger, limit)
		peak.Least = max(peak.Least, limit)
	}
	for _, steps := range byRecording {
		held := map[uint32]int64{}
		var since time.Duration
		for _, s := range stepsToHighest(steps) {
			held[s.process] += s.by
			peak.Bytes += s.by
			since = s.time
		}
		for _, s := range steps {
			peak.since[s.process] = since
		}
		for index, bytes := range held {
			if bytes > 0 {
				peak.Holders[index] = true
			}
		}
	}
	peak.Bytes = max(peak.Bytes, peak.Least)
	return peak
}

// Peak is PeakOf for all the memory of every process.
func (p *Profile) Peak(ledger Ledger) Peak {
	limits := make(map[uint32]int64, len(p.Processes))
	for index, process := range p.Processes {
		limits[uint32(index)] = process.Totals[ledger].PeakBytes
	}
	return p.PeakOf(ledger, limits)
}

// appendSteps gives each step the time at which its interval begins.
func (p *Profile) appendSteps(steps []step, index uint32, ledger Ledger, limit int64) []step {
	process := p.Processes[index]
	if len(process.Timeline) == 0 {
		return append(steps, step{0, limit, index})
	}
	var held int64
	since := min(process.Started, process.Timeline[0].Time-1)
	hold := func(bytes int64) {
		bytes = min(bytes, limit)
		if bytes != held {
			steps = append(steps, step{since, bytes - held, index})
			held = bytes
		}
	}
	for _, moment := range process.Timeline {
		hold(moment.Highest[ledger])
		since = moment.Time
	}
	if process.Ended {
		hold(0)
	} else {
		hold(process.Totals[ledger].LeakedBytes)
	}
	return steps
}

// sortSteps puts the falls of one instant first: a process that ends as another starts does not overlap it.
func sortSteps(steps []step) {
	slices.SortFunc(steps, func(a, b step) int { return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.by, b.by)) })
}

// stepsToHighest returns the steps, in order, up to the one after which their sum is highest.
func stepsToHighest(steps []step) []step {
	sortSteps(steps)
	var sum, highest int64
	end := 0
	for i, s := range steps {
		sum += s.by
		if sum > highest {
			highest, end = sum, i+1
		}
	}
	return steps[:end]
}

// held is a site's part of a peak.
type held struct{ blocks, bytes int64 }

// OwnPeakBytes returns what a site held at its own process's peak, whatever ChargePeak has done.
func (p *Profile) OwnPeakBytes(site uint32) int64 {
	if p.ownPeaks == nil {
		return p.Sites[site].PeakBytes
	}
	return p.ownPeaks[site].bytes
}

// ChargePeak sets the peak counters of the sites of a peak's processes to what they held at that time.
// A process's own peak may have come at another.
func (p *Profile) ChargePeak(peak Peak, ledger Ledger) {
	if len(p.Processes) < 2 {
		return
	}
	if p.ownPeaks == nil {
		for i := range p.Sites {
			p.ownPeaks = append(p.ownPeaks, held{p.Sites[i].PeakAllocations, p.Sites[i].PeakBytes})
		}
	}
	shares := p.SharesOf(peak, ledger)
	for id := range p.Sites {
		site := &p.Sites[id]
		if _, wasAsked := peak.since[site.Process]; wasAsked && site.Type.Ledger() == ledger {
			site.PeakAllocations, site.PeakBytes = 0, shares(uint32(id))
			if site.PeakBytes == p.ownPeaks[id].bytes {
				site.PeakAllocations = p.ownPeaks[id].blocks
			}
		}
	}
}

// SharesOf returns a function that gives what a site of the ledger held at a peak.
func (p *Profile) SharesOf(peak Peak, ledger Ledger) func(site uint32) int64 {
	atOwnPeak, live := map[uint32]bool{}, map[uint32]int64{}
	for index := range peak.Holders {
		process := p.Processes[index]
		moments := process.Timeline
		during, _ := slices.BinarySearchFunc(moments, peak.since[index]+1, func(m Moment, t time.Duration) int { return cmp.Compare(m.Time, t) })
		if len(peak.since) == 1 || len(moments) == 0 || during < len(moments) && moments[during].Highest[ledger] >= process.Totals[ledger].PeakBytes {
			atOwnPeak[index] = true
		} else {
			addHeldAtHighest(live, moments, during, ledger)
		}
	}
	return func(site uint32) int64 {
		if atOwnPeak[p.Sites[site].Process] {
			return p.OwnPeakBytes(site)
		}
		return live[site]
	}
}

// addHeldAtHighest adds what each site held at the top of one interval: at its higher end, or in its spike.
// An interval of len(moments) is the time after the last.
func addHeldAtHighest(live map[uint32]int64, moments []Moment, interval int, ledger Ledger) {
	var spike *Spike
	last := min(interval, len(moments)-1)
	if interval < len(moments) {
		spike = moments[interval].Spikes[ledger]
		if spike == nil && interval > 0 && moments[interval-1].Live[ledger] > moments[interval].Live[ledger] {
			last--
		}
	}
	for _, moment := range moments[:last+1] {
		for _, change := range moment.Changes {
			live[change.Site] = change.Live
		}
	}
	if spike != nil {
		for _, part := range spike.Sites {
			live[part.Site] += part.Live
		}
	}
}
