package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// The modes of new files, before the umask.
const (
	sharedMode  = 0o666 // reports
	privateMode = 0o600 // copies of recordings
)

// writeOutput sends what write produces to a file, or to stdout if path is "" or "-".
// An older file is replaced only by a whole new one, so it may also be an input.
func writeOutput(path string, mode fs.FileMode, write func(io.Writer) error) error {
	if path == "" || path == "-" {
		return writeBuffered(os.Stdout, write)
	}
	// A name such as /dev/stdout stands for a file that is open already, which a new one would not replace.
	inherited := strings.HasPrefix(path, "/dev/std") || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/")
	older, err := os.Stat(path)
	if inherited || err == nil && !older.Mode().IsRegular() {
		err = writeInPlace(path, write)
	} else {
		err = replaceFile(path, mode, older, write)
	}
	if cause := new(*fs.PathError); errors.As(err, cause) && isUnfinished((*cause).Path) {
		return fmt.Errorf("cannot write %s: %w", path, (*cause).Err)
	}
	return err
}

// checkWritable finds out beforehand whether writeOutput could write a file, and leaves an older one as it is.
func checkWritable(path string) error {
	untouched := errors.New("only a trial")
	if err := writeOutput(path, privateMode, func(io.Writer) error { return untouched }); !errors.Is(err, untouched) {
		return err
	}
	return nil
}

func writeBuffered(file *os.File, write func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(file, 64<<10)
	if err := write(buffered); err != nil {
		return err
	}
	return buffered.Flush()
}

func writeInPlace(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	return errors.Join(writeBuffered(file, write), file.Close())
}

const unfinishedPrefix = ".nativehook-"

func isUnfinished(path string) bool { return strings.HasPrefix(filepath.Base(path), unfinishedPrefix) }

// replaceFile writes beside the older file, which may be nil, and takes its name and mode at the end.
func replaceFile(path string, mode fs.FileMode, older fs.FileInfo, write func(io.Writer) error) error {
	if older != nil {
		writable, err := os.OpenFile(path, os.O_WRONLY, 0) // a rename would not ask
		if err != nil {
			return err
		}
		_ = writable.Close()
		mode = older.Mode().Perm()
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	unfinished := filepath.Join(filepath.Dir(path), fmt.Sprint(unfinishedPrefix, rand.Uint64()))
	file, err := os.OpenFile(unfinished, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer os.Remove(unfinished)
	if err := errors.Join(writeBuffered(file, write), file.Close()); err != nil {
		return err
	}
	return os.Rename(unfinished, path)
}
