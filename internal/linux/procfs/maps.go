package procfs

import (
	"os"

	"nativehook/unwind"
)

// MapsText returns the text of a process's maps, also when its first thread has ended.
func MapsText(pid int) ([]byte, error) { return os.ReadFile(Path(WithMemory(pid), "maps")) }

// Mappings returns what a process has mapped, in ascending order. A zombie has nothing.
func Mappings(pid int) ([]unwind.Mapping, error) {
	text, err := MapsText(pid)
	if err != nil {
		return nil, err
	}
	return unwind.ParseMaps(text)
}
