package trace

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"google.golang.org/protobuf/proto"

	"nativehook/internal/formats/pb"
)

const (
	magic          = "OHOSPROF"
	headerSize     = 1024
	maxRecordBytes = 256 << 20 // SmartPerf's limit too
)

// A file is one .htrace, as long as it was when it was opened. Only type and length of a
// raw section are taken from its headers, since stock writers get the rest wrong.
type file struct {
	path      string
	info      os.FileInfo
	size      int64 // once unpacked
	packed    bool
	config    *pb.NativeHookConfig // nil if the file has none
	recording *pb.Recording        // nil in a stock trace
	cut       bool                 // it ends inside a record, or short of its header's length
}

// errStop ends a walk early.
var errStop = errors.New("stop")

// inspect reads a file up to its first batch, to learn who wrote it and in what mode.
func inspect(path string) (*file, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	f := &file{path: path, info: info}
	if err := f.measure(); err != nil {
		return nil, err
	}
	found := false
	err = f.eachRecord(nil, func(name, data []byte) error {
		if string(name) == "nativehook_config" && f.config == nil {
			f.config = new(pb.NativeHookConfig)
			if len(data) > 1<<20 || proto.Unmarshal(data, f.config) != nil {
				return errors.New("the config cannot be decoded")
			}
		}
		if found = isBatch(name); !found {
			return nil
		}
		if recording := subfield(subfield(data, batchExtension), extensionRecording); recording != nil {
			f.recording = new(pb.Recording)
			if err := proto.Unmarshal(recording, f.recording); err != nil {
				return err
			}
		}
		return errStop
	})
	switch {
	case err != nil:
		return nil, err
	case !found && f.config == nil && (f.cut || f.size == headerSize):
		return nil, fmt.Errorf("%s ends before its first nativehook record: it is cut, or recording has only just begun", path)
	case !found && f.config == nil:
		return nil, fmt.Errorf("%s holds no nativehook data, only that of other plugins", path)
	case f.recording.GetFormatVersion() > formatVersion:
		return nil, fmt.Errorf("%s has format %d, from nativehook %.40s; this build reads up to format %d",
			path, f.recording.FormatVersion, f.recording.RecorderVersion, formatVersion)
	}
	return f, nil
}

func isBatch(name []byte) bool { return string(name) == "nativehook" || string(name) == "hookdaemon" }

// eachBatch calls visit for every BatchNativeHookData, which is valid only during the call.
func (f *file) eachBatch(progress func(bytes int64), visit func(batch []byte) error) error {
	return f.eachRecord(progress, func(name, data []byte) error {
		if isBatch(name) {
			return visit(data)
		}
		return nil
	})
}

func (f *file) eachRecord(progress func(bytes int64), visit func(name, data []byte) error) error {
	handle, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer handle.Close()
	content, err := f.content(handle)
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	r := recordReader{file: f, content: content, in: bufio.NewReader(content)}
	if start, _ := r.in.Peek(len(magic)); string(start) != magic {
		return fmt.Errorf("%s is not an .htrace trace: %s", f.path, describeStart(start))
	}
	for counted := int64(0); ; counted = r.offset {
		record, err := r.next()
		if record == nil && err == nil {
			return nil
		}
		if err == nil {
			err = visitRecord(record, visit)
		}
		if errors.Is(err, errStop) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s is damaged in the record at byte %d: %w", f.path, r.start, err)
		}
		if progress != nil {
			progress(r.offset - counted)
		}
	}
}

func visitRecord(record []byte, visit func(name, data []byte) error) error {
	var name, data []byte
	f := fields{rest: record}
	for f.next() {
		switch f.number {
		case pluginName:
			name = f.bytes
		case pluginData:
			data = f.bytes
		}
	}
	if f.err != nil {
		return f.err
	}
	return visit(name, data)
}

func describeStart(start []byte) string {
	for prefix, description := range map[string]string{
		"PERFILE2": "it is a perf.data file, which nativehook perf reads",
		"\x1f\x8b": "it is compressed with gzip; unpack it first",
		"PK\x03":   "it is a zip archive; unpack it first",
		"\x7fELF":  "it is a program; run it with nativehook record",
		"malloc;":  "it is text output; record with --format htrace",
		"events {": "it is textproto output; record with --format htrace",
	} {
		if bytes.HasPrefix(start, []byte(prefix)) {
			return description
		}
	}
	if len(start) == 0 {
		return "it is empty"
	}
	return fmt.Sprintf("it starts with %q, not %q", start, magic)
}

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

// next returns the next record, or nil after the last whole one.
func (r *recordReader) next() ([]byte, error) {
	for r.left() > 0 {
		r.start = r.offset
		head, err := r.in.Peek(int(min(r.left(), 60)))
		if err != nil {
			return nil, err
		}
		if bytes.HasPrefix(head, []byte(magic)) {
			r.enterSection(head)
			continue
		}
		// A stock service that was killed leaves zeros after its last record.
		if len(head) < 4 || binary.LittleEndian.Uint32(head) == 0 || int64(binary.LittleEndian.Uint32(head)) > r.left()-4 {
			r.cut = true
			break
		}
		length := int64(binary.LittleEndian.Uint32(head)) + 4
		if length > maxRecordBytes {
			return nil, fmt.Errorf("it has %d bytes, and the limit is %d MiB", length, maxRecordBytes>>20)
		}
		r.record, r.offset = slices.Grow(r.record[:0], int(length))[:length], r.offset+length
		_, err = io.ReadFull(r.in, r.record)
		return r.record[4:], err
	}
	return nil, nil
}

// enterSection moves to a section's first record, or past a section that holds another tool's raw file.
func (r *recordReader) enterSection(header []byte) {
	skip := uint64(headerSize)
	if r.left() >= headerSize {
		length := binary.LittleEndian.Uint64(header[8:])
		if binary.LittleEndian.Uint32(header[56:]) != 0 {
			r.skip(int64(min(max(length, skip), uint64(r.left()))))
			return
		}
		// A stock writer that is killed early leaves the length at that of the header alone.
		r.cut = r.cut || length > uint64(r.left()) || length == headerSize && r.left() > headerSize && r.offset == 0
	}
	r.cut = r.cut || r.left() < headerSize
	r.skip(min(headerSize, r.left()))
}
