package writer

import (
	"nativehook/internal/formats/pb"
	"nativehook/internal/formats/pb/field"
	"nativehook/stats"
)

// Preview returns the interval that would be written now. The file gets only the definitions that it refers to.
func (t *Trace) Preview(p *Process, s Status) (*pb.Preview, error) {
	t.processIDs(p)
	t.nameLate(p, s.Renamed)
	t.defineSites(p, stats.SiteID(p.Heap.SiteCount()))
	t.flush()
	interval := t.appendMessage(nil, t.newInterval(p, s))
	return &pb.Preview{
		StartNs: uint64(t.options.Start), Part: t.part, Pid: p.Info.Pid, StartedNs: p.Info.StartedNs,
		ElapsedNs: uint64(s.Elapsed), Interval: t.siteRows.moveTo(interval, field.IntervalSites),
	}, t.err
}

func addMark(interval *pb.Interval, p *Process, s Status) {
	if s.Mark != "" {
		interval.Mark = &pb.Mark{Name: []byte(s.Mark), Number: p.Heap.Marks()}
	}
	if !s.Survivors {
		return
	}
	m := &pb.Survivors{}
	for _, survivor := range p.Heap.Survivors() {
		m.Site = append(m.Site, p.written.sites[survivor.Site-1])
		m.AfterMark = append(m.AfterMark, survivor.AfterMark)
		m.Allocations = append(m.Allocations, survivor.Allocations)
		m.Bytes = append(m.Bytes, survivor.Bytes)
	}
	interval.Survivors = m
}
