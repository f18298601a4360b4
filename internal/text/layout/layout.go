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
