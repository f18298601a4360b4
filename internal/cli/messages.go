package cli

import (
	"fmt"
	"os"
	"sync"

	"nativehook/internal/profile"
	"nativehook/internal/text/printable"
)

const messagePrefix = "nativehook: "

// writeMessage is where every message goes. It is set before any other goroutine starts.
var writeMessage = func(line string) { fmt.Fprintln(os.Stderr, messagePrefix+line) }

// noteLine writes one line. Messages quote names from the profiled program, so control characters are escaped.
func noteLine(message string) { writeMessage(printable.Line(message)) }

func notef(format string, args ...any) { noteLine(fmt.Sprintf(format, args...)) }

// newMergingWarner wraps say for a recording, in which every process of a large tree may get the same warning.
func newMergingWarner(say func(message string)) func(message string) {
	const mostAlike, mostKinds = 2, 1000
	var mutex sync.Mutex
	said := map[string]int{}
	return func(message string) {
		mutex.Lock()
		defer mutex.Unlock()
		gist := profile.Gist(message)
		earlier := said[gist]
		if gist != message && (earlier > 0 || len(said) < mostKinds) {
			said[gist]++
		}
		if earlier < mostAlike {
			say(message)
		} else if earlier == mostAlike {
			say(message + " (further processes with this note are not listed here)")
		}
	}
}
