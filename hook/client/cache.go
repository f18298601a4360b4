package client

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/procfs"
)

// A program loads the library again at each exec, perhaps days later. So its path must be
// one that no other user can ever create or change, even after a temporary directory is cleaned.

// deviceTemp is where OpenHarmony, which has no home directories, keeps what is pushed to it.
const deviceTemp = "/data/local/tmp"

// cacheDir returns a directory for the libraries.
var cacheDir = sync.OnceValues(func() (string, error) {
	private := privateChoices()
	for _, choice := range private {
		if dir, ok := makePrivate(choice); ok {
			return dir, nil
		}
	}
	if !isSystemRoot() {
		for _, choice := range temporaryChoices() {
			if dir, ok := holdOpen(choice); ok {
				return dir, nil
			}
		}
	}
	return "", fmt.Errorf("no place for the client library: %s must allow programs to run, be named without spaces or colons, "+
		"and lie in no directory that another user can write to; set XDG_CACHE_HOME", strings.Join(private, " or "))
})

// isSystemRoot is false for the root of a user namespace that shares the system's files.
func isSystemRoot() bool { return os.Geteuid() == 0 && ownerOfTop() == 0 }

func ownerOfTop() uint32 {
	var top unix.Stat_t
	_ = unix.Stat("/", &top)
	return top.Uid
}

func privateChoices() (choices []string) {
	cache, err := os.UserCacheDir()
	// Root's programs often go on as another user, who cannot enter root's home.
	isInRootsHome := isSystemRoot() && os.Getenv("XDG_CACHE_HOME") == ""
	if err == nil && !isInRootsHome {
		choices = append(choices, filepath.Join(cache, "nativehook"))
	}
	if isSystemRoot() { // /dev is for systems whose other directories are read-only
		choices = append(choices, "/var/cache/nativehook", "/run/nativehook-client", "/dev/nativehook")
	}
	return choices
}

func temporaryChoices() []string {
	own := fmt.Sprintf("nativehook-%d", os.Geteuid())
	var choices []string
	if cache, err := os.UserCacheDir(); err == nil {
		choices = append(choices, filepath.Join(cache, "nativehook"))
	}
	return append(choices, filepath.Join(os.TempDir(), own), filepath.Join(deviceTemp, own))
}

// makePrivate makes a directory below ones that only we and root can change, and returns its path without links.
func makePrivate(dir string) (string, bool) {
	resolved, err := filepath.EvalSymlinks(dir)
	if os.IsNotExist(err) {
		parent, ok := makePrivateParent(filepath.Dir(dir))
		resolved = filepath.Join(parent, filepath.Base(dir))
		if !ok || !makeDir(resolved) {
			return "", false
		}
	} else if err != nil {
		return "", false
	}
	var mount unix.Statfs_t
	allowsPrograms := unix.Statfs(resolved, &mount) == nil && mount.Flags&unix.ST_NOEXEC == 0
	isWritable := unix.Access(resolved, unix.W_OK) == nil
	fitsInVariable := !strings.ContainsAny(resolved, " :")
	return resolved, isPrivate(resolved) && allowsPrograms && isWritable && fitsInVariable
}

func makePrivateParent(dir string) (string, bool) {
	resolved, err := filepath.EvalSymlinks(dir)
	if os.IsNotExist(err) {
		return makePrivate(dir)
	}
	return resolved, err == nil && isPrivate(resolved)
}

// makeDir makes a directory that all can read, whatever the umask. Another recording may be doing the same.
func makeDir(dir string) bool {
	err := os.Mkdir(dir, 0o755)
	return os.IsExist(err) || err == nil && os.Chmod(dir, 0o755) == nil
}

// isPrivate looks at a directory and all above it. Root's must also let every user pass.
func isPrivate(dir string) bool {
	var stat unix.Stat_t
	if !filepath.IsAbs(dir) || unix.Lstat(dir, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return false
	}
	hasTrustedOwner := stat.Uid == 0 || int(stat.Uid) == os.Geteuid()
	othersCanWrite := stat.Mode&(unix.S_IWGRP|unix.S_IWOTH) != 0
	shutsOutChildren := isSystemRoot() && stat.Mode&unix.S_IXOTH == 0
	if !hasTrustedOwner || othersCanWrite || shutsOutChildren {
		return false
	}
	return dir == "/" || isPrivate(filepath.Dir(dir))
}

// holdOpen makes a directory in a place that others can write to, and names it by a descriptor
// that stays open. Should our pid pass to another user's process, the kernel lets none but root follow that name.
func holdOpen(dir string) (string, bool) {
	if os.MkdirAll(dir, 0o755) != nil {
		return "", false
	}
	fd, err := unix.Open(dir, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", false
	}
	var stat unix.Stat_t
	var mount unix.Statfs_t
	isOursAlone := unix.Fstat(fd, &stat) == nil && int(stat.Uid) == os.Geteuid() && stat.Mode&0o222 == unix.S_IWUSR
	allowsPrograms := unix.Fstatfs(fd, &mount) == nil && mount.Flags&unix.ST_NOEXEC == 0
	if !isOursAlone || !allowsPrograms {
		_ = unix.Close(fd)
		return "", false
	}
	return procfs.Path(os.Getpid(), fmt.Sprintf("fd/%d", fd)), true
}

// seal ends a library with the digest of its bytes, which the loader never reads.
func seal(path string) error {
	image, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	digest := sha256.Sum256(image)
	return os.WriteFile(path, append(image, digest[:]...), 0o755)
}

// isWhole reports whether a sealed library is there and undamaged. A program would crash on loading any other.
func isWhole(path string) bool {
	sealed, _ := os.ReadFile(path)
	length := len(sealed) - sha256.Size
	return length > 0 && sha256.Sum256(sealed[:length]) == [sha256.Size]byte(sealed[length:])
}
