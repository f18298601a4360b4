package writer

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"
)

// The fields of internal/formats/pb/extension.proto that are written as columns.
const (
	framesField    = 5
	nodesField     = 6
	sitesField     = 7
	intervalsField = 8
	siteRowsField  = 7 // of an Interval

	siteTagField      = 5
	siteExpandedField = 6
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

func (c *columns) addTo(field int, value uint64) {
	c.packed[field-1] = binary.AppendUvarint(c.packed[field-1], value)
}

func (c *columns) addString(field protowire.Number, value string) {
	c.strings = protowire.AppendString(protowire.AppendTag(c.strings, field, protowire.BytesType), value)
}

// moveTo appends the message as a field, unless it has no row, and starts again.
func (c *columns) moveTo(b []byte, field byte) []byte {
	if len(c.packed[0]) == 0 {
		return b
	}
	b, start := openField(b, field)
	for i, column := range c.packed {
		b, c.packed[i] = appendString(b, protowire.Number(i+1), column), column[:0]
	}
	b, c.strings = append(b, c.strings...), c.strings[:0]
	return closeField(b, start)
}
