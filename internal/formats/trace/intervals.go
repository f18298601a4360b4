package trace

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/coverage"
	"nativehook/internal/formats/fields"
	"nativehook/internal/formats/pb"
	"nativehook/internal/formats/pb/field"
	"nativehook/internal/profile"
)

// account returns the account of a site that belongs to the process.
func (f *ownFile) account(process *ownProcess, site uint64) (uint32, error) {
	found := f.sites.find(site)
	if found == nil || found.book != process.serial {
		return 0, fmt.Errorf("site %d is not one of process %d", site, process.PID)
	}
	return found.account, nil
}

// readInterval decodes the rows, which are nearly all of an interval, apart from the rest.
func (f *ownFile) readInterval(message []byte) error {
	if fields.Count(message, field.IntervalThreads) > maxListLength {
		return fmt.Errorf("an interval has more than %d threads", maxListLength)
	}
	if err := f.allowance.spend(fields.Count(message, field.IntervalCensuses), censusCost); err != nil {
		return err
	}
	var rows, others []byte
	for m := (fields.Message{Rest: message}); len(m.Rest) > 0; {
		from := m.Rest
		if !m.Next() {
			return m.Err
		}
		if m.Number == field.IntervalSites && rows == nil {
			rows = m.Bytes
		} else {
			others = append(others, from[:len(from)-len(m.Rest)]...)
		}
	}
	wanted := []protowire.Number{
		field.SiteRowsSiteDistance, field.SiteRowsAllocations, field.SiteRowsAllocatedBytes, field.SiteRowsLiveAllocations,
		field.SiteRowsLiveBytes, field.SiteRowsTemporaries, field.SiteRowsPeakBytes,
	}
	if fields.Count(rows, field.SiteRowsPeakAllocations) > 0 {
		wanted = append(wanted, field.SiteRowsPeakAllocations)
	} else if len(rows) > 0 && !f.windowed() {
		f.profile.Lacks.PeakBlocks = true
	}
	c, err := f.columns.read(rows, wanted...)
	if err != nil {
		return fmt.Errorf("rows: %w", err)
	}
	return decode(others, func(m *pb.Interval) error { return f.addInterval(m, c) })
}

// siteRow returns one row of a SiteRows.
func (c *columns) siteRow(i int) row {
	r := row{
		allocations: int64(c[field.SiteRowsAllocations][i]), allocatedBytes: int64(c[field.SiteRowsAllocatedBytes][i]),
		liveAllocations: int64(c[field.SiteRowsLiveAllocations][i]), liveBytes: int64(c[field.SiteRowsLiveBytes][i]),
		temporaries: int64(c[field.SiteRowsTemporaries][i]), peakBytes: int64(c[field.SiteRowsPeakBytes][i]),
	}
	if blocks := c[field.SiteRowsPeakAllocations]; len(blocks) > 0 {
		r.peakAllocations = int64(blocks[i])
	}
	return r
}

func (f *ownFile) addInterval(m *pb.Interval, rows *columns) error {
	process := f.processes[m.Process]
	if process == nil {
		return fmt.Errorf("an interval belongs to process %d, which is not defined", m.Process)
	}
	process.begin(time.Duration(min(m.ElapsedNs, longestTime)))
	for ledger, totals := range []*pb.Ledger{profile.Heap: m.Heap, profile.Mappings: m.Mappings, profile.Pools: m.Traced} {
		if totals != nil {
			process.setLedger(profile.Ledger(ledger), rowOf(totals), process.newHighest(ledger, int64(totals.IntervalPeakBytes)))
		}
	}
	site := uint64(0)
	for i, distance := range rows[field.SiteRowsSiteDistance] {
		site += distance
		account, err := f.account(process, site)
		if err != nil {
			return err
		}
		process.setSite(account, rows.siteRow(i))
	}
	known := len(process.threads)
	for _, t := range m.Threads {
		process.setThread(t.Id, t.Tid, string(t.Name), rowOf(t))
	}
	if err := f.allowance.spend(len(process.threads)-known, recordCost); err != nil {
		return err
	}
	process.setHistogram(m.SizeHistogram)
	if h := m.Health; h != nil {
		process.Health = profile.Health{
			LostEvents: h.LostEvents, DropsUncounted: process.Health.DropsUncounted, UnknownFrees: h.UnknownFrees,
			ReplacedBlocks: h.ReplacedBlocks, LapsedFrees: h.LapsedFrees, SlowStacks: h.SlowStacks,
			CheckedStacks: h.CheckedStacks, MismatchedStacks: h.MismatchedStacks,
		}
	}
	process.commit(residentAtEnd(m))
	f.latest = max(f.latest, process.moment.Time)
	process.Ended = m.Last
	if m.Ending != nil {
		process.Ending = endingOf(m.Ending)
	}
	if m.Coverage != nil && process.stage != after {
		process.Coverage = coverage.FromMessage(m.Coverage)
	}
	process.Coverage = process.Coverage.WithLostEvents(process.Health.LostEvents)
	if m.Last {
		f.departed++
		f.unfolded++
	}
	process.Allocator = cmp.Or(string(m.Allocator), process.Allocator)
	process.Title = process.title.vote(string(m.Title), process.moment.Time-process.Started)
	if err := f.addCensuses(process, m); err != nil {
		return err
	}
	if err := f.addMark(process, m); err != nil {
		return err
	}
	if m.Holders != nil && !f.windowed() {
		if err := f.addHolders(process, m.Holders); err != nil {
			return err
		}
	}
	if m.Reachability != nil && !f.windowed() {
		process.wasCheckedEarly = !m.Last
		return f.addReachability(process, m.Reachability)
	}
	return nil
}

// rowOf reads a Ledger or a ThreadRow.
func rowOf(m interface {
	GetAllocations() uint64
	GetAllocatedBytes() uint64
	GetLiveAllocations() uint64
	GetLiveBytes() uint64
	GetTemporaries() uint64
	GetPeakBytes() uint64
},
) row {
	return row{
		allocations: int64(m.GetAllocations()), allocatedBytes: int64(m.GetAllocatedBytes()),
		liveAllocations: int64(m.GetLiveAllocations()), liveBytes: int64(m.GetLiveBytes()),
		temporaries: int64(m.GetTemporaries()), peakBytes: int64(m.GetPeakBytes()),
	}
}
