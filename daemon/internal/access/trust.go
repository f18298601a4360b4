package access

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Administrators are the users, and the groups, whose files may steer the service.
type Administrators struct{ Users, Groups []uint32 }

// OurAdministrators returns root and ourselves, and those whose user and group have these ids.
func OurAdministrators(others ...uint32) Administrators {
	return Administrators{
		Users:  append([]uint32{0, uint32(os.Geteuid())}, others...),
		Groups: append([]uint32{0, uint32(os.Getegid())}, others...),
	}
}

// CheckOnlyTheirs returns an error if anyone else could have written a file, or put it at its path.
func (a Administrators) CheckOnlyTheirs(path string) error {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	w := walker{judge: a.judge}
	handle, err := w.walk("/", absolute)
	if err != nil {
		return err
	}
	return unix.Close(handle)
}

func (a Administrators) judge(dir, entry *unix.Stat_t) error {
	// In a sticky directory, such as /tmp, only an entry's owner can replace it.
	if a.othersMayWrite(dir) && dir.Mode&unix.S_ISVTX == 0 {
		return fmt.Errorf("others may write to a directory on its path, whose mode is %04o and group %d", dir.Mode&0o7777, dir.Gid)
	}
	if !slices.Contains(a.Users, entry.Uid) {
		return fmt.Errorf("it, or something on its path, belongs to user %d, who is no administrator", entry.Uid)
	}
	if entry.Mode&unix.S_IFMT == unix.S_IFREG && a.othersMayWrite(entry) {
		return fmt.Errorf("others may write to it, since its mode is %04o and its group %d", entry.Mode&0o7777, entry.Gid)
	}
	return nil
}

func (a Administrators) othersMayWrite(stat *unix.Stat_t) bool {
	return stat.Mode&unix.S_IWOTH != 0 || stat.Mode&unix.S_IWGRP != 0 && !slices.Contains(a.Groups, stat.Gid)
}
