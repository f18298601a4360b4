package trace

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"nativehook/internal/coverage"
	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
)

// survivors follow which marks a process's live blocks came after.
type survivors struct {
	rows      map[survivorKey]profile.Survivor // as the file has them so far
	previewed map[survivorKey]profile.Survivor // in their place, if the latest interval was a preview
	areKnown  bool                             // the latest interval said what they are
	peaks     [profile.Ledgers][]uint64        // since each mark
}

type survivorKey struct{ account, afterMark uint32 }

func (f *ownFile) addSurvivors(process *ownProcess, m *pb.Survivors) error {
	s := &process.survivors
	s.areKnown, s.previewed = m != nil, nil
	if m == nil {
		return nil
	}
	if n := len(m.Site); len(m.AfterMark) != n || len(m.Allocations) != n || len(m.Bytes) != n {
		return fmt.Errorf("survivors: %w", errUnequalLists)
	}
	if err := f.allowance.spend(len(m.Site), survivorCost); err != nil {
		return err
	}
	rows := s.rows
	if !m.OnlyChanges || rows == nil {
		rows = map[survivorKey]profile.Survivor{}
	} else if process.inPreview {
		rows = maps.Clone(rows)
	}
	for i, site := range m.Site {
		account, err := f.account(process, uint64(site))
		if err != nil {
			return err
		}
		key := survivorKey{account, m.AfterMark[i]}
		rows[key] = profile.Survivor{
			Site: process.accounts[account].site, AfterMark: key.afterMark, Allocations: int64(m.Allocations[i]), Bytes: int64(m.Bytes[i]),
		}
		if m.Allocations[i] == 0 && m.Bytes[i] == 0 {
			delete(rows, key)
		}
	}
	if process.inPreview {
		s.previewed = rows
	} else {
		s.rows = rows
	}
	s.peaks = [...][]uint64{profile.Heap: m.HeapPeakBytes, profile.Mappings: m.MappingsPeakBytes, profile.Pools: m.TracedPeakBytes}
	return nil
}

// now returns nil only if they are not known.
func (s *survivors) now() []profile.Survivor {
	if !s.areKnown {
		return nil
	}
	rows := s.rows
	if s.previewed != nil {
		rows = s.previewed
	}
	list := slices.AppendSeq(make([]profile.Survivor, 0, len(rows)), maps.Values(rows))
	slices.SortFunc(list, func(a, b profile.Survivor) int {
		return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.AfterMark, b.AfterMark), cmp.Compare(a.Bytes, b.Bytes))
	})
	return list
}

// countSurvivors replaces each site's net rise by what was really allocated in the window and is still live.
func (b *book) countSurvivors() {
	reachedWindow := len(b.Timeline) > 0
	if !b.byMarks() || !reachedWindow {
		return
	}
	if b.window.lacksMark {
		b.Coverage = b.Coverage.With(coverage.Window, "a process lacks a mark at one end of the window")
	}
	isExact := !b.derived || b.window.firstMark != 0 && b.Survivors != nil
	if b.window.lacksMark || !isExact && len(b.bases) > 0 {
		b.profile.Notef("process %d (%s) lacks a mark at one end of the window, so there it is rounded to whole intervals, "+
			"and leaked bytes are each stack's net rise", b.PID, b.Name)
	}
	if !b.derived || !isExact {
		return
	}
	addLeak := func(site *profile.Site, allocations, bytes int64) {
		leak := profile.Counters{LeakedAllocations: allocations, LeakedBytes: bytes}
		site.Add(leak)
		b.Totals[site.Type.Ledger()].Add(leak)
	}
	for _, a := range b.accounts {
		site := &b.profile.Sites[a.site]
		addLeak(site, -site.LeakedAllocations, -site.LeakedBytes)
	}
	for _, survivor := range b.Survivors {
		if survivor.AfterMark >= b.window.firstMark {
			addLeak(&b.profile.Sites[survivor.Site], survivor.Allocations, survivor.Bytes)
		}
	}
	for ledger := range profile.Ledgers {
		b.settlePeak(ledger)
	}
}

// beforeItsMarks returns the live blocks that are not among a process's survivors. They matter where it began
// after another's mark, which the recording's first process cannot have.
func (b *book) beforeItsMarks(survivors []profile.Survivor) (earlier []profile.Survivor) {
	if b.serial == 0 || b.derived {
		return nil
	}
	rest := map[uint32]profile.Survivor{}
	add := func(site uint32, blocks, bytes int64) {
		rest[site] = profile.Survivor{Site: site, Allocations: rest[site].Allocations + blocks, Bytes: rest[site].Bytes + bytes}
	}
	for _, a := range b.accounts {
		add(a.site, a.liveAllocations, a.liveBytes)
	}
	for _, s := range survivors {
		add(s.Site, -s.Allocations, -s.Bytes)
	}
	for _, site := range slices.Sorted(maps.Keys(rest)) {
		if rest[site].Allocations > 0 {
			earlier = append(earlier, rest[site])
		}
	}
	return earlier
}
