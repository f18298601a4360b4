package ptrace

import (
	"io"

	"nativehook/unwind"
)

// Unwind returns the stack of a stopped thread. fromCall says that its pc is a return address.
func Unwind(space *unwind.Space, memory io.ReaderAt, regs []uint64, fromCall bool) ([]unwind.Frame, unwind.Result) {
	stack := make([]byte, 1<<20)
	got, _ := memory.ReadAt(stack, int64(regs[space.Arch().SP])) // the read ends where the stack does
	return space.Unwind(regs, stack[:got], unwind.Options{MaxFrames: 1 << 14, FromCall: fromCall}, nil)
}
