package profile

import (
	"slices"
	"time"

	"nativehook/internal/mapped"
)

// maxMoments bounds a timeline, so that a long recording needs no more memory than a short one.
const maxMoments = 256

// A Moment is the state of a process at one time.
type Moment struct {
	Time        time.Duration // since the recording began
	Live        [Ledgers]int64
	Highest     [Ledgers]int64  // the most that was live since the previous moment
	RSS         int64           // 0: not known
	Allocations int64           // so far, in all ledgers
	Changes     []Change        // the sites whose live bytes changed since the previous moment
	Spikes      [Ledgers]*Spike // nil unless Highest is well above what was live before and after
}

// A Spike is memory that was held at the highest point of an interval, and was gone by its end.
type Spike struct {
	Height int64
	Sites  []Change // the largest parts of it
	// Exact is set if the spike was the process's peak so far. For the others a trace has only what
	// each site allocated and freed in the interval, from which Sites is estimated.
	Exact bool
}

// A Change gives a site's live bytes.
type Change struct {
	Site uint32
	Live int64
}

// Timekeeper builds timelines. Its zero value is ready.
type Timekeeper struct {
	MostChanges int // in one timeline, beyond which it is thinned out sooner; 0 is no limit

	places []uint32 // for each site, where it may stand in the last moment's Changes
}

// Add appends a copy of m to the timeline, which it thins out evenly when it is full.
// A site may change more than once in m: the last value counts.
func (k *Timekeeper) Add(process *Process, m Moment) {
	k.merge(process, m)
	if moments := process.Timeline; k.isFull(moments) {
		process.cell = max(2*process.cell, (moments[len(moments)-1].Time-moments[0].Time)/time.Duration(len(moments)/2)+1)
		process.Timeline = nil
		for _, m := range moments {
			k.merge(process, m)
		}
	}
}

func (k *Timekeeper) isFull(moments []Moment) bool {
	const fewestMoments = 12
	changes := 0
	if k.MostChanges > 0 && len(moments) > fewestMoments {
		for i := range moments {
			changes += len(moments[i].Changes)
		}
	}
	return len(moments) > maxMoments || changes > k.MostChanges
}

func (k *Timekeeper) merge(process *Process, m Moment) {
	changes := m.Changes
	m.Changes = nil
	if n := len(process.Timeline); n > 0 {
		last, cell := process.Timeline[n-1], max(process.cell, 1)
		m.Time = max(m.Time, last.Time)
		if m.Time/cell == last.Time/cell {
			for ledger, highest := range last.Highest {
				if highest >= m.Highest[ledger] {
					m.Highest[ledger] = highest
					m.Spikes[ledger] = last.Spikes[ledger]
				}
			}
			if m.RSS == 0 {
				m.RSS = last.RSS
			}
			m.Changes = last.Changes
			process.Timeline = process.Timeline[:n-1]
		}
	}
	m.Changes = slices.Grow(m.Changes, max(0, len(changes)-len(m.Changes)))
	for _, change := range changes {
		for int(change.Site) >= len(k.places) {
			k.places = append(k.places, 0)
		}
		if at := k.places[change.Site]; int(at) < len(m.Changes) && m.Changes[at].Site == change.Site {
			m.Changes[at] = change
		} else {
			k.places[change.Site] = uint32(len(m.Changes))
			m.Changes = append(m.Changes, change)
		}
	}
	process.Timeline = append(process.Timeline, m)
}

// checkpoints returns three moments, near 30%, 60% and 90% of the time for which the
// process was allocating. The last tenth is left out, because programs tear down there.
func (process *Process) checkpoints() (at [3]int, span time.Duration, ok bool) {
	moments := process.Timeline
	end := len(moments) - 1
	for end > 0 && moments[end-1].Allocations == moments[end].Allocations {
		end--
	}
	if end < 2 {
		return at, 0, false
	}
	start := moments[0].Time
	span = moments[end].Time - start
	next := max(end, 3)
	for i := 2; i >= 0; i-- {
		target := start + span/10*3*time.Duration(i+1)
		next--
		for next > i && moments[next].Time > target {
			next--
		}
		at[i] = next
	}
	return at, span, true
}

// MeasureGrowth sets GrowthBytes: the rate at which a site's live bytes kept rising,
// times the length of the run.
//
// A site's floor at a checkpoint is the least it holds from then to the last checkpoint,
// which hides spikes and temporaries. The rate is the lower of the two between the three
// floors, so a cache that levels off and a single late allocation both score nothing.
func (p *Profile) MeasureGrowth() {
	type history struct {
		live, highest int64
		floors        [3]int64
	}
	histories := mapped.Reserve[history](nil, len(p.Sites))[:len(p.Sites)]
	candidates := mapped.Reserve[uint32](nil, len(p.Sites)) // the sites of a process that held anything by its last checkpoint
	for _, process := range p.Processes {
		at, span, ok := process.checkpoints()
		if !ok {
			continue
		}
		process.GrowthSpan, candidates = span, candidates[:0]
		for i, moment := range process.Timeline {
			for _, change := range moment.Changes {
				h := &histories[change.Site]
				if i <= at[2] && h.highest == 0 && change.Live > 0 {
					candidates = append(candidates, change.Site)
				}
				h.live, h.highest = change.Live, max(h.highest, change.Live)
				if i <= at[2] {
					h.floors[0] = min(h.floors[0], h.live)
					h.floors[1] = min(h.floors[1], h.live)
				}
			}
			if checkpoint := slices.Index(at[:], i); checkpoint >= 0 {
				for _, site := range candidates {
					histories[site].floors[checkpoint] = histories[site].live
				}
			}
		}
		for _, id := range candidates {
			h, site := &histories[id], &p.Sites[id]
			gain := func(i int) float64 {
				elapsed := process.Timeline[at[i+1]].Time - process.Timeline[at[i]].Time
				return float64(h.floors[i+1]-h.floors[i]) * float64(span) / float64(elapsed)
			}
			if growth := int64(min(gain(0), gain(1), float64(h.highest))); growth > 0 {
				site.GrowthBytes = growth
				process.Totals[site.Type.Ledger()].GrowthBytes += growth
			}
		}
	}
}
