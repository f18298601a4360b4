package subject

import (
	"bytes"
	"slices"

	"nativehook/internal/linux/procfs"
)

const longestTitle = 256

// currentTitle returns what ps shows for a process that has rewritten its arguments, or "".
func (s *Subject) currentTitle() string {
	command := procfs.Command(s.PID)
	isRewritten := command != nil && !slices.EqualFunc(command, s.Info.Command, bytes.Equal)
	if !isRewritten || s.Gone() { // after an exec, those are another program's
		return s.lastTitle
	}
	title := bytes.TrimSpace(bytes.Join(command, []byte(" ")))
	return string(title[:min(len(title), longestTitle)])
}

// KeepTitle is for the moment of an exit, since the title will be gone by the last interval.
func (s *Subject) KeepTitle() { s.lastTitle = s.currentTitle() }
