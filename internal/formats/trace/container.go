package trace

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"

	"google.golang.org/protobuf/proto"

	"nativehook/internal/formats/fields"
	"nativehook/internal/formats/pb"
	"nativehook/internal/formats/pb/field"
)

// A file is one .htrace, as long as it was when it was opened. Only type and length of a
// raw section are taken from its headers, since stock writers get the rest wrong.
type file struct {
	// strays counts the batches before the recording record. hiprofilerd begins a new file before it tells
	// the plugin, so those still belong to the previous part. This part's first interval restates their totals.
	strays int

	path      string
	info      os.FileInfo
	size      int64 // once unpacked
	packed    bool
	unsealed  bool  // it is packed, and ends before the stream's checksum
	verified  bool  // a pass has checked its SHA-256, or is doing so
	resumeAt  int64 // where the next pass begins, for a file that is followed as it grows
	followed  bool
	config    *pb.NativeHookConfig // nil if the file has none
	recording *pb.Recording        // nil in a stock trace
	cut       bool                 // it ends inside a record, or short of its header's length
}

// An EmptyError is about a trace that has no nativehook record.
type EmptyError struct{ error }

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
		if !isBatch(name) {
			return nil
		}
		found = true
		extension := fields.Nested(data, field.BatchNativeHookDataExtension)
		recording := fields.Nested(extension, field.ExtensionRecording)
		switch {
		case recording != nil:
			f.recording = new(pb.Recording)
			return cmp.Or(proto.Unmarshal(recording, f.recording), errStop)
		case extension == nil && f.strays == 0:
			return errStop
		}
		f.strays++
		return nil
	})
	if f.strays > 0 && f.recording.GetPart() == 0 { // then they are no earlier part's
		f.recording, f.strays = nil, 0
	}
	switch {
	case err != nil:
		return nil, err
	case !found && f.config == nil && (f.cut || f.size == headerSize):
		return nil, EmptyError{fmt.Errorf("%s ends before its first nativehook record: it is cut, or recording has only just begun", path)}
	case !found && f.config == nil:
		return nil, EmptyError{fmt.Errorf("%s holds no nativehook data, only that of other plugins", path)}
	case f.recording.GetFormatVersion() > formatVersion:
		return nil, fmt.Errorf("%s has format %d, from nativehook %.40s; this build reads up to format %d",
			path, f.recording.FormatVersion, f.recording.RecorderVersion, formatVersion)
	}
	return f, nil
}

func isBatch(name []byte) bool { return string(name) == "nativehook" || string(name) == "hookdaemon" }

// eachBatch calls visit for every BatchNativeHookData, which is valid only during the call.
func (f *file) eachBatch(progress func(bytes int64), visit func(batch []byte) error) error {
	batches := 0
	return f.eachRecord(progress, func(name, data []byte) error {
		if !isBatch(name) {
			return nil
		}
		batches++
		if batches <= f.strays {
			return nil
		}
		return visit(data)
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
	header, _ := r.in.Peek(headerRead)
	if !bytes.HasPrefix(header, []byte(magic)) {
		return f.notATrace(header[:min(len(header), len(magic))])
	}
	if f.followed {
		r.skip(f.resumeAt)
		defer func() { f.resumeAt = r.offset }()
	}
	var check *verifier
	if f.recording != nil && !f.verified {
		check, f.verified = newVerifier(header, f.size), true
	}
	for counted := r.offset; ; counted = r.offset {
		record, err := r.next()
		if record == nil && err == nil {
			break
		}
		if err == nil && check != nil {
			err = check.add(record)
		}
		if err == nil {
			err = visitRecord(record[lengthBytes:], visit)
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
	if check == nil {
		return nil
	}
	if err := check.finish(); err != nil {
		return fmt.Errorf("%s is damaged: %w", f.path, err)
	}
	return nil
}

func (f *file) notATrace(start []byte) error {
	return fmt.Errorf("%s is not an .htrace trace: %s", f.path, describeStart(start))
}

func visitRecord(record []byte, visit func(name, data []byte) error) error {
	var name, data []byte
	f := fields.Message{Rest: record}
	for f.Next() {
		switch f.Number {
		case field.ProfilerPluginDataName:
			name = f.Bytes
		case field.ProfilerPluginDataData:
			data = f.Bytes
		}
	}
	if f.Err != nil {
		return f.Err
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
