package unwind

import (
	"encoding/binary"

	"nativehook/elf"
)

// A cursor reads DWARF's encodings. Past the end it yields zeros and sets failed.
type cursor struct {
	rest     []byte
	address  uint64 // the ELF address of rest[0]
	wordSize int
	failed   bool
}

func newCursor(span elf.Span, offset uint64, wordSize int) cursor {
	c := cursor{rest: span.Bytes, address: span.Address, wordSize: wordSize}
	c.take(offset)
	return c
}

func (c *cursor) take(size uint64) []byte {
	if size > uint64(len(c.rest)) {
		c.rest, c.failed = nil, true
		return nil
	}
	taken := c.rest[:size]
	c.rest, c.address = c.rest[size:], c.address+size
	return taken
}

// split takes the next size bytes as a cursor of their own.
func (c *cursor) split(size uint64) cursor {
	address := c.address
	rest := c.take(size)
	return cursor{rest, address, c.wordSize, c.failed}
}

func (c *cursor) byte() byte { return byte(c.unsigned(1)) }

func (c *cursor) unsigned(size int) (value uint64) {
	for i, b := range c.take(uint64(size)) {
		value |= uint64(b) << (8 * i)
	}
	return value
}

func (c *cursor) signed(size int) uint64 {
	shift := 64 - 8*size
	return uint64(int64(c.unsigned(size)<<shift) >> shift)
}

func (c *cursor) uleb() uint64 {
	value, size := binary.Uvarint(c.rest)
	if size <= 0 {
		c.rest, c.failed = nil, true
		return 0
	}
	c.take(uint64(size))
	return value
}

func (c *cursor) sleb() int64 {
	var value int64
	for shift := 0; shift < 70; shift += 7 {
		b := c.byte()
		value |= int64(b&0x7f) << shift
		if b&0x80 == 0 {
			return value | -int64(b&0x40)<<shift
		}
	}
	c.rest, c.failed = nil, true
	return 0
}

// pointer reads a value in a DW_EH_PE encoding. It does not follow an indirect
// one, since only personality routines have those.
func (c *cursor) pointer(encoding byte) (value uint64) {
	const omitted, absolute, pcRelative = 0xff, 0x00, 0x10
	if encoding == omitted {
		return 0
	}
	place := c.address
	switch format := encoding & 0x0f; format {
	case 0:
		value = c.unsigned(c.wordSize)
	case 1:
		value = c.uleb()
	case 2, 3, 4:
		value = c.unsigned(1 << (format - 1))
	case 9:
		value = uint64(c.sleb())
	case 10, 11, 12:
		value = c.signed(1 << (format - 9))
	default:
		c.failed = true
	}
	switch encoding & 0x70 {
	case absolute:
	case pcRelative:
		value += place
	default:
		c.failed = true
	}
	if c.wordSize == 4 {
		return value & 0xffffffff
	}
	return value
}
