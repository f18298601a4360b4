package writer

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"
)

// This file stores protobuf's varints with no loop and no bounds check, for heapevents.go.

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
