package writer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A File is an output that takes its name only when the recording has started, so that a
// failed start leaves an older file alone. Until then, what is written stays in memory.
//
// It is private to its owner, and locked, so that a second recording cannot take its name.
// It needs no rename, which a device's policy refuses. An older file of its name is removed;
// where that is refused too, one of our own is written over. A link is never followed.
type File struct {
	*os.File
	path      string
	stream    bool // a device or a pipe, which cannot be rewritten
	published bool
	as        func(action func() error) error // runs what touches the directory
	given     *os.File                        // a caller's open file, which stands in for the path
	written   int64
	isLost    bool          // and that has been said
	patience  time.Duration // for each write to a caller's pipe; 0 is no limit
}

var (
	errNotRegular = errors.New("it is not a regular file")
	errInUse      = errors.New("another recording is writing it")
)

// Create prepares to write path. A device or a pipe there is written as it is.
func Create(path string) (*File, error) {
	f := &File{path: path, as: asOurselves}
	if isStream(path) {
		return f.openWith(f.openStream)
	}
	return f.openWith(f.openInMemory)
}

func asOurselves(action func() error) error { return action() }

// CreateFor prepares to write a regular file for someone else, whose rights as lends to an action.
func CreateFor(path string, as func(action func() error) error) (*File, error) {
	f := &File{path: path, as: as}
	return f.openWith(func() error {
		if isStream(path) {
			return errNotRegular
		}
		return f.openInMemory()
	})
}

func (f *File) openWith(open func() error) (*File, error) {
	if err := f.as(open); err != nil {
		return nil, f.cannotWrite(err)
	}
	return f, nil
}

func (f *File) cannotWrite(err error) error {
	if pathErr, isPathErr := errors.AsType[*fs.PathError](err); isPathErr {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot write %s: %w", f.path, err)
}

// isInherited reports whether a path stands for one of our descriptors.
func isInherited(path string) bool {
	return path == "/dev/stdout" || path == "/dev/stderr" || strings.HasPrefix(filepath.Clean(path), "/dev/fd/")
}

func isStream(path string) bool {
	info, err := os.Lstat(path)
	return isInherited(path) || err == nil && info.Mode().Type()&^fs.ModeSymlink != 0
}

func (f *File) openStream() (err error) {
	flags := os.O_WRONLY | unix.O_NOFOLLOW
	if isInherited(f.path) {
		flags = os.O_WRONLY | os.O_APPEND
	}
	f.stream, f.published = true, true
	f.File, err = os.OpenFile(f.path, flags, 0)
	return err
}

// openInMemory first looks for what would make Publish fail, and changes nothing on disk.
func (f *File) openInMemory() error {
	older, err := f.lockOlder()
	if err != nil {
		return err
	}
	if older != nil {
		_ = older.Close()
	} else if err := unix.Faccessat(unix.AT_FDCWD, filepath.Dir(f.path), unix.W_OK|unix.X_OK, unix.AT_EACCESS); err != nil {
		return err
	}
	return f.openMemfd()
}

func (f *File) openMemfd() error {
	fd, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	f.File = os.NewFile(uintptr(fd), f.path)
	return nil
}

// lockOlder opens the file that has our name. It returns nil if there is none, or only a symbolic link.
func (f *File) lockOlder() (*os.File, error) {
	older, err := f.openAndLock(0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ELOOP) {
		return nil, nil
	}
	return older, err
}

func (f *File) openAndLock(flags int) (*os.File, error) {
	file, err := os.OpenFile(f.path, flags|os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, errInUse
	}
	if err != nil {
		return nil, err
	}
	isHeld := errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
	opened, _ := file.Stat()
	named, _ := os.Lstat(f.path) // another recording may have replaced it before we had the lock
	if isHeld || !os.SameFile(opened, named) {
		return nil, errors.Join(errInUse, file.Close())
	}
	return file, nil
}

// IsStream reports whether the output is a device or a pipe.
func (f *File) IsStream() bool { return f.stream }

// Publish gives the file its name.
func (f *File) Publish() error {
	if f.published {
		return nil
	}
	if err := f.as(f.moveToDisk); err != nil {
		return f.cannotWrite(err)
	}
	f.published = true
	return nil
}

// moveToDisk asks nothing of the memfd but its position and its bytes, since a device's policy refuses stat of one.
func (f *File) moveToDisk() error {
	length, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	onDisk, err := f.destination()
	if err != nil {
		return err
	}
	defer onDisk.Close()
	if _, err := io.Copy(onDisk, io.NewSectionReader(f.File, 0, length)); err != nil {
		return err
	}
	return unix.Dup3(int(onDisk.Fd()), int(f.Fd()), unix.O_CLOEXEC)
}

// destination returns the file that takes over from the memfd.
func (f *File) destination() (*os.File, error) {
	if f.given == nil {
		user, _ := unix.SetfsuidRetUid(-1) // which changes nothing, and tells whose rights we have
		return f.takeName(uint32(user))
	}
	if !f.stream {
		_ = f.given.Truncate(0) // if that is refused, a reader still stops at the length in the header
	}
	return f.given, nil
}

// takeName returns an empty, locked file at our path.
func (f *File) takeName(user uint32) (*os.File, error) {
	older, err := f.openAndLock(0)
	isLink := errors.Is(err, unix.ELOOP) // a device's policy refuses lstat of a link
	if err != nil && !isLink && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if older == nil && !isLink {
		return f.openAndLock(os.O_CREATE | os.O_EXCL)
	}
	if unix.Unlink(f.path) == nil {
		_ = older.Close() // a nil file is fine
		return f.openAndLock(os.O_CREATE | os.O_EXCL)
	}
	if older == nil {
		return nil, errors.New("it is a symbolic link, and cannot be removed")
	}
	if err := emptyOwnFile(older, user); err != nil {
		return nil, errors.Join(err, older.Close())
	}
	return older, nil
}

// emptyOwnFile truncates a file, unless that would change what someone else has under another name or as their own.
func emptyOwnFile(file *os.File, user uint32) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return err
	}
	switch {
	case stat.Mode&unix.S_IFMT != unix.S_IFREG:
		return errNotRegular
	case stat.Nlink != 1:
		return errors.New("it is a hard link, and cannot be removed")
	case stat.Uid != user:
		return fmt.Errorf("it belongs to user %d, and cannot be removed", stat.Uid)
	}
	return file.Truncate(0)
}

// Write words its errors as the other methods do.
func (f *File) Write(p []byte) (int, error) {
	if f.patience != 0 {
		_ = f.SetWriteDeadline(time.Now().Add(f.patience)) // a device that cannot be polled does not wait either
	}
	if err := f.checkWhole(); err != nil {
		return 0, err
	}
	n, err := f.File.Write(p)
	f.written += int64(n)
	if err != nil {
		err = fmt.Errorf("writing %s: %w", f.path, errors.Unwrap(err))
	}
	return n, err
}

// Close closes the file. One that was never published leaves nothing behind.
func (f *File) Close() error {
	_ = f.given.Close() // a nil or closed file is fine
	return errors.Join(f.checkWhole(), f.File.Close())
}

// checkWhole notices a file that was removed or cut under us. Writing to it would still succeed, and be lost.
func (f *File) checkWhole() error {
	if !f.published || f.stream || f.given != nil || f.isLost {
		return nil
	}
	var stat unix.Stat_t
	if unix.Fstat(int(f.Fd()), &stat) != nil {
		return nil // the write itself will tell
	}
	f.isLost = stat.Nlink == 0 || stat.Size < f.written
	switch {
	case stat.Nlink == 0:
		return fmt.Errorf("writing %s: it was removed or replaced during the recording", f.path)
	case f.isLost:
		return fmt.Errorf("writing %s: it was cut short during the recording", f.path)
	}
	return nil
}
