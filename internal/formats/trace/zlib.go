package trace

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/zlib"
)

// zlibMark begins a compressed trace. It is the only one of zlib's that SmartPerf knows.
const zlibMark = "\x78\x9c"

// measure finds whether the file is compressed, and how many bytes of trace it holds.
func (f *file) measure() error {
	handle, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer handle.Close()
	var mark [len(zlibMark)]byte
	_, _ = handle.ReadAt(mark[:], 0) // a shorter file is no trace, as its reader will say
	f.size = f.info.Size()
	f.packed = string(mark[:]) == zlibMark
	if !f.packed {
		return nil
	}
	content, err := f.content(handle)
	if err != nil {
		return fmt.Errorf("%s is damaged: %w", f.path, err)
	}
	return f.measureUnpacked(bufio.NewReader(content))
}

func (f *file) measureUnpacked(content *bufio.Reader) (err error) {
	if start, err := content.Peek(len(magic)); err == nil && string(start) != magic {
		return f.notATrace(start)
	}
	limit := unpackedForAny + maxExpansion*f.info.Size()
	f.size, err = io.Copy(io.Discard, io.LimitReader(content, limit+1))
	f.unsealed = errors.Is(err, io.ErrUnexpectedEOF)
	switch {
	case err != nil && !f.unsealed:
		return fmt.Errorf("%s is damaged: after %d unpacked bytes: %w", f.path, f.size, err)
	case f.size > limit:
		return fmt.Errorf("%s unpacks to more than %d MiB, which is the limit for its size", f.path, limit>>20)
	}
	return nil
}

// content reads the trace from its start.
func (f *file) content(handle *os.File) (io.Reader, error) {
	whole := io.NewSectionReader(handle, 0, f.info.Size())
	if f.packed {
		return zlib.NewReader(whole)
	}
	return whole, nil
}
