package writer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A File is an output that takes its name only when the recording has started, so
// that a failed start leaves an older file alone. It is private to its owner, and a
// symbolic link at its name is replaced, never followed.
type File struct {
	*os.File
	path      string
	stream    bool // a device or a pipe, which cannot be rewritten
	published bool
}

// Create prepares to write path. A device or a pipe there is written as it is.
func Create(path string) (*File, error) {
	file, direct, err := open(path)
	if pathErr := new(*fs.PathError); errors.As(err, pathErr) {
		err = (*pathErr).Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, err)
	}
	return &File{file, path, direct, direct}, nil
}

func open(path string) (file *os.File, direct bool, err error) {
	info, statErr := os.Lstat(path)
	switch {
	case path == "/dev/stdout" || path == "/dev/stderr" || strings.HasPrefix(filepath.Clean(path), "/dev/fd/"):
		file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		return file, true, err
	case statErr != nil || info.Mode()&fs.ModeSymlink != 0:
	case !info.Mode().IsRegular():
		file, err = os.OpenFile(path, os.O_WRONLY|unix.O_NOFOLLOW, 0)
		return file, true, err
	default:
		if err := unix.Access(path, unix.W_OK); err != nil {
			return nil, false, err
		}
	}
	file, err = os.CreateTemp(filepath.Dir(path), ".nativehook-*")
	return file, false, err
}

// IsStream reports whether the output is a device or a pipe.
func (f *File) IsStream() bool { return f.stream }

// Publish gives the file its name.
func (f *File) Publish() error {
	if f.published {
		return nil
	}
	if err := os.Rename(f.Name(), f.path); err != nil {
		return fmt.Errorf("cannot write %s: %w", f.path, errors.Unwrap(err))
	}
	f.published = true
	return nil
}

// Write names the output in its errors, rather than the temporary file.
func (f *File) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	if err != nil {
		err = fmt.Errorf("writing %s: %w", f.path, errors.Unwrap(err))
	}
	return n, err
}

// Close closes the file, and removes it if it was never published.
func (f *File) Close() error {
	if !f.published {
		_ = os.Remove(f.Name())
	}
	return f.File.Close()
}
