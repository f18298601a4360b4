package record

import (
	"bytes"
	"slices"

	"nativehook/internal/linux/procfs"
)

const longestTitle = 256

// readTitle returns what ps shows for a process that has rewritten its arguments, or "".
func (l *Loop) readTitle() string {
	command := procfs.Command(l.target.PID)
	isRewritten := command != nil && !slices.EqualFunc(command, l.target.Info.Command, bytes.Equal)
	if isRewritten && !l.client.Ended() { // after an exec, those are another program's
		title := bytes.TrimSpace(bytes.Join(command, []byte(" ")))
		l.shownTitle = string(title[:min(len(title), longestTitle)])
	}
	return l.shownTitle
}
