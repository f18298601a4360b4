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
	as        func(action func() error) error // runs what touches the directory
}

// Create prepares to write path. A device or a pipe there is written as it is.
func Create(path string) (*File, error) {
	return create(path, true, func(action func() error) error { return action() })
}

// CreateFor prepares to write a regular file for someone else, whose rights as lends to an action.
func CreateFor(path string, as func(action func() error) error) (*File, error) {
	return create(path, false, as)
}

func create(path string, streams bool, as func(func() error) error) (*File, error) {
	f := &File{path: path, as: as}
	err := as(func() (err error) {
		f.File, f.stream, err = open(path, streams)
		return err
	})
	if pathErr := new(*fs.PathError); errors.As(err, pathErr) {
		err = (*pathErr).Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, err)
	}
	f.published = f.stream
	return f, nil
}

func open(path string, streams bool) (file *os.File, direct bool, err error) {
	info, statErr := os.Lstat(path)
	inherited := path == "/dev/stdout" || path == "/dev/stderr" || strings.HasPrefix(filepath.Clean(path), "/dev/fd/")
	switch {
	case !streams && (inherited || statErr == nil && info.Mode().Type()&^fs.ModeSymlink != 0):
		return nil, false, errors.New("it is not a regular file")
	case inherited:
		file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		return file, true, err
	case statErr != nil || info.Mode()&fs.ModeSymlink != 0:
	case !info.Mode().IsRegular():
		file, err = os.OpenFile(path, os.O_WRONLY|unix.O_NOFOLLOW, 0)
		return file, true, err
	default:
		// access(2) would answer for our real user, not for the one whose rights we have taken on.
		older, err := os.OpenFile(path, os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
		if err != nil {
			return nil, false, err
		}
		_ = older.Close()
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
	if err := f.as(func() error { return unix.Rename(f.Name(), f.path) }); err != nil {
		return fmt.Errorf("cannot write %s: %w", f.path, err)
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
		_ = f.as(func() error { return os.Remove(f.Name()) })
	}
	return f.File.Close()
}
