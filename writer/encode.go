package writer

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// The fields of NativeHookData.
const (
	allocEvent      = 3
	freeEvent       = 4
	mmapEvent       = 5
	munmapEvent     = 6
	tagEvent        = 7
	filePathMap     = 8
	symbolMap       = 9
	threadNameMap   = 10
	mapsInfo        = 11
	symbolTable     = 12
	frameMap        = 13
	stackMap        = 14
	statisticsEvent = 15
)

// appendUint leaves out zero, as proto3 does.
func appendUint(b []byte, field protowire.Number, value uint64) []byte {
	if value == 0 {
		return b
	}
	return binary.AppendUvarint(binary.AppendUvarint(b, uint64(field)<<3), value)
}

func appendFlag(b []byte, field protowire.Number, value bool) []byte {
	return appendUint(b, field, protowire.EncodeBool(value))
}

func appendString[T string | []byte](b []byte, field protowire.Number, value T) []byte {
	if len(value) == 0 {
		return b
	}
	return append(binary.AppendUvarint(protowire.AppendTag(b, field, protowire.BytesType), uint64(len(value))), value...)
}

// openField starts a length-delimited field below number 16. Most are short, so it
// leaves one byte for the length, and closeField makes more room if need be.
func openField(b []byte, field byte) (_ []byte, start int) {
	return append(b, field<<3|byte(protowire.BytesType), 0), len(b) + 2
}

func closeField(b []byte, start int) []byte {
	if length := len(b) - start; length < 0x80 {
		b[start-1] = byte(length)
		return b
	}
	return widenLength(b, start)
}

func widenLength(b []byte, start int) []byte {
	var length [binary.MaxVarintLen64]byte
	return slices.Replace(b, start-1, start, binary.AppendUvarint(length[:0], uint64(len(b)-start))...)
}

// A message is a NativeHookData that is being appended to a batch.
type message struct{ outer, inner int }

// openMessage starts a NativeHookData and its event. Definitions have time 0.
func openMessage(b []byte, time int64, event byte) ([]byte, message) {
	var m message
	b, m.outer = openField(b, 1)
	b = appendUint(appendUint(b, 1, uint64(time)/1e9), 2, uint64(time)%1e9)
	b, m.inner = openField(b, event)
	return b, m
}

func (m message) close(b []byte) []byte { return closeField(closeField(b, m.inner), m.outer) }

// eventRoom is space for an event of under 128 bytes. It is so large that no store at
// an offset of one byte needs a bounds check.
type eventRoom [256 + 32]byte

// shortBytes can be copied in one go.
type shortBytes struct {
	bytes  [32]byte
	length byte
}

func short(b []byte) (s shortBytes) {
	s.length = byte(copy(s.bytes[:], b))
	return s
}

func (b *eventRoom) put(at byte, s *shortBytes) byte {
	*(*[32]byte)(b[at:]) = s.bytes
	return at + s.length
}

func (b *eventRoom) putVarint(at byte, v uint64) byte { return at + byte(binary.PutUvarint(b[at:], v)) }

// spread gives each 7 bits of a value below 2^56 a byte, without a loop.
func spread(v uint64) uint64 {
	v = v&0xfffffff | v>>28<<32
	v = v&0x00003fff00003fff | v&0x0fffc0000fffc000<<2
	return v&0x007f007f007f007f | v&0x3f803f803f803f80<<1
}

// putWord stores a value that has been spread, as a varint.
func (b *eventRoom) putWord(at byte, v uint64) byte {
	last := uint(bits.Len64(v|1)-1) & 56 // where its last byte starts, in bits
	binary.LittleEndian.PutUint64(b[at:], v|0x8080808080808080&(1<<last-1))
	return at + byte(last/8) + 1
}

// putSmall stores a value below 2^14 as a varint.
func (b *eventRoom) putSmall(at byte, v uint16) byte {
	more := (v>>7 + 0x7f) & 0x80
	binary.LittleEndian.PutUint16(b[at:], v&0x7f|more|v>>7<<8)
	return at + 1 + byte(more>>7)
}
