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
