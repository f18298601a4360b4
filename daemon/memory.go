package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const garbagePercent = 40

// KeepHeapSmall trades a little collecting for memory, unless the user has set GOGC. A
// recorder's heap is mostly large tables without pointers, which cost nothing to mark.
func KeepHeapSmall() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(garbagePercent)
	}
}

// KeepHeapSmallLater is KeepHeapSmall with a few megabytes to spare, so that a short recording
// needs no collection and a longer one few. It is not for a service, which idles with its garbage.
func KeepHeapSmallLater() {
	if os.Getenv("GOGC") == "" {
		allowGarbage(0)
	}
}

// allowGarbage sets when the next collection starts, and does so again after it.
func allowGarbage(liveBytes uint64) {
	const spare = 4 << 20
	const smallestHeap = 4 << 20 // the runtime takes the percentage of at least this
	sparePercent := int(100 * spare / max(liveBytes, smallestHeap))
	debug.SetGCPercent(max(garbagePercent, sparePercent))
	runtime.AddCleanup(new(*int), func(struct{}) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		allowGarbage(live[0].Value.Uint64())
	}, struct{}{})
}
