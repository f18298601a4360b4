package writer

import (
	"encoding/binary"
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

// A varintForm is what the varints of one length share. Addresses and times seldom change theirs.
type varintForm struct {
	least, count uint64 // its values; none for those that do not fit a word
	marks        uint64 // the top bits of its bytes
	length       byte
}

func formOf(v uint64) varintForm {
	length := protowire.SizeVarint(v)
	if length > 8 {
		return varintForm{}
	}
	least := uint64(1) << (7 * (length - 1)) &^ 1
	return varintForm{least, 1<<(7*length) - least, 0x8080808080808080 & (1<<(8*(length-1)) - 1), byte(length)}
}

// putAs spreads a value of a known form over a word, without a loop.
func (b *eventRoom) putAs(at byte, form *varintForm, v uint64) byte {
	v += v >> 28 * (1<<32 - 1<<28)
	v += v & 0x0fffc0000fffc000 * 3
	binary.LittleEndian.PutUint64(b[at:], v+v&0x3f803f803f803f80|form.marks)
	return at + form.length
}

const smallLimit = 1 << 21

// putSmall stores a value below smallLimit without a branch, since sizes and ids come in no order.
func (b *eventRoom) putSmall(at byte, v uint32) byte {
	second, third := (0x7f-v)>>31, (0x3fff-v)>>31
	v += v & 0x1fc000 * 3
	binary.LittleEndian.PutUint32(b[at:], v+v&0x3f80|second<<7|third<<15)
	return at + byte(1+second+third)
}
