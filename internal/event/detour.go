package event

// A Role says what an allocator's function does. The values are those of the client's enum role.
type Role uint8

// The roles. "Through" says that the block is passed by reference, and that 0 is returned.
const (
	Allocate Role = iota + 1
	AllocateThrough
	Duplicate // returns a new string
	Resize
	ResizeThrough
	ResizeOrRelease // releases the block when it fails
	ResizeInPlace   // returns the size that the block then has
	Release
	DestroyHeap // releases every block of a mimalloc heap
	VisitHeap   // lists them, which the client needs for that
	GoExit      // ends a Go program, which does not go through libc
	PoolAllocate
	PoolRelease
)

// A Shape is a function's role and the positions of its arguments, counting from 1; 0 is none.
type Shape struct {
	Role                                 Role
	Block, Size, Count, Alignment, Extra uint8
	// UnknownCode says that its callers may count on its leaving vector registers alone.
	UnknownCode bool
	// CountsWords says that the size is in words, and not in bytes.
	CountsWords bool
}

// A Detour tells a client to send a function's calls through its hook.
type Detour struct {
	Name           string
	Function, Bias uint64 // its address, and the load bias of its module
	Shape          Shape
	Patch          Patch // without a Trampoline, only the function's exported symbol is changed
}

// A Patch replaces a function's first instructions with a jump to a trampoline.
type Patch struct {
	At, Trampoline       uint64
	Replaced, Jump, Code []byte // Code is the trampoline's
}
