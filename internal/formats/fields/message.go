package fields

import "google.golang.org/protobuf/encoding/protowire"

// A Message walks the fields of a protobuf message in place. The generated decoder would
// allocate for every event, and could not skip the ones that a report does not need.
type Message struct {
	Rest   []byte
	Number protowire.Number
	Value  uint64 // of a varint; else 0
	Bytes  []byte // of a length-delimited field; else nil
	Err    error
}

// Next moves to the next field. It returns false at the end, and on a fault, which it leaves in Err.
func (m *Message) Next() bool {
	if len(m.Rest) == 0 {
		return false
	}
	// Nearly every field has a one-byte tag, and then a varint or a one-byte length.
	if tag := m.Rest[0]; tag < 0x80 && tag >= 8 && len(m.Rest) > 1 {
		m.Number = protowire.Number(tag >> 3)
		switch kind, first := protowire.Type(tag&7), m.Rest[1]; {
		case kind == protowire.VarintType && first < 0x80:
			m.Value = uint64(first)
			m.Bytes = nil
			m.Rest = m.Rest[2:]
			return true
		case kind == protowire.VarintType:
			if value, n := protowire.ConsumeVarint(m.Rest[1:]); n > 0 {
				m.Value = value
				m.Bytes = nil
				m.Rest = m.Rest[1+n:]
				return true
			}
		case kind == protowire.BytesType && first < 0x80 && int(first)+2 <= len(m.Rest):
			m.Value = 0
			m.Bytes = m.Rest[2 : 2+first]
			m.Rest = m.Rest[2+first:]
			return true
		}
	}
	number, kind, n := protowire.ConsumeTag(m.Rest)
	if n > 0 {
		m.Rest = m.Rest[n:]
		m.Number = number
		m.Value = 0
		m.Bytes = nil
		switch kind {
		case protowire.VarintType:
			m.Value, n = protowire.ConsumeVarint(m.Rest)
		case protowire.BytesType:
			m.Bytes, n = protowire.ConsumeBytes(m.Rest)
		default:
			n = protowire.ConsumeFieldValue(number, kind, m.Rest)
		}
	}
	if n < 0 {
		m.Err, m.Rest = protowire.ParseError(n), nil
		return false
	}
	m.Rest = m.Rest[n:]
	return true
}

// Seek moves to the next field with that number.
func (m *Message) Seek(number protowire.Number) bool {
	for m.Next() {
		if m.Number == number {
			return true
		}
	}
	return false
}

// Nested returns a message's first length-delimited field with that number, or nil.
func Nested(message []byte, number protowire.Number) []byte {
	m := Message{Rest: message}
	if !m.Seek(number) {
		return nil
	}
	return m.Bytes
}

// Count returns how often a field occurs, so that a flood of empty messages can be refused before it is decoded.
func Count(message []byte, number protowire.Number) (count int) {
	for m := (Message{Rest: message}); m.Seek(number); {
		count++
	}
	return count
}
