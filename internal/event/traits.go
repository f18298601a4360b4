package event

import "nativehook/unwind"

// Traits are all that package frames needs to know about a kind of client.
type Traits struct {
	// OwnCode is an address in the client's library, whose frames are then left out. It may be 0.
	OwnCode uint64
	// SkippedFrames is how many of a Copy's innermost frames are the client's, wherever they lie.
	SkippedFrames int
	// CopiesAtCall says that a Copy's pc is a return address, as those of the other frames are.
	CopiesAtCall bool
	// WalksPartOfStack says that its frame-pointer walk can end short of the thread's entry, and does not say so.
	WalksPartOfStack bool
	// SendsMaps says that the client sends all its mappings whenever a library comes or goes,
	// and waits until they are read. Any other client logs each mapping by itself.
	SendsMaps bool

	// Walker is nil unless the client walks its own stacks.
	Walker Walker
}

// A Walker is a client that walks its stacks by the unwind rules that it is given.
type Walker interface {
	HasRule(returnAddress uint64) bool
	AddRule(returnAddress uint64, frame uint32, rule unwind.Rule)
	// MapsHandled answers a Maps event, and withdraws the rules that are stale.
	MapsHandled(stale func(returnAddress uint64) bool, codeMask uint64)
	// PerfMapRead says how much of the process's perf map has been read; 0 if there is none.
	PerfMapRead(path string, size int64)
}
