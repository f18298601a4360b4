package perfmap

import (
	"io/fs"
	"syscall"
)

// IsOwnedBy reports whether a map is a user's or root's. Anyone can make a file in /tmp.
func IsOwnedBy(info fs.FileInfo, user uint32) bool {
	owner := info.Sys().(*syscall.Stat_t).Uid
	return owner == user || owner == 0
}
