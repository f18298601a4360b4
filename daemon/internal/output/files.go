package output

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"nativehook/internal/openharmony/device"
	"nativehook/writer"
)

// withSuffix puts a suffix before a path's extension.
func withSuffix(path, suffix string) string {
	extension := filepath.Ext(path)
	return strings.TrimSuffix(path, extension) + suffix + extension
}

// create opens one of the session's files, with its owner's rights.
func (f *Files) create(path string) (*writer.File, error) {
	if owner := f.options.Owner; owner != nil {
		return writer.CreateFor(path, owner.Do)
	}
	return writer.Create(path)
}

// remove deletes one of the session's files, and reports whether it is gone.
func (f *Files) remove(path string) bool {
	remove := func() error { return os.Remove(path) }
	var err error
	if owner := f.options.Owner; owner != nil {
		err = owner.Do(remove)
	} else {
		err = remove()
	}
	return err == nil || errors.Is(err, os.ErrNotExist)
}

// SaveAllocatorStatistics writes the stock daemon's file for dump_nmd, by default beside the trace.
func (f *Files) SaveAllocatorStatistics(process string, text []byte) (path string, err error) {
	dir := "."
	if f.isRegularFile() {
		dir = filepath.Dir(f.First.path)
	} else if f.First.path == "" { // only the caller knows where the trace is
		dir = device.ScratchDir
	}
	path = cmp.Or(f.options.StatisticsPath, StatisticsPath(dir, process))
	file, err := f.create(path)
	if err != nil {
		return "", err
	}
	_, err = file.Write(text)
	if err == nil {
		err = file.Publish()
	}
	return path, errors.Join(err, file.Close())
}

// StatisticsPrefix starts the name of a file whose text comes from a recorded process.
const StatisticsPrefix = "nmd_"

// StatisticsPath returns where the allocator's statistics go, for a process's name or pid.
func StatisticsPath(dir, process string) string {
	return filepath.Join(dir, StatisticsPrefix+process+".txt")
}
