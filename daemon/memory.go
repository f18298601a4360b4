package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
)

// KeepHeapSmall trades a little collecting for memory, unless the user has set GOGC. A
// recorder's heap is mostly large tables without pointers, which cost nothing to mark.
func KeepHeapSmall() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
	}
}

// KeepHeapSmallLater is KeepHeapSmall from the first collection on, which it puts off so
// that a short recording needs none. It is not for a service, which idles with its garbage.
func KeepHeapSmallLater() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200) // the first collection is then at 8 MB
		runtime.AddCleanup(new(*int), func(struct{}) { KeepHeapSmall() }, struct{}{})
	}
}
