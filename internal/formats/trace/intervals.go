package trace

import (
	"cmp"
	"fmt"
	"time"

	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
)

// account returns the account of a site that belongs to the process.
func (f *ownFile) account(process *ownProcess, site uint64) (uint32, error) {
	if site == 0 || site >= uint64(len(f.sites)) || f.sites[site].process != process.index {
		return 0, fmt.Errorf("site %d is not one of process %d", site, process.PID)
	}
	return f.sites[site].account, nil
}

// The fields of SiteRows.
const (
	rowsSiteDistance = iota + 1
	rowsAllocations
	rowsAllocatedBytes
	rowsLiveAllocations
	rowsLiveBytes
	rowsTemporaries
	rowsPeakBytes
)

// readInterval decodes the rows, which are nearly all of an interval, apart from the rest.
func (f *ownFile) readInterval(message []byte) error {
	if countFields(message, intervalThreads) > maxListLength {
		return fmt.Errorf("an interval has more than %d threads", maxListLength)
	}
	var rows, others []byte
	for field, rest := (fields{rest: message}), message; len(rest) > 0; rest = field.rest {
		if !field.next() {
			return field.err
		} else if field.number == intervalRows && rows == nil {
			rows = field.bytes
		} else {
			others = append(others, rest[:len(rest)-len(field.rest)]...)
		}
	}
	c, err := f.columns.read(rows, rowsSiteDistance, rowsAllocations, rowsAllocatedBytes, rowsLiveAllocations, rowsLiveBytes, rowsTemporaries, rowsPeakBytes)
	if err != nil {
		return fmt.Errorf("rows: %w", err)
	}
	return decode(others, func(m *pb.Interval) error { return f.addInterval(m, c) })
}

func (f *ownFile) addInterval(m *pb.Interval, rows *columns) error {
	process := f.processes[m.Process]
	if process == nil {
		return fmt.Errorf("an interval belongs to process %d, which is not defined", m.Process)
	}
	process.begin(time.Duration(min(m.ElapsedNs, 1<<62)))
	for ledger, totals := range []*pb.Ledger{profile.Heap: m.Heap, profile.Mappings: m.Mappings, profile.Pools: m.Traced} {
		if totals != nil {
			process.setLedger(profile.Ledger(ledger), rowOf(totals), int64(totals.IntervalPeakBytes))
		}
	}
	site := uint64(0)
	for i, distance := range rows[rowsSiteDistance] {
		site += distance
		account, err := f.account(process, site)
		if err != nil {
			return err
		}
		process.setSite(account, row{
			int64(rows[rowsAllocations][i]), int64(rows[rowsAllocatedBytes][i]), int64(rows[rowsLiveAllocations][i]),
			int64(rows[rowsLiveBytes][i]), int64(rows[rowsTemporaries][i]), int64(rows[rowsPeakBytes][i]),
		})
	}
	for _, t := range m.Threads {
		process.setThread(t.Id, t.Tid, string(t.Name), rowOf(t))
	}
	process.setHistogram(m.SizeHistogram)
	if h := m.Health; h != nil {
		process.Health = profile.Health{
			LostEvents: h.LostEvents, DropsUncounted: process.Health.DropsUncounted, UnknownFrees: h.UnknownFrees,
			ReplacedBlocks: h.ReplacedBlocks, LapsedFrees: h.LapsedFrees, SlowStacks: h.SlowStacks,
			CheckedStacks: h.CheckedStacks, MismatchedStacks: h.MismatchedStacks,
		}
	}
	process.commit(int64(m.RssBytes))
	process.ended = m.Last
	process.Title = cmp.Or(string(m.Title), process.Title)
	if m.Reachability != nil && !f.windowed() {
		return f.addReachability(process, m.Reachability)
	}
	return nil
}

func (f *ownFile) addReachability(process *ownProcess, m *pb.Reachability) error {
	if n := len(m.Site); len(m.LostBytes) != n || len(m.IndirectlyLostBytes) != n || len(m.ReachableBytes) != n {
		return fmt.Errorf("reachability: %w", errUnequalLists)
	}
	process.LeakChecked, process.reachability = true, map[uint32]profile.Counters{}
	for i, site := range m.Site {
		account, err := f.account(process, uint64(site))
		if err != nil {
			return err
		}
		process.reachability[account] = profile.Counters{
			LostBytes: int64(m.LostBytes[i]), IndirectlyLostBytes: int64(m.IndirectlyLostBytes[i]), ReachableBytes: int64(m.ReachableBytes[i]),
		}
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
		int64(m.GetAllocations()), int64(m.GetAllocatedBytes()), int64(m.GetLiveAllocations()),
		int64(m.GetLiveBytes()), int64(m.GetTemporaries()), int64(m.GetPeakBytes()),
	}
}
