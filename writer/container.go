package writer

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/formats/pb/field"
)

// The names of the records in a trace.
const (
	DataRecord   = "nativehook"
	ConfigRecord = "nativehook_config"
	memoryRecord = "memory-plugin"
)

// A Sink stores the records of a trace.
type Sink interface {
	WriteRecord(name string, data []byte) error
	Close() error
}

const (
	headerBytes = 1024
	// SmartPerf reads no further than the header's length, so until the file is
	// finished that has to be too large.
	unfinishedLength = 1 << 40
)

// Offsets in the header.
const lengthAt, versionAt, segmentsAt, digestAt, clocksAt, durationAt = 8, 16, 20, 24, 60, 244

// container frames records as an .htrace file, which loads whenever it is cut off.
type container struct {
	file             *File
	header           [headerBytes]byte
	length, reserved int64
	records          uint32
	digest           hash.Hash
	began            int64
	prefix           []byte
	failed           bool
}

// Now reads a Linux clock, in ns.
func Now(clock int32) int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(clock, &now) // a clock that this kernel lacks reads 0, as it does in the client
	return now.Nano()
}

// NewContainer starts an .htrace file whose events are timed by this clock.
func NewContainer(file *File, clock int32) (Sink, error) {
	c := &container{file: file, header: newHeader(clock), length: headerBytes, digest: sha256.New(), began: Now(unix.CLOCK_BOOTTIME)}
	_, err := file.Write(c.header[:])
	return c, err
}

func newHeader(clock int32) (header [headerBytes]byte) {
	copy(header[:], "OHOSPROF")
	binary.LittleEndian.PutUint64(header[lengthAt:], unfinishedLength)
	binary.LittleEndian.PutUint32(header[versionAt:], 0x10000)
	// SmartPerf takes every event for realtime, so the events' clock goes in that slot.
	for i, id := range []int32{unix.CLOCK_BOOTTIME, clock, unix.CLOCK_REALTIME_COARSE, unix.CLOCK_MONOTONIC, unix.CLOCK_MONOTONIC_COARSE, unix.CLOCK_MONOTONIC_RAW} {
		binary.LittleEndian.PutUint64(header[clocksAt+8*i:], uint64(Now(id)))
	}
	return header
}

// AppendRecordPrefix appends a ProfilerPluginData up to its data, which has this length and is to follow.
func AppendRecordPrefix(b []byte, name string, dataLength int) []byte {
	now := uint64(Now(unix.CLOCK_REALTIME))
	b = appendString(b, field.ProfilerPluginDataName, name)
	b = appendUint(appendUint(b, field.ProfilerPluginDataTvSec, now/1e9), field.ProfilerPluginDataTvNsec, max(1, now%1e9))
	b = appendString(b, field.ProfilerPluginDataVersion, "1.02")
	return protowire.AppendVarint(protowire.AppendTag(b, field.ProfilerPluginDataData, protowire.BytesType), uint64(dataLength))
}

// framing returns all of a record that comes before its data, reusing b.
func framing(b []byte, name string, data []byte) []byte {
	b = AppendRecordPrefix(append(b[:0], 0, 0, 0, 0), name, len(data))
	binary.LittleEndian.PutUint32(b, uint32(len(b)-4+len(data)))
	return b
}

func (c *container) WriteRecord(name string, data []byte) error {
	c.prefix = framing(c.prefix, name, data)
	c.reserve(c.length + int64(len(c.prefix)+len(data)))
	for _, part := range [][]byte{c.prefix, data} {
		if _, err := c.file.Write(part); err != nil {
			c.failed = true
			return err
		}
	}
	c.digest.Write(c.prefix)
	c.digest.Write(data)
	c.length += int64(len(c.prefix) + len(data))
	c.records++
	return nil
}

// reserve allocates a large file's blocks ahead, which takes a third off the cost of writing them.
func (c *container) reserve(end int64) {
	const step, from = 4 << 20, 16 << 20
	if end > max(c.reserved, from) && !c.file.stream {
		c.reserved = end + step
		_ = unix.Fallocate(int(c.file.Fd()), unix.FALLOC_FL_KEEP_SIZE, c.length, c.reserved-c.length) // the write will tell of a full disk
	}
}

// digestBatch is the last record of a file whose header cannot be given the hash of its records.
func digestBatch(digest hash.Hash) []byte {
	extension := protowire.AppendBytes(protowire.AppendTag(nil, field.ExtensionDigest, protowire.BytesType), digest.Sum(nil))
	return protowire.AppendBytes(protowire.AppendTag(nil, field.BatchNativeHookDataExtension, protowire.BytesType), extension)
}

func (c *container) Close() error {
	if c.file.stream && c.failed {
		return c.file.Close()
	}
	if c.file.stream {
		return errors.Join(c.WriteRecord(DataRecord, digestBatch(c.digest)), c.file.Close())
	}
	if c.failed || c.reserved != 0 {
		_ = c.file.Truncate(c.length) // a reader stops at half a record anyway, and sees no reserved block
	}
	binary.LittleEndian.PutUint64(c.header[lengthAt:], uint64(c.length))
	binary.LittleEndian.PutUint32(c.header[segmentsAt:], 2*c.records)
	copy(c.header[digestAt:], c.digest.Sum(nil))
	binary.LittleEndian.PutUint64(c.header[durationAt:], uint64(Now(unix.CLOCK_BOOTTIME)-c.began))
	_, err := c.file.WriteAt(c.header[:], 0)
	return errors.Join(err, c.file.Close())
}
