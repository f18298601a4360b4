// Package printable makes untrusted names safe for line-based output.
package printable

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Line escapes whatever in s could end a line or drive a terminal: control and
// format characters, and bytes that are not UTF-8.
func Line(s string) string {
	var out strings.Builder
	copied := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		if !strconv.IsGraphic(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.Quote(s[i : i+size])
			out.WriteString(s[copied:i])
			out.WriteString(quoted[1 : len(quoted)-1])
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return s
	}
	return out.String() + s[copied:]
}
