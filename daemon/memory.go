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

// ballast counts as live, and so puts off each collection, but is never touched.
var ballast []byte

// KeepHeapSmallLater is KeepHeapSmall with a few megabytes to spare, so that a short recording
// needs no collection and a longer one few. It is not for a service, which idles with its garbage.
func KeepHeapSmallLater() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(700) // the first collection is then at 28 MB
		ballast = make([]byte, 20<<20)
		runtime.AddCleanup(new(*int), func(struct{}) { KeepHeapSmall() }, struct{}{})
	}
}
