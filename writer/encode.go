package writer

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/formats/pb/field"
)

// appendUint leaves out zero, as proto3 does.
func appendUint(b []byte, number protowire.Number, value uint64) []byte {
	if value == 0 {
		return b
	}
	b = binary.AppendUvarint(b, uint64(number)<<3)
	return binary.AppendUvarint(b, value)
}

func appendFlag(b []byte, number protowire.Number, value bool) []byte {
	return appendUint(b, number, protowire.EncodeBool(value))
}

func appendString[T string | []byte](b []byte, number protowire.Number, value T) []byte {
	if len(value) == 0 {
		return b
	}
	b = protowire.AppendTag(b, number, protowire.BytesType)
	b = binary.AppendUvarint(b, uint64(len(value)))
	return append(b, value...)
}

// openField starts a length-delimited field below number 16. Most are short, so it
// leaves one byte for the length, and closeField makes more room if need be.
func openField(b []byte, number byte) (_ []byte, start int) {
	return append(b, number<<3|byte(protowire.BytesType), 0), len(b) + 2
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
	b, m.outer = openField(b, field.BatchNativeHookDataEvents)
	b = appendUint(b, field.NativeHookDataTvSec, uint64(time)/1e9)
	b = appendUint(b, field.NativeHookDataTvNsec, uint64(time)%1e9)
	b, m.inner = openField(b, event)
	return b, m
}

func (m message) close(b []byte) []byte { return closeField(closeField(b, m.inner), m.outer) }
