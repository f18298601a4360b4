package cli

import (
	"fmt"
	"os"

	"nativehook/internal/openharmony/hilog"
	"nativehook/internal/text/printable"
)

// writeMessage is where every message goes. It is set before any other goroutine starts.
var writeMessage = func(line string) { fmt.Fprintln(os.Stderr, "nativehook:", line) }

// noteLine writes one line. Messages quote names from the profiled program, so control characters are escaped.
func noteLine(message string) { writeMessage(printable.Line(message)) }

func notef(format string, args ...any) { noteLine(fmt.Sprintf(format, args...)) }

// useHilogUnderInit sends messages to the system's log when stderr is /dev/null, as init leaves it.
func useHilogUnderInit() {
	stderr, _ := os.Stderr.Stat()
	null, _ := os.Stat(os.DevNull)
	if os.SameFile(stderr, null) {
		writeMessage = func(line string) { _ = hilog.Send(hilog.Socket, line) } // there is nowhere else to say it
	}
}
