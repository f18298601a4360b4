package ptrace

import (
	"fmt"
	"os"

	"nativehook/internal/linux/procfs"
)

// A SystemCall is what a thread that has not been stopped is doing in the kernel.
type SystemCall struct {
	Waits  bool // false for a thread that runs
	Number uint64
	Args   [6]uint64
	sp, pc uint64
}

// CurrentCall looks at a thread without disturbing it.
func CurrentCall(tid int) (c SystemCall) {
	text, _ := os.ReadFile(procfs.Path(tid, "syscall"))
	a := &c.Args
	_, err := fmt.Sscan(string(text), &c.Number, &a[0], &a[1], &a[2], &a[3], &a[4], &a[5], &c.sp, &c.pc)
	c.Waits = err == nil
	return c
}
