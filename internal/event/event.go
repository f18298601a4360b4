// Package event defines the one event type that every client's wire decodes to.
package event

// Kind says what happened, and so which fields of an Event are set.
type Kind uint8

// Allocations and releases have an Addr; all but Free have a Size.
const (
	Malloc      Kind = iota + 1
	Free             // TID and Time are 0 when the wire does not carry them
	Mmap             // anonymous
	MmapFile         // Text is the last part of the file's path
	Munmap           // releases the range, whatever mappings it covers
	TracedAlloc      // a block of the program's own pool; Text is its tag
	TracedFree       // Text is the tag, if known; with Completes, only a block that has that tag is meant

	// A call that releases memory and can fail is announced before it runs. The
	// thread's next allocation with Completes set releases the memory in the same step.
	// Such calls nest when a signal handler makes one; an outcome is the innermost's.
	ReleaseBegin // Addr is a heap block, or with a Size a range of mappings
	ReleaseDone  // it succeeded and allocated nothing
	ReleaseFailed

	ThreadStart // TID is a new thread, even if the number was seen before; Addr and Size are the client's memory for it
	ThreadName  // Text
	NameMapping // prctl: Addr, Size and Text

	ModuleMap // a file is mapped at Addr and Size; Text is its path, Offset and Executable are set
	Maps      // Text is /proc/PID/maps, or with Cut its first lines; it is empty when the client cannot read it
	WantRule  // the client waits for the unwind rule of the return address Addr

	ScriptStack    // Text is the ArkTS stack that Chain stands for
	AllocatorStats // Text is the allocator's own report
	Remember       // the thread's previous Delta gets the number Addr
	Exiting        // Size is 1 + its status, or 0. It waits while this is handled; for a leak check, Addr is its saved registers and it waits on
	LearnedFrame   // the client will call the return address Addr by the frame id FirstLearned+Size

	InnerFree    // a Free made by a function that releases another address, so its block may never have been logged
	Mark         // the program names this moment Text
	BorrowedMark // another process of the tree has done so
	Leaving      // as Exiting, for a call that ends the process unless it fails; Size is 1 for an exec
	Staying      // that call has failed
	Joinable     // a thread that will have to be joined has been made; Addr is its descriptor, or with Size 1 points to that
	Joined       // or detached

	TracedMove      // the traced block at Addr is now at Offset, and has Size
	TracedFreeRange // every traced block that begins within Addr and Size is released
	ChainChange     // the thread's calls are made for Chain from now on, or for none if that is 0

	Account // the client counts this thread's blocks from the stack under the number Addr; with a Size, its frees of that account's
	Counted // Counts
)

// WholeMapping, as the Size of a ReleaseBegin, stands for that of the mapping which begins at Addr.
const WholeMapping = 1<<32 - 1

// A client numbers the frames whose rules it has worked out itself from FirstLearned, and at most MaxLearned of them.
const (
	FirstLearned = 1 << 31
	MaxLearned   = 1 << 20
)

// StackForm says how an event carries its call stack.
type StackForm uint8

// The forms of a stack.
const (
	NoStack   StackForm = iota
	Addresses           // PCs
	Copy                // Regs and Memory
	Delta               // Kept, Frames and Cut; in checking mode also Regs and Memory
)

// Remembered as the Kept of a Delta says that it is a stack which the thread has sent
// before. The stack's number is then the only one of Frames, or an Op's Fresh.
const Remembered = 0xffff

// Event is one thing that the profiled process did. A decoder reuses it, and its
// slices may point into the ring: they are valid only until the next event.
type Event struct {
	Kind       Kind
	Stack      StackForm
	Completes  bool
	Executable bool
	Cut        bool // the client's walk stopped at the depth limit
	Early      bool // a free that was timed, or without a Time was logged, before the real call
	// TimeOrders says that times tell which of two threads' calls came first: a release
	// that is timed before a block's allocation is not that block's.
	TimeOrders bool
	TID        uint32
	Time       int64 // ns on the session's clock; 0 leaves it to the reader
	Addr, Size uint64
	Offset     uint64
	Chain      uint64
	Text       []byte
	Counts     *Counts
	StackID    uint32 // set once its stack has been looked up

	PCs []uint64 // return addresses, innermost first

	Regs   []uint64 // by DWARF number
	Memory []byte   // the stack, from sp upwards

	Kept   int      // outer frames shared with the thread's previous Delta
	Frames []uint32 // the rest, outermost first, as the ids published with the rules
}

// Allocates reports whether an event of this kind makes a block or a mapping.
func (k Kind) Allocates() bool { return k == Malloc || k == Mmap || k == MmapFile || k == TracedAlloc }
