package top

import (
	"os"

	"golang.org/x/sys/windows"
)

// notifyOfResize does nothing, since Windows has no such signal. The next refresh takes the new size.
func notifyOfResize(chan<- os.Signal) {}

// enableControlSequences is needed by the classic console, which otherwise prints them.
func enableControlSequences(out *os.File) {
	var mode uint32
	if console := windows.Handle(out.Fd()); windows.GetConsoleMode(console, &mode) == nil {
		_ = windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) // there is no other way to draw
	}
}
