package cli

import (
	"fmt"
	"os"
	"time"

	"nativehook/internal/text/bytesize"
	"nativehook/internal/text/terminal"
)

// showProgress keeps a percentage on the terminal once work has taken half a second, until done is called.
// Where the total is -1, it shows the bytes so far.
func showProgress(what string) (progress func(done, total int64), done func()) {
	if !terminal.Prepare(os.Stderr) {
		return func(int64, int64) {}, func() {}
	}
	next, shown := time.Now().Add(500*time.Millisecond), false
	progress = func(done, total int64) {
		if now := time.Now(); now.After(next) {
			next, shown = now.Add(100*time.Millisecond), true
			amount := fmt.Sprintf("%.0f%%", 100*float64(done)/float64(max(total, 1)))
			if total < 0 {
				amount = bytesize.Format(uint64(done))
			}
			fmt.Fprintf(os.Stderr, "\r%s: %s\x1b[K", what, amount)
		}
	}
	return progress, func() {
		if shown {
			fmt.Fprint(os.Stderr, "\r\x1b[K")
		}
	}
}

// showDownload is showProgress after a line that says what is being waited for, which a log gets too.
func showDownload(what string) (progress func(done, total int64), done func()) {
	notef("%s", what)
	return showProgress("downloading")
}

// A statusLine is the last line of a terminal, which is written over. Elsewhere it shows nothing.
type statusLine struct{ isShown bool }

func newStatusLine(quiet bool) *statusLine {
	return &statusLine{isShown: !quiet && terminal.Prepare(os.Stderr)}
}

func (s *statusLine) show(text string) {
	if s.isShown {
		fmt.Fprintf(os.Stderr, "\r%s\x1b[K", text)
	}
}

func (s *statusLine) clear() { s.show("") }
