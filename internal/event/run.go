package event

// A Run is a series of the two events that make up nearly all of a recording, in a
// form that each stage can loop over: a Free with no stack, and a Malloc whose Delta
// keeps at least one frame.
type Run struct {
	Ops []Op // from 1 to LongestRun

	// The indexes of the allocations whose stacks are remembered, and of the others. The two
	// come in no order, so a stage that told them apart again would mispredict its branches.
	Remembered, Walked []uint8

	// Frames holds each Op's new frames. It is the ring itself: read an id once, and check it.
	Frames []uint32
}

// LongestRun lets a byte index a Run's ops.
const LongestRun = 256

// An Op is one event of a Run.
type Op struct {
	// Set by the decoder.
	Addr, Size  uint64
	Time        int64
	TID         uint32
	Kept, Fresh uint16 // how many frames are kept and how many are new; see also Remembered
	FramesAt    uint32 // where the new frames start in Run.Frames

	// Set for an allocation when its stack has been looked up.
	Stack uint32 // a stacks.ID
	Site  uint32 // a stats.SiteID, or 0 if the site depends on more than the stack
}

// IsFree reports whether the op releases its block. An allocation always keeps a frame.
func (op *Op) IsFree() bool { return op.Kept == 0 }
