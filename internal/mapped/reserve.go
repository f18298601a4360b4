package mapped

import "unsafe"

// Reserve is slices.Grow, except that it leaves the new room untouched, so that what is never used costs
// no memory. A large table gets huge pages, since faults cost more than filling it does.
func Reserve[T any](s []T, room int) []T {
	if cap(s)-len(s) >= room {
		return s
	}
	const hugePage = 2 << 20
	grown := make([]T, len(s)+room)
	if size := uintptr(len(grown)) * unsafe.Sizeof(grown[0]); size > 2*hugePage {
		start := unsafe.Pointer(&grown[0])
		preferHugePages(unsafe.Slice((*byte)(start), size)[-uintptr(start)%hugePage:])
	}
	return grown[:copy(grown, s)]
}
