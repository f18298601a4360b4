package report

import (
	"bufio"
	"cmp"
	"fmt"
	"strings"

	"nativehook/internal/text/layout"
	"nativehook/internal/text/printable"
)

const (
	defaultWidth = 120
	leastWidth   = 40
)

// A style is the parameter of a terminal's "select graphic rendition" sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "1;31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

// A span is a part of a line.
type span struct {
	style style
	text  string
}

// textWriter escapes all that it writes, since names come from the profiled program, and fits it to the width.
// A failed write shows when out is flushed.
type textWriter struct {
	*Report
	out      *bufio.Writer
	width    int
	color    bool
	numbered *int // how many entries have been written
}

func (r *Report) newTextWriter(out *bufio.Writer) textWriter {
	return textWriter{r, out, max(leastWidth, cmp.Or(r.options.Width, defaultWidth)), r.options.Color, new(int)}
}

func (t textWriter) write(spans ...span) {
	for _, s := range spans {
		if t.color && s.style != plain && s.text != "" {
			s.text = "\x1b[" + string(s.style) + "m" + s.text + "\x1b[0m"
		}
		_, _ = t.out.WriteString(s.text)
	}
	_ = t.out.WriteByte('\n')
}

func (t textWriter) blank() { t.write() }

// linef writes a sentence, on several lines if need be.
func (t textWriter) linef(s style, format string, args ...any) {
	text := printable.Line(fmt.Sprintf(format, args...))
	margin := len(text) - len(strings.TrimLeft(text, " "))
	for _, line := range layout.Wrap(text, t.width, strings.Repeat(" ", min(margin, 8)+6)) {
		t.write(span{s, line})
	}
}

// row writes spans on one line. If they do not fit, the longest lose their middles, except with --full-names.
func (t textWriter) row(spans ...span) {
	widths, total := make([]int, len(spans)), 0
	for i := range spans {
		spans[i].text = printable.Line(spans[i].text)
		widths[i] = layout.Width(spans[i].text)
		total += widths[i]
	}
	if total <= t.width || t.options.FullNames {
		t.write(spans...)
		return
	}
	longest := t.width
	for sumUpTo(widths, longest) > t.width {
		longest--
	}
	for i := range spans {
		spans[i].text = layout.Elide(spans[i].text, longest)
	}
	t.write(spans...)
}

func sumUpTo(values []int, limit int) (sum int) {
	for _, value := range values {
		sum += min(value, limit)
	}
	return sum
}
