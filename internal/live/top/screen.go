package top

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nativehook/internal/report"
	"nativehook/internal/text/bytesize"
	"nativehook/internal/text/layout"
	"nativehook/internal/text/printable"
	"nativehook/internal/text/words"
)

// A screen has the latest overview, and the earlier ones that rates and gains are counted from.
type screen struct {
	now, previous, base *report.Overview
	baseName            string
	order               byte // a column's key
	message             string
}

func newScreen(first *report.Overview) *screen {
	return &screen{now: first, previous: first, base: first, baseName: "top began", order: 'l'}
}

func (s *screen) update(o *report.Overview) { s.previous, s.now = s.now, o }

func (s *screen) take(a answer) {
	s.message = ""
	if a.err != nil {
		s.message = a.err.Error()
		return
	}
	s.update(a.overview)
	if a.mark != "" {
		s.base, s.baseName = a.overview, a.mark
	}
}

// A row is a stack with what it has done lately.
type row struct {
	report.OverviewStack
	gain, byteRate, callRate int64
}

type column struct {
	key     byte
	title   string
	isBytes bool
	value   func(row) int64
}

var columns = []column{
	{'l', "live", true, func(r row) int64 { return r.LiveBytes }},
	{'b', "blocks", false, func(r row) int64 { return r.LiveBlocks }},
	{'g', "gain", true, func(r row) int64 { return r.gain }},
	{'r', "bytes/s", true, func(r row) int64 { return r.byteRate }},
	{'c', "calls/s", false, func(r row) int64 { return r.callRate }},
}

func (s *screen) sortBy(key byte) {
	if slices.ContainsFunc(columns, func(c column) bool { return c.key == key }) {
		s.order = key
	}
}

func byName(o *report.Overview) map[string]report.OverviewStack {
	stacks := map[string]report.OverviewStack{}
	for _, stack := range o.Stacks {
		stacks[stack.Name] = stack
	}
	return stacks
}

func (s *screen) rowOf(now, previous, base report.OverviewStack) row {
	r := row{OverviewStack: now, gain: now.LiveBytes - base.LiveBytes}
	if seconds := s.now.Seconds - s.previous.Seconds; seconds > 0 {
		r.byteRate = int64(float64(now.AllocatedBytes-previous.AllocatedBytes) / seconds)
		r.callRate = int64(float64(now.Allocations-previous.Allocations) / seconds)
	}
	return r
}

func (s *screen) rows() (rows []row) {
	previous, base := byName(s.previous), byName(s.base)
	for _, stack := range s.now.Stacks {
		rows = append(rows, s.rowOf(stack, previous[stack.Name], base[stack.Name]))
	}
	order := columns[slices.IndexFunc(columns, func(c column) bool { return c.key == s.order })]
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(order.value(b), order.value(a)) })
	return rows
}

// lines returns a whole screen. A size of 0 is the usual one.
func (s *screen) lines(width, height int) []string {
	width = max(20, cmp.Or(width, 80))
	height = max(3, cmp.Or(height, 24))
	lines := append(s.summary(width), "", s.heading())
	for _, r := range s.rows() {
		if len(lines) >= height {
			break
		}
		lines = append(lines, s.cells(r)+"  "+r.Name)
	}
	lines = append(lines, make([]string, height)...)[:height]
	lines[height-1] = cmp.Or(s.message, "m mark   sort: l live  b blocks  g gain  r bytes/s  c calls/s   q quit")
	for i, line := range lines {
		lines[i] = layout.Cut(printable.Line(line), width-1) // some terminals wrap after the last column
	}
	return lines
}

func (s *screen) summary(width int) []string {
	totals := s.rowOf(s.now.Totals, s.previous.Totals, s.base.Totals)
	var times []float64
	var heap, resident []int64
	var rss int64
	for _, moment := range s.now.Timeline {
		rss = cmp.Or(moment.RSSBytes, rss)
		times = append(times, moment.Seconds)
		heap = append(heap, moment.HeapHighest)
		resident = append(resident, rss)
	}
	graphWidth := max(8, width-40)
	lines := []string{
		s.now.Subject,
		fmt.Sprintf("heap     %11s %s  peak %s", s.bytes(totals.LiveBytes), layout.Sparkline(times, heap, graphWidth), s.bytes(s.now.PeakBytes)),
		fmt.Sprintf("resident %11s %s", size(rss), layout.Sparkline(times, resident, graphWidth)),
		fmt.Sprintf("%s calls/s, %s/s; gain of %s since %s", words.Digits(totals.callRate), s.bytes(totals.byteRate), s.bytes(totals.gain), s.baseName),
	}
	var marks []string
	for _, mark := range slices.Backward(s.now.Marks) {
		marks = append(marks, fmt.Sprintf("%s (%.1fs)", mark.Name, mark.Seconds))
	}
	if marks != nil {
		lines = append(lines, "marks, latest first: "+strings.Join(marks, ", "))
	}
	if len(s.now.Warnings) > 0 {
		lines = append(lines, "warning: "+strings.Join(s.now.Warnings, "; "))
	}
	return lines
}

const cellWidth = 11

func (s *screen) heading() (heading string) {
	for _, c := range columns {
		if c.key == s.order {
			c.title = "[" + c.title + "]"
		}
		heading += fmt.Sprintf("%*s", cellWidth, c.title)
	}
	return heading + "  stack"
}

func (s *screen) cells(r row) (cells string) {
	for _, c := range columns {
		text := words.Digits(c.value(r))
		if c.isBytes {
			text = s.bytes(c.value(r))
		}
		cells += fmt.Sprintf(" %*s", cellWidth-1, text)
	}
	return cells
}

func (s *screen) bytes(n int64) string {
	if s.now.Estimated && n != 0 {
		return "~" + size(n)
	}
	return size(n)
}

func size(n int64) string {
	if n < 0 {
		return "-" + bytesize.Format(uint64(-n))
	}
	return bytesize.Format(uint64(n))
}
