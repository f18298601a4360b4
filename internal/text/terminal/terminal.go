// Package terminal tells whether an output can be drawn on, on any system.
package terminal

import (
	"os"

	"golang.org/x/term"
)

// Prepare reports whether out is a terminal that obeys control sequences, having asked it to where that is needed.
func Prepare(out *os.File) bool {
	return term.IsTerminal(int(out.Fd())) && os.Getenv("TERM") != "dumb" && enableControlSequences(out)
}
