package trace

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

// The layout of a section: a header, and then records that each begin with their length.
const (
	magic          = "OHOSPROF"
	headerLengthAt = 8
	headerDigestAt = 24
	headerTypeAt   = 56
	headerRead     = 60 // how much of a header we look at
	headerSize     = 1024
	lengthBytes    = 4
)

// A recordReader splits a file into records.
type recordReader struct {
	*file
	content       io.Reader
	in            *bufio.Reader
	start, offset int64 // of the latest record, and of what follows it
	record        []byte
}

// skip leaves any error to the next read.
func (r *recordReader) skip(bytes int64) {
	r.offset += bytes
	if seeker, ok := r.content.(io.Seeker); ok {
		_, _ = seeker.Seek(r.offset, io.SeekStart)
		r.in.Reset(r.content)
	} else {
		_, _ = io.CopyN(io.Discard, r.in, bytes)
	}
}

func (r *recordReader) left() int64 { return r.size - r.offset }

// next returns the next record with its length, or nil after the last whole one.
func (r *recordReader) next() ([]byte, error) {
	for r.left() > 0 {
		r.start = r.offset
		head, err := r.in.Peek(int(min(r.left(), headerRead)))
		if err != nil {
			return nil, err
		}
		if bytes.HasPrefix(head, []byte(magic)) {
			r.enterSection(head)
			continue
		}
		length := int64(lengthBytes)
		if len(head) >= lengthBytes {
			length += int64(binary.LittleEndian.Uint32(head))
		}
		empty := length == lengthBytes // a stock service that was killed leaves zeros after its last record
		if empty || length > r.left() {
			r.cut = true
			break
		}
		if length > maxRecordBytes {
			return nil, fmt.Errorf("it has %d bytes, and the limit is %d MiB", length, maxRecordBytes>>20)
		}
		r.record = slices.Grow(r.record[:0], int(length))[:length]
		r.offset += length
		_, err = io.ReadFull(r.in, r.record)
		return r.record, err
	}
	return nil, nil
}

// enterSection moves to a section's first record, or past a section that holds another tool's raw file.
func (r *recordReader) enterSection(header []byte) {
	if r.left() < headerSize {
		r.cut = true
		r.skip(r.left())
		return
	}
	length := binary.LittleEndian.Uint64(header[headerLengthAt:])
	if raw := binary.LittleEndian.Uint32(header[headerTypeAt:]) != 0; raw {
		r.skip(int64(min(max(length, headerSize), uint64(r.left()))))
		return
	}
	// A stock writer that is killed early leaves the length at that of the header alone.
	neverUpdated := length == headerSize && r.left() > headerSize && r.offset == 0
	r.cut = r.cut || length > uint64(r.left()) || neverUpdated
	r.skip(headerSize)
}
