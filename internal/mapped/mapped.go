// Package mapped reads files through mmap, and survives their truncation.
package mapped

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime/debug"
	"syscall"

	"github.com/edsrzf/mmap-go"
)

// errTruncated reports a read of mapped memory that its file no longer backs.
var errTruncated = errors.New("the file was truncated while it was being read")

// Open opens a file for reading. Unlike os.Open, it does not wait on a FIFO.
func Open(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
}

// Size returns the size of f, which has to be a regular file.
func Size(f *os.File) (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, errors.New("not a regular file")
	}
	return info.Size(), nil
}

// A Region is a read-only view of part of a file. It outlives the descriptor.
type Region struct {
	Bytes []byte
	pages mmap.MMap // Bytes, from an aligned offset
}

// Map maps size bytes of f from offset, which need not be aligned.
func Map(f *os.File, offset, size int64) (Region, error) {
	if size == 0 {
		return Region{}, nil
	}
	const alignment = 64 << 10 // what Windows asks for, and a multiple of every page size
	slack := offset % max(alignment, int64(os.Getpagesize()))
	if size > math.MaxInt-slack {
		return Region{}, fmt.Errorf("%d bytes do not fit in this machine's address space", size)
	}
	pages, err := mmap.MapRegion(f, int(size+slack), mmap.RDONLY, 0, offset-slack)
	if err != nil {
		return Region{}, fmt.Errorf("mmap: %w", err)
	}
	return Region{pages[slack:], pages}, nil
}

// Release takes the pages read so far out of the resident set. They stay readable.
func (r Region) Release() {
	if r.pages != nil {
		release(r.pages)
	}
}

// Close ends the mapping.
func (r *Region) Close() {
	if r.pages != nil {
		_ = r.pages.Unmap() // fails only for memory that Map did not return
	}
	*r = Region{}
}

// Guard runs read, and returns errTruncated where a fault would have killed the
// process. Any other panic passes through.
func Guard(read func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = errTruncated
		default:
			panic(cause)
		}
	}()
	read()
	return nil
}

// ReadFile returns a copy of a regular file, and refuses one of more than limit bytes unread.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := Size(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if size > limit {
		return nil, fmt.Errorf("%s has %d bytes; the limit is %d", path, size, limit)
	}
	return io.ReadAll(io.LimitReader(f, limit))
}
