package terminal

import (
	"os"

	"golang.org/x/sys/windows"
)

// enableControlSequences is needed by the classic console, which otherwise prints them.
func enableControlSequences(out *os.File) bool {
	var mode uint32
	console := windows.Handle(out.Fd())
	return windows.GetConsoleMode(console, &mode) == nil && windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
