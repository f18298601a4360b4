package daemon

import (
	"os"
	"runtime/debug"
)

// KeepHeapSmall trades a little collecting for memory, unless the user has set GOGC. A
// recorder's heap is mostly large tables without pointers, which cost nothing to mark.
func KeepHeapSmall() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
	}
}
