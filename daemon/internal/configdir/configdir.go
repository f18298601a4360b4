// Package configdir finds the per-app configs in a service's directories.
//
// Under a device's init, the one place that can be edited without a remount may not be listed.
// In such a directory a config is found by its name, which has to be its app's.
package configdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/output"
	"nativehook/internal/openharmony/device"
)

// startupName is looked up at once, since its app has to be known before it runs.
const startupName = "startup"

var extensions = []string{".toml", ".json", ".textproto", ".pbtxt", ".txt", ".conf", ".cfg", ".config"}

// A Dir is a config directory as it was when it was read.
type Dir struct {
	Path string
	// Files are the configs that are known without a name to look for.
	Files []string
	// IsUnlisted says that there may be more, which Lookup finds.
	IsUnlisted bool
}

// Read reads directories. Some of them may be missing, but not all.
func Read(paths []string) ([]Dir, error) {
	var dirs []Dir
	var missing error
	for _, path := range paths {
		dir, err := read(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			missing = err
		case err != nil:
			return nil, err
		default:
			dirs = append(dirs, dir)
		}
	}
	if len(dirs) == 0 {
		return nil, missing
	}
	return dirs, nil
}

func read(path string) (Dir, error) {
	dir := Dir{Path: path}
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrPermission) && isSearchable(path) {
		dir.IsUnlisted = true
		if file := dir.Lookup(startupName); file != "" {
			dir.Files = []string{file}
		}
		return dir, nil
	}
	if err != nil {
		return dir, fmt.Errorf("cannot read the config directory: %w", err)
	}
	for _, entry := range entries {
		if file := filepath.Join(path, entry.Name()); isConfig(file) {
			dir.Files = append(dir.Files, file)
		}
	}
	return dir, nil
}

func isSearchable(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, startupName))
	return err == nil || errors.Is(err, fs.ErrNotExist)
}

// isConfig leaves out editors' leftovers, and the statistics files, whose text an app chooses.
func isConfig(path string) bool {
	name := filepath.Base(path)
	if strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") || strings.HasPrefix(name, output.StatisticsPrefix) {
		return false
	}
	info, err := os.Stat(path)
	return err != nil || info.Mode().IsRegular() // a broken link is worth a message
}

// Lookup returns the config that is named after an app, or "".
func (d Dir) Lookup(app string) string {
	if !d.IsUnlisted || app == "" {
		return ""
	}
	for _, extension := range append([]string{""}, extensions...) {
		for _, spelling := range []string{extension, strings.ToUpper(extension)} {
			path := filepath.Join(d.Path, app+spelling)
			if _, err := os.Lstat(path); err == nil && isConfig(path) {
				return path
			}
		}
	}
	return ""
}

// Has reports whether a config is still in the directory.
func (d Dir) Has(path string) bool {
	return slices.Contains(d.Files, path) || d.Lookup(AppName(path)) == path
}

// AppName returns the app that a config is for, if it does not name one itself.
func AppName(path string) string {
	name := filepath.Base(path)
	extension := filepath.Ext(name)
	if slices.Contains(extensions, strings.ToLower(extension)) {
		return strings.TrimSuffix(name, extension)
	}
	return name
}

// CheckTrust refuses a config that an app, or any other user, could have written. Its sessions are root's.
func CheckTrust(path string) error {
	return access.OurAdministrators(device.This.Administrators()...).CheckOnlyTheirs(path)
}
