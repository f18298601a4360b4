// Package fields reads little-endian structures and protobuf messages from untrusted bytes.
package fields

import (
	"bytes"
	"encoding/binary"
)

// A Reader takes fields from the front of its bytes. Once a field does not fit,
// it yields zeros, so a caller checks Failed once for a whole structure.
type Reader struct {
	Rest   []byte
	Failed bool
}

// From returns a Reader of the bytes from offset on.
func From(data []byte, offset uint64) Reader {
	r := Reader{Rest: data}
	r.Bytes(offset)
	return r
}

// Fail marks the structure as damaged.
func (r *Reader) Fail() { r.Rest, r.Failed = nil, true }

// Bytes takes size bytes, without copying them.
func (r *Reader) Bytes(size uint64) []byte { return r.Array(size, 1) }

// Array takes the bytes of count items of one size.
func (r *Reader) Array(count, size uint64) []byte {
	if size > 0 && count > uint64(len(r.Rest))/size {
		r.Fail()
		return nil
	}
	taken := r.Rest[: count*size : count*size]
	r.Rest = r.Rest[count*size:]
	return taken
}

// U32 takes four bytes.
func (r *Reader) U32() uint32 {
	if field := r.Bytes(4); field != nil {
		return binary.LittleEndian.Uint32(field)
	}
	return 0
}

// U64 takes eight bytes.
func (r *Reader) U64() uint64 {
	if field := r.Bytes(8); field != nil {
		return binary.LittleEndian.Uint64(field)
	}
	return 0
}

// Terminated takes text and the zero byte that ends it.
func (r *Reader) Terminated() []byte {
	text, rest, ended := bytes.Cut(r.Rest, []byte{0})
	r.Rest = rest
	if !ended {
		r.Fail()
		return nil
	}
	return text
}

// Times yields count times, but stops at a failure, so that a false count costs nothing.
func (r *Reader) Times(count uint64) func(func() bool) {
	return func(yield func() bool) {
		for ; count > 0 && !r.Failed && yield(); count-- {
		}
	}
}
