// Package perfdata reads the perf.data files of Linux perf, hiperf and
// simpleperf, unwinds their samples, and turns them into a profile.
//
// A file is mapped, and its records are decoded in place. It is untrusted.
package perfdata

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"

	"nativehook/internal/formats/fields"
	"nativehook/internal/mapped"
)

var le = binary.LittleEndian

const (
	magic          = "PERFILE2"
	fileHeaderSize = 104
	pipeHeaderSize = 16
	gzipMark       = "\x1f\x8b"
)

// A piped or compressed recording is stored in a temporary file, of at most maxUnpacked bytes. So
// that a small file cannot take gigabytes, what it unpacks to is also held to a multiple of its size.
const (
	maxUnpacked    = 16 << 30
	unpackedForAny = 256 << 20
	maxExpansion   = 1024
	recordsForAny  = 1 << 20
	recordsPerByte = 2
)

// A recorder is the tool that wrote a file.
type recorder int

const (
	linuxPerf recorder = iota
	hiperf
	simpleperf
)

func (r recorder) String() string { return [...]string{"perf", "hiperf", "simpleperf"}[r] }

// A file is a perf.data whose header and features have been read.
type file struct {
	regions   []mapped.Region
	stored    int64 // its size before anything is unpacked
	image     []byte
	data      []byte // the records
	dataStart uint64
	recorder  recorder
	events    []*event
	byID      map[uint64]*event
	idCount   int
	features  map[int][]byte
	cut       bool // the file ends early
}

// withFile calls use on the file at path, or on stdin for "-", and adds the path to any error.
func withFile(path string, use func(*file) error) error {
	source, err := os.Stdin, error(nil)
	if path != "-" {
		source, err = os.Open(path)
		if err != nil {
			return err
		}
		defer source.Close()
	}
	f := &file{}
	defer f.close()
	fault := mapped.Guard(func() {
		err = f.open(source)
		if err == nil {
			err = use(f)
		}
	})
	if err := errors.Join(fault, err); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (f *file) close() {
	for i := range f.regions {
		f.regions[i].Close()
	}
}

// release gives back the pages read so far, so that a large file does not stay resident.
func (f *file) release() {
	for _, region := range f.regions {
		region.Release()
	}
}

func (f *file) open(source *os.File) error {
	image, err := f.load(source)
	if err != nil {
		return err
	}
	f.stored = int64(len(image))
	if !bytes.HasPrefix(image, []byte(gzipMark)) {
		return f.parse(image)
	}
	stream, err := gzip.NewReader(bytes.NewReader(image)) // hiperf record -z
	if err == nil {
		image, err = f.spillRecording(stream, f.unpackLimit())
	}
	if err != nil {
		return fmt.Errorf("unpacking it: %w", err)
	}
	return f.parse(image)
}

// load maps a regular file, or all that comes through a pipe.
func (f *file) load(source *os.File) ([]byte, error) {
	info, err := source.Stat()
	if err != nil {
		return nil, err
	}
	if info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0 {
		return f.spillRecording(source, maxUnpacked)
	}
	return f.mapFile(source)
}

func (f *file) unpackLimit() int64 { return min(maxUnpacked, unpackedForAny+maxExpansion*f.stored) }

// spillRecording is spill, but stops after the first bytes of a stream that is no recording.
func (f *file) spillRecording(stream io.Reader, limit int64) ([]byte, error) {
	buffered := bufio.NewReader(stream)
	start, _ := buffered.Peek(len(magic))
	if string(start) != magic && !bytes.HasPrefix(start, []byte(gzipMark)) {
		return start, nil
	}
	return f.spill(buffered, limit)
}

func (f *file) mapFile(source *os.File) ([]byte, error) {
	size, err := mapped.Size(source)
	if err != nil {
		return nil, err
	}
	region, err := mapped.Map(source, 0, size)
	f.regions = append(f.regions, region)
	return region.Bytes, err
}

// spill stores a stream in a nameless file and maps that, since it may not fit in memory.
// A stream that ends early gives what it has.
func (f *file) spill(stream io.Reader, limit int64) ([]byte, error) {
	spill, err := os.CreateTemp("", "nativehook-perf-")
	if err != nil {
		return nil, err
	}
	defer spill.Close()
	if err := os.Remove(spill.Name()); err != nil {
		return nil, err
	}
	size, err := io.Copy(spill, io.LimitReader(stream, limit+1))
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err
	}
	if size > limit {
		return nil, fmt.Errorf("it holds more than %d MiB, which is the limit for its size", limit>>20)
	}
	return f.mapFile(spill)
}

func (f *file) parse(image []byte) error {
	f.image = image
	f.byID = map[uint64]*event{}
	f.features = map[int][]byte{}
	r := fields.Reader{Rest: image}
	switch string(r.Bytes(8)) {
	case magic:
	case "2ELIFREP":
		return errors.New("big-endian recordings are not supported")
	default:
		return errors.New("not a perf.data file: it does not start with " + magic)
	}
	if r.U64() == pipeHeaderSize { // perf record -o -
		f.data, f.dataStart = r.Rest, pipeHeaderSize
		return f.parsePipeHeaders()
	}
	entrySize, attributes := r.U64(), f.section(&r)
	var dataSize uint64
	f.dataStart, dataSize = r.U64(), r.U64()
	r.Bytes(16) // event types, unused
	present := r.Bytes(32)
	f.data = fields.From(image, f.dataStart).Rest
	if r.Failed || attributes == nil || f.dataStart > uint64(len(image)) {
		return errors.New("its header is damaged or cut off")
	}
	if err := f.parseAttributes(attributes, entrySize); err != nil {
		return err
	}
	// A recorder that was killed leaves the size at 0, and writes no features.
	table := fields.Reader{Failed: true}
	if dataSize > 0 && dataSize <= uint64(len(f.data)) || dataSize == 0 && !startsWithRecord(f.data) {
		f.data, table = f.data[:dataSize], fields.From(f.data, dataSize)
	}
	for feature := range 8 * len(present) {
		if present[feature/8]>>(feature%8)&1 != 0 {
			f.addFeature(feature, f.section(&table))
		}
	}
	f.cut = f.cut || table.Failed
	return nil
}

// startsWithRecord tells a record's header from an entry of the feature table, whose top bytes are zero.
func startsWithRecord(data []byte) bool {
	return len(data) >= recordHeaderSize && le.Uint16(data[6:]) != 0
}

// section reads an offset and a size, and returns those bytes of the file, or nil.
func (f *file) section(r *fields.Reader) []byte {
	at := fields.From(f.image, r.U64())
	if contents := at.Bytes(r.U64()); !r.Failed {
		return contents
	}
	return nil
}

func (f *file) addFeature(feature int, contents []byte) {
	switch {
	case feature >= featureHiperfSymbols:
		f.recorder = hiperf
	case feature >= featureSimpleperfSymbols && feature <= featureLastOfSimpleperf:
		f.recorder = simpleperf
	}
	f.features[feature], f.cut = contents, f.cut || contents == nil
}

func (f *file) parseAttributes(entries []byte, entrySize uint64) error {
	if entrySize < minAttributeSize+16 || entrySize > uint64(len(entries)) {
		return fmt.Errorf("its %d bytes of event attributes hold no entry of the stated size %d", len(entries), entrySize)
	}
	for r := (fields.Reader{Rest: entries}); uint64(len(r.Rest)) >= entrySize; {
		if err := f.addEvent(r.Bytes(entrySize-16), f.section(&r)); err != nil {
			return err
		}
	}
	return nil
}

// parsePipeHeaders finds the attributes and features, which in a piped file are records.
func (f *file) parsePipeHeaders() error {
	err := f.scan(f.data, f.dataStart, func(rec record) error {
		r := fields.Reader{Rest: rec.body}
		switch rec.kind {
		case recordAttribute:
			size := fields.From(rec.body, 4)
			if attribute := r.Bytes(uint64(size.U32())); len(attribute) >= minAttributeSize {
				return f.addEvent(attribute, r.Rest)
			}
		case recordFeature:
			if feature := r.U64(); !r.Failed && feature < featureSimpleperfSymbols {
				f.addFeature(int(feature), r.Rest)
			}
		}
		return nil
	})
	if err == nil && len(f.events) == 0 {
		return errors.New("it describes no event")
	}
	return err
}
