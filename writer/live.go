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
	message := t.newInterval(p, s)
	addMark(message, p, s)
	interval := t.appendMessage(nil, message)
	return &pb.Preview{
		StartNs: uint64(t.options.Start), Part: t.part, Pid: p.Info.Pid, StartedNs: p.Info.StartedNs,
		ElapsedNs: uint64(s.Elapsed), Interval: t.siteRows.moveTo(interval, field.IntervalSites),
	}, t.err
}
