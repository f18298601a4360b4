// Package layout fits text into a terminal's columns. The text must be printable already.
package layout

import (
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

func runeWidth(r rune) int {
	if r < unicode.MaxASCII {
		return 1
	}
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.Is(unicode.Mn, r):
		return 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}

// Width returns how many columns text takes.
func Width(text string) (columns int) {
	for _, r := range text {
		columns += runeWidth(r)
	}
	return columns
}

// split cuts text after as much as fits in so many columns.
func split(text string, columns int) (head, tail string) {
	for i, r := range text {
		columns -= runeWidth(r)
		if columns < 0 {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

const ellipsis = "..."

// Elide shortens text to so many columns, by taking out its middle.
func Elide(text string, columns int) string {
	excess := Width(text) - columns
	if excess <= 0 {
		return text
	}
	head, rest := split(text, max(0, columns-len(ellipsis))/2)
	_, tail := split(rest, excess+len(ellipsis))
	if Width(head)+len(ellipsis)+Width(tail) > columns { // the cut fell inside a wide character
		_, tail = split(tail, 2)
	}
	return head + ellipsis + tail
}

// Wrap breaks text at spaces into lines of so many columns. The later lines begin with indent.
func Wrap(text string, columns int, indent string) (lines []string) {
	for {
		head, tail := split(text, max(columns, len(indent)+2))
		if tail == "" {
			return append(lines, head)
		}
		margin := len(head) - len(strings.TrimLeft(head, " "))
		if space := strings.LastIndexByte(text[:len(head)+1], ' '); space > margin {
			head, tail = text[:space], text[space+1:]
		}
		lines = append(lines, head)
		text = indent + strings.TrimLeft(tail, " ")
	}
}

// Cut keeps the start of text, up to so many columns.
func Cut(text string, columns int) string {
	head, _ := split(text, columns)
	return head
}

// Sparkline draws the highest value in each of so many equal spans of time. A value holds since the time before its own.
func Sparkline(times []float64, values []int64, width int) string {
	if len(times) < 2 || times[len(times)-1] <= times[0] {
		return ""
	}
	levels := []rune("▁▂▃▄▅▆▇█")
	start, span := times[0], times[len(times)-1]-times[0]
	columns := make([]int64, width)
	highest, previous := int64(1), 0
	for i, value := range values {
		column := max(0, min(int(float64(width)*(times[i]-start)/span), width-1))
		for c := min(previous+1, column); c <= column; c++ {
			columns[c] = max(columns[c], value)
		}
		previous, highest = column, max(highest, value)
	}
	var line strings.Builder
	for _, value := range columns {
		line.WriteRune(levels[int(float64(value)/float64(highest)*float64(len(levels)-1)+0.5)])
	}
	return line.String()
}
