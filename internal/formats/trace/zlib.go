package trace

import (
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
	if f.size, f.packed = f.info.Size(), string(mark[:]) == zlibMark; !f.packed {
		return nil
	}
	content, err := f.content(handle)
	if err == nil {
		f.size, err = io.Copy(io.Discard, content)
	}
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) { // that one is only cut off
		return fmt.Errorf("%s is damaged: after %d unpacked bytes: %w", f.path, f.size, err)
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
