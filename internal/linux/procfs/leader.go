package procfs

import (
	"bytes"
	"os"
)

// WithMemory returns an id under which /proc shows a process's memory, maps and files. That is
// its pid, unless the main thread has exited and left the others running.
func WithMemory(pid int) int {
	if hasMemory(pid) {
		return pid
	}
	for _, tid := range IDs(Path(pid, "task")) {
		if hasMemory(tid) {
			return tid
		}
	}
	return pid
}

func hasMemory(id int) bool {
	sizes, err := os.ReadFile(Path(id, "statm"))
	return err == nil && !bytes.HasPrefix(sizes, []byte("0 "))
}
