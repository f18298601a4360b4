package writer

import (
	"time"

	"nativehook/internal/formats/pb/field"
	"nativehook/stats"
)

// A stock row takes about 30 bytes, and there can be a hundred intervals in a second.
// So all that changed is written once every statistics_interval, as by the stock daemon,
// and in between only what would show in a chart. Our extension always has every row,
// and so does a trace in parts, any interval of which may be its last.
const (
	fewRows      = 64  // so few are always written
	visibleShare = 256 // a change of this part of the peak shows
)

// rowState is what the stock rows have said of a site.
type rowState struct {
	liveBytes      uint64
	written, stale bool
}

// writeStatistics writes the stock rows, which like the stock daemon's are not scaled when sampling.
func (t *Trace) writeStatistics(p *Process, s Status) {
	w := p.written
	for site := range sitesToWrite(p) {
		if row := entry(&w.rows, site); !row.stale {
			row.stale = true
			w.staleRows++
		}
	}
	var due []stats.SiteID
	mayBeLast := s.Last || t.options.Parts.Bytes != 0
	isIntervalOver := s.Elapsed-w.sweptAt >= int64(t.options.Config.StatisticsInterval)*int64(time.Second)
	if mayBeLast || isIntervalOver || w.staleRows <= fewRows {
		for site, row := range w.rows {
			if row.stale {
				due = append(due, stats.SiteID(site))
			}
		}
		w.sweptAt = s.Elapsed
	} else {
		totals, _ := p.Heap.Totals(stats.Malloc)
		for site := range sitesToWrite(p) {
			before := w.rows[site].liveBytes
			live := p.Heap.Observed(site).LiveBytes
			if max(before, live)-min(before, live) > totals.PeakBytes/visibleShare {
				due = append(due, site)
			}
		}
	}
	t.writeRows(p, due, s.Time)
}

func (t *Trace) writeRows(p *Process, sites []stats.SiteID, now int64) {
	w, earlier := p.written, t.nextTime(now)
	// From 5.1.0 SmartPerf drops a stack until it has a row with live bytes, so one
	// that came and went before its first row gets a row for its first block.
	for _, site := range sites {
		if c := p.Heap.Observed(site); !w.rows[site].written && c.LiveBytes == 0 && c.AllocatedBytes != 0 {
			first := max(1, c.AllocatedBytes/c.Allocations)
			t.writeRow(p, site, earlier, stats.Counters{Allocations: 1, AllocatedBytes: first, LiveAllocations: 1, LiveBytes: first})
		}
	}
	now = t.nextTime(now)
	for _, site := range sites {
		c := p.Heap.Observed(site)
		t.writeRow(p, site, now, c)
		w.rows[site] = rowState{liveBytes: c.LiveBytes, written: c.AllocatedBytes != 0}
	}
	w.staleRows -= len(sites)
}

func (t *Trace) writeRow(p *Process, id stats.SiteID, time int64, c stats.Counters) {
	site := p.Heap.Site(id)
	b, m := openMessage(t.batch, time, field.NativeHookDataStatisticsEvent)
	b = appendUint(b, field.RecordStatisticsEventPid, uint64(p.Info.Pid))
	b = appendUint(b, field.RecordStatisticsEventCallstackId, uint64(p.written.sites[id-1]))
	b = appendUint(b, field.RecordStatisticsEventType, uint64(site.Type))
	b = appendUint(b, field.RecordStatisticsEventApplyCount, c.Allocations)
	b = appendUint(b, field.RecordStatisticsEventReleaseCount, c.Allocations-c.LiveAllocations)
	b = appendUint(b, field.RecordStatisticsEventApplySize, c.AllocatedBytes)
	b = appendUint(b, field.RecordStatisticsEventReleaseSize, c.AllocatedBytes-c.LiveBytes)
	if site.Type == stats.Traced {
		b = appendString(b, field.RecordStatisticsEventTagName, site.Tag)
	}
	t.batch = m.close(b)
	t.flushIfFull()
}
