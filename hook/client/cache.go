package client

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// deviceTemp is where OpenHarmony, which has no home directories, keeps what is pushed to it.
const deviceTemp = "/data/local/tmp"

// cacheDir returns a directory for the libraries.
func cacheDir() (string, error) {
	own := fmt.Sprintf("nativehook-%d", os.Geteuid())
	choices := []string{filepath.Join(os.TempDir(), own)}
	if cache, err := os.UserCacheDir(); err == nil {
		choices = slices.Insert(choices, 0, filepath.Join(cache, "nativehook"))
	}
	// Root's programs often go on as another user, who cannot enter root's home.
	if os.Geteuid() == 0 && os.Getenv("XDG_CACHE_HOME") == "" {
		slices.Reverse(choices)
	}
	if unix.Access(deviceTemp, unix.W_OK) == nil {
		choices = append(choices, filepath.Join(deviceTemp, own))
	}
	if i := slices.IndexFunc(choices, makeUsable); i >= 0 {
		return choices[i], nil
	}
	return "", fmt.Errorf("no place for the client library: %s must be writable by you alone, allow programs to run, "+
		"and be named without spaces or colons; set XDG_CACHE_HOME", strings.Join(choices, " or "))
}

// makeUsable makes a directory, and reports whether it is safe and possible to preload from it.
func makeUsable(dir string) bool {
	var stat unix.Stat_t
	var mount unix.Statfs_t
	return !strings.ContainsAny(dir, " :") && os.MkdirAll(dir, 0o755) == nil &&
		unix.Lstat(dir, &stat) == nil && stat.Mode&(unix.S_IFMT|0o222) == unix.S_IFDIR|0o200 && int(stat.Uid) == os.Geteuid() &&
		unix.Statfs(dir, &mount) == nil && mount.Flags&unix.ST_NOEXEC == 0
}
