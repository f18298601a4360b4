package event

import "nativehook/unwind"

// Traits are all that the stages after the decoder need to know about a kind of client.
type Traits struct {
	// OwnCode is an address in the client's library, whose frames are then left out. It may be 0.
	OwnCode uint64
	// SkippedFrames is how many of a Snapshot's innermost frames are the client's, wherever they lie.
	SkippedFrames int
	// CopiesAtCall says that a Snapshot's pc is a return address, as those of the other frames are.
	CopiesAtCall bool
	// SendsMaps says that the client sends all its mappings whenever a library comes or goes,
	// and waits until they are read. Any other client logs each mapping by itself.
	SendsMaps bool

	// IsHeldUp, unless nil, reports that the latest drain stopped at a record that was not yet whole.
	IsHeldUp func() bool
	// HasEarlierBlocks, unless nil, reports that the process had a heap before it connected, as a forked child has.
	HasEarlierBlocks func() bool

	// Walker is nil unless the client walks its own stacks.
	Walker Walker
	// SendRunsTo, unless nil, makes the client pass most events to this handler, as Runs.
	SendRunsTo func(handle func(*Run))
	// Scanned is nil unless the client can hold still for a leak check.
	Scanned Scanned
	// Detourer is nil unless the client can hook functions by their addresses.
	Detourer Detourer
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

// Scanned is a client whose process can be scanned for pointers to its blocks.
type Scanned interface {
	HoldResizes()
	ReleaseResizes()
	Drained() bool
	HasOlderBlocks() bool
	SavedRegisters(memory []byte) []uint64
}
