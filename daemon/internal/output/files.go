package output

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"nativehook/internal/openharmony/device"
	"nativehook/writer"
)

// Extension returns how the name of a file in this format ends.
func Extension(format string) string {
	switch format {
	case "text":
		return ".txt"
	case "textproto":
		return ".textproto"
	}
	return ".htrace"
}

// WithSuffix puts a suffix before a path's extension.
func WithSuffix(path, suffix string) string {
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

// remove deletes one of the session's files, which the user may have taken away already.
func (f *Files) remove(path string) {
	remove := func() error { return os.Remove(path) }
	if owner := f.options.Owner; owner != nil {
		_ = owner.Do(remove)
	} else {
		_ = remove()
	}
}

// WriteBeside writes a small file in the trace's directory, and returns its path.
func (f *Files) WriteBeside(name string, content []byte) (string, error) {
	dir := "."
	if f.isRegularFile() {
		dir = filepath.Dir(f.First.path)
	} else if f.options.Sink != nil { // only hiprofilerd knows where the trace is
		dir = device.ScratchDir
	}
	path := filepath.Join(dir, name)
	file, err := f.create(path)
	if err != nil {
		return "", err
	}
	_, err = file.Write(content)
	if err == nil {
		err = file.Publish()
	}
	return path, errors.Join(err, file.Close())
}
