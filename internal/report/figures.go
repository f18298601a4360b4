package report

import (
	"fmt"
	"time"

	"nativehook/internal/text/bytesize"
	"nativehook/internal/text/words"
)

// figures writes numbers, with the signs that a kind of profile calls for.
type figures struct{ estimated, compared bool }

// amount gives a measure's value with its unit.
func (f figures) amount(m measure, n int64) string {
	if m.unit == "" {
		return f.bytes(n)
	}
	return f.counted(n, m.unit)
}

func (f figures) bytes(n int64) string { return f.mark(n) + size(n) }

func (f figures) counted(n int64, unit string) string { return f.mark(n) + words.Count(n, unit) }

// mark shows that a figure is an estimate or a rise.
func (f figures) mark(n int64) (mark string) {
	if f.estimated && n != 0 {
		mark = "~"
	}
	if f.compared && n > 0 {
		mark += "+"
	}
	return mark
}

func size(n int64) string {
	if n < 0 {
		return "-" + bytesize.Format(uint64(-n))
	}
	return bytesize.Format(uint64(n))
}

func duration(d time.Duration) string {
	precision := time.Microsecond
	for precision < time.Second && d >= 1000*precision {
		precision *= 10
	}
	return d.Round(precision).String()
}

// exact gives bytes that the kernel has counted, which sampling does not make estimates.
func (f figures) exact(bytes int64) string {
	if f.compared && bytes > 0 {
		return "+" + size(bytes)
	}
	return size(bytes)
}

func (f figures) share(part, whole int64) string {
	if f.compared || whole == 0 {
		return ""
	}
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(whole))
}
