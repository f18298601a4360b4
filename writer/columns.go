package writer

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"
)

// columns is a message of parallel lists, encoded a row at a time. They are most of our
// extension, and as generated messages would take several times the memory.
type columns struct {
	packed  [8][]byte // by field, from 1
	strings []byte    // whole fields
}

// add appends a value to each of the first fields.
func (c *columns) add(values ...uint64) {
	for i, value := range values {
		c.packed[i] = binary.AppendUvarint(c.packed[i], value)
	}
}

func (c *columns) addTo(number protowire.Number, value uint64) {
	c.packed[number-1] = binary.AppendUvarint(c.packed[number-1], value)
}

func (c *columns) addString(number protowire.Number, value string) {
	c.strings = protowire.AppendTag(c.strings, number, protowire.BytesType)
	c.strings = protowire.AppendString(c.strings, value)
}

// moveTo appends the message as a field, unless it has no row, and starts again.
func (c *columns) moveTo(b []byte, number byte) []byte {
	if len(c.packed[0]) == 0 {
		return b
	}
	b, start := openField(b, number)
	for i, column := range c.packed {
		b = appendString(b, protowire.Number(i+1), column)
		c.packed[i] = column[:0]
	}
	b = append(b, c.strings...)
	c.strings = c.strings[:0]
	return closeField(b, start)
}
