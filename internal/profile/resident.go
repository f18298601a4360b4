package profile

import (
	"cmp"
	"slices"
	"time"

	"nativehook/internal/coverage"
)

// A Class is a kind of resident memory. Each resident byte is in exactly one.
type Class uint8

// The classes.
const (
	LiveBlocks    Class = iota
	Pinned              // the rest of the pages that live blocks lie on
	AllocatorFree       // the allocator's pages with no live block
	EarlierHeap         // the two above, where they cannot be told from blocks that were never seen
	OwnMappings
	Stacks
	Data
	MappedFiles
	Profiler
	Other
	Classes // how many there are
)

// A Census accounts for a process's resident memory at one time.
type Census struct {
	Time             time.Duration
	Occasion         string // exit, stop, high, mark or interval
	Total, PSS, Swap int64
	Bytes            [Classes]int64 // they add up to Total
	LazyFree         int64          // within the classes
	HugeTLB          int64          // outside them
	Drift            int64          // how far a class can be off
	LiveHeap         int64          // resident or not
	Limited          string         // unless empty, why there are no shares
	Shares           []Share
}

// Own returns the total without the profiler's pages, which come and go with its tables.
func (c *Census) Own() int64 { return c.Total - c.Bytes[Profiler] }

// A Share is a site's part of a census.
type Share struct {
	Site             uint32
	Resident, Pinned int64
}

// Residence is what is known of a process's resident memory.
type Residence struct {
	Resident, ResidentAtPeak *Census   // the last, and the largest by Own; both nil without any
	HighestRSS               int64     // also between censuses
	HighestRSSAtMost         int64     // if the coverage has a gap in HighestRSS; 0 if no bound is known
	Censuses                 []*Census // some from all over its time, in order, with only their largest shares
	standing, longest        standing
	pss                      []pssAt
}

type pssAt struct {
	time  time.Duration
	bytes int64
}

// AddCensus takes censuses in any order, and the same one any number of times. The timeline should have reached its time.
func (process *Process) AddCensus(c *Census) {
	r := &process.Residence
	if r.Resident == nil || c.Time > r.Resident.Time {
		r.stand(c, process.Timeline)
		r.Resident = c
	}
	if r.ResidentAtPeak == nil || c.Own() > r.ResidentAtPeak.Own() {
		r.ResidentAtPeak = c
	}
	r.HighestRSS = max(r.HighestRSS, c.Total)
	at, known := slices.BinarySearchFunc(r.pss, c.Time, func(p pssAt, t time.Duration) int { return cmp.Compare(p.time, t) })
	if !known {
		r.pss = slices.Insert(r.pss, at, pssAt{c.Time, c.PSS})
		r.Censuses = withCensus(r.Censuses, c)
	}
}

// ChargeResident gives the sites their shares of the census that explains their process.
func (p *Profile) ChargeResident(process *Process) {
	if process.Resident == nil {
		return
	}
	for _, share := range process.Explained().Shares {
		charge := Counters{ResidentBytes: share.Resident, PinnedBytes: share.Pinned}
		site := &p.Sites[share.Site]
		site.Add(charge)
		process.Totals[site.Type.Ledger()].Add(charge)
	}
}

// Largest returns the process with the highest resident size among those that have a census, or nil.
func (p *Profile) Largest() (largest *Process) {
	for _, process := range p.Processes {
		if process.Resident != nil && (largest == nil || process.HighestRSS > largest.HighestRSS) {
			largest = process
		}
	}
	return largest
}

// HighestRSS returns the highest resident size that any one process has had.
func (p *Profile) HighestRSS() (highest int64) {
	for i, process := range p.Processes {
		if i == 0 || process.HighestRSS > highest { // in a comparison it may be below 0
			highest = process.HighestRSS
		}
	}
	return highest
}

// LacksShares returns why no site has resident bytes, or "".
func (p *Profile) LacksShares() string {
	why := "the trace has no census of resident memory; it is from an older release or the stock daemon, " +
		"was made with census = false, or has none in this window"
	for _, process := range p.Processes {
		switch {
		case process.Resident == nil:
		case process.Resident.Limited == "":
			return ""
		default:
			why = "the census could not name stacks: " + process.Resident.Limited
		}
	}
	return why
}

// LacksPinned returns why no site has pinned bytes, or "".
func (p *Profile) LacksPinned() string {
	knowsAllBlocks := func(process *Process) bool {
		return process.Resident != nil && process.Resident.HasPinned()
	}
	if p.Compared || slices.ContainsFunc(p.Processes, knowsAllBlocks) {
		return p.Lacks.Pinned
	}
	return cmp.Or(p.LacksShares(), "pinned bytes cannot be told from blocks that were never seen; "+
		"record with no sampling or filter")
}

// PeakPSS returns the most that the processes held at one time, with each shared page divided among those
// that share it. A process is taken to hold what a census found until its next one, or until its end.
func (p *Profile) PeakPSS() (peak int64) {
	byRecording := map[uint64][]step{}
	for _, process := range p.Processes {
		steps, held := byRecording[process.Recording], int64(0)
		for _, at := range process.pss {
			steps = append(steps, step{time: at.time, by: at.bytes - held})
			held = at.bytes
		}
		if n := len(process.Timeline); process.Ended && n > 0 && held > 0 {
			steps = append(steps, step{time: max(process.Timeline[n-1].Time, process.Resident.Time+1), by: -held})
		}
		byRecording[process.Recording] = steps
	}
	for _, steps := range byRecording { // they share no clock, so their peaks are added up
		for _, s := range stepsToHighest(steps) {
			peak += s.by
		}
	}
	return peak
}

// residenceOver returns the change from base's largest process to p's.
func (p *Profile) residenceOver(base *Profile) Residence {
	now, before := p.Largest(), base.Largest()
	if now == nil || before == nil {
		return Residence{}
	}
	return Residence{
		Resident: now.Resident.less(before.Resident), ResidentAtPeak: now.ResidentAtPeak.less(before.ResidentAtPeak),
		HighestRSS: now.HighestRSS - before.HighestRSS, HighestRSSAtMost: p.highestRSSAtMost(before.HighestRSS),
	}
}

// highestRSSAtMost returns how far above a size any process may have been, or 0 if one has no bound.
func (p *Profile) highestRSSAtMost(above int64) (most int64) {
	for _, process := range p.Processes {
		if process.Coverage.Has(coverage.HighestRSS) && process.HighestRSSAtMost == 0 {
			return 0
		}
		most = max(most, process.HighestRSSAtMost-above, 1)
	}
	return most
}

func (c Census) less(base *Census) *Census {
	c.Total -= base.Total
	c.PSS -= base.PSS
	c.Swap -= base.Swap
	c.LazyFree -= base.LazyFree
	c.HugeTLB -= base.HugeTLB
	c.LiveHeap -= base.LiveHeap
	for class := range Classes {
		c.Bytes[class] -= base.Bytes[class]
	}
	c.Drift += base.Drift
	c.Limited, c.Shares = cmp.Or(c.Limited, base.Limited), nil
	return &c
}

func (c *Census) renumbered(sites []uint32) *Census {
	if c == nil {
		return nil
	}
	changed := *c
	changed.Shares = renumbered(c.Shares, func(s *Share) *uint32 { return &s.Site }, sites)
	return &changed
}
