package writer

import (
	"nativehook/internal/formats/pb"
	"nativehook/stats"
)

// addMark gives an interval its mark and its survivors. It returns all of those, of which the message has only the changes.
func addMark(interval *pb.Interval, p *Process, s Status) (survivors []stats.Survivor) {
	if s.Mark != "" {
		interval.Mark = &pb.Mark{Name: []byte(s.Mark), Number: p.Heap.Marks(), Borrowed: s.MarkIsBorrowed}
	}
	if !s.Survivors {
		return p.written.survivors
	}
	m := &pb.Survivors{
		OnlyChanges:       len(p.written.survivors) > 0,
		HeapPeakBytes:     p.Heap.PeaksSinceMarks(stats.Malloc),
		MappingsPeakBytes: p.Heap.PeaksSinceMarks(stats.Mmap),
		TracedPeakBytes:   p.Heap.PeaksSinceMarks(stats.Traced),
	}
	survivors = p.Heap.Survivors()
	for _, row := range changedSurvivors(p.written.survivors, survivors) {
		m.Site = append(m.Site, p.written.sites[row.Site-1])
		m.AfterMark = append(m.AfterMark, row.AfterMark)
		m.Allocations = append(m.Allocations, row.Allocations)
		m.Bytes = append(m.Bytes, row.Bytes)
	}
	interval.Survivors = m
	return survivors
}

// changedSurvivors takes two lists in the heap's order. A row that has gone comes back empty.
func changedSurvivors(before, now []stats.Survivor) (changes []stats.Survivor) {
	for len(before)+len(now) > 0 {
		switch {
		case len(now) == 0 || len(before) > 0 && before[0].Compare(now[0]) < 0:
			changes = append(changes, stats.Survivor{Site: before[0].Site, AfterMark: before[0].AfterMark})
			before = before[1:]
		case len(before) == 0 || before[0].Compare(now[0]) > 0:
			changes = append(changes, now[0])
			now = now[1:]
		default:
			if before[0] != now[0] {
				changes = append(changes, now[0])
			}
			before, now = before[1:], now[1:]
		}
	}
	return changes
}
