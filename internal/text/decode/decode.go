// Package decode turns the bytes of a text file into a string.
package decode

import (
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text follows a byte order mark, for UTF-8 or UTF-16, and drops it. Without one the bytes
// stay as they are, since the name of a file or a symbol may hold any.
func Text(data []byte) string {
	text, _, _ := transform.String(unicode.BOMOverride(encoding.Nop.NewDecoder()), string(data)) // these decoders accept all input
	return text
}
