package trace

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// fields walks a protobuf message in place. The generated decoder would allocate for
// every event, and could not skip the ones that a report does not need.
type fields struct {
	rest   []byte
	number protowire.Number
	value  uint64 // of a varint; else 0
	bytes  []byte // of a length-delimited field; else nil
	err    error
}

// next moves to the next field. It returns false at the end, and on a fault, which it leaves in err.
func (f *fields) next() bool {
	if len(f.rest) == 0 {
		return false
	}
	// Nearly every field has a one-byte tag, and then a varint or a one-byte length.
	if tag := f.rest[0]; tag < 0x80 && tag >= 8 && len(f.rest) > 1 {
		f.number = protowire.Number(tag >> 3)
		switch kind, first := protowire.Type(tag&7), f.rest[1]; {
		case kind == protowire.VarintType && first < 0x80:
			f.value, f.bytes, f.rest = uint64(first), nil, f.rest[2:]
			return true
		case kind == protowire.VarintType:
			if value, n := protowire.ConsumeVarint(f.rest[1:]); n > 0 {
				f.value, f.bytes, f.rest = value, nil, f.rest[1+n:]
				return true
			}
		case kind == protowire.BytesType && first < 0x80 && int(first)+2 <= len(f.rest):
			f.value, f.bytes, f.rest = 0, f.rest[2:2+first], f.rest[2+first:]
			return true
		}
	}
	number, kind, n := protowire.ConsumeTag(f.rest)
	if n > 0 {
		f.rest, f.number, f.value, f.bytes = f.rest[n:], number, 0, nil
		switch kind {
		case protowire.VarintType:
			f.value, n = protowire.ConsumeVarint(f.rest)
		case protowire.BytesType:
			f.bytes, n = protowire.ConsumeBytes(f.rest)
		default:
			n = protowire.ConsumeFieldValue(number, kind, f.rest)
		}
	}
	if n < 0 {
		f.err, f.rest = protowire.ParseError(n), nil
		return false
	}
	f.rest = f.rest[n:]
	return true
}

// Field numbers, from trace.proto.
const (
	pluginName     = 1
	pluginData     = 3
	batchEvents    = 1
	batchExtension = 1000

	dataSeconds     = 1
	dataNanoseconds = 2
	dataAlloc       = 3
	dataFree        = 4
	dataMmap        = 5
	dataMunmap      = 6
	dataTag         = 7
	dataFilePath    = 8
	dataSymbolName  = 9
	dataThreadName  = 10
	dataMaps        = 11
	dataSymbolTable = 12
	dataFrame       = 13
	dataStack       = 14
	dataStatistics  = 15

	// From 6.1; trace.proto does not have them, since we do not write them.
	dataTracedAlloc     = 16
	dataTracedFree      = 17
	dataMergedLibraries = 18 // which parts of a merged library came from which; frames name the merged one
	dataTracedMove      = 19
	dataTracedFreeRange = 20
)

// A datum is one NativeHookData: a time, and a message of some kind.
type datum struct {
	time int64
	kind protowire.Number
	body []byte
}

// eachDatum calls visit for the stock messages of a batch.
func eachDatum(batch []byte, visit func(datum) error) error {
	outer := fields{rest: batch}
	for outer.next() {
		if outer.number != batchEvents {
			continue
		}
		d, err := parseDatum(outer.bytes)
		if err == nil {
			err = visit(d)
		}
		if err != nil {
			return err
		}
	}
	return outer.err
}

func parseDatum(message []byte) (d datum, err error) {
	f := fields{rest: message}
	for f.next() {
		switch {
		case f.number == dataSeconds:
			d.time += int64(f.value) * 1e9
		case f.number == dataNanoseconds:
			d.time += int64(f.value)
		case f.bytes != nil && d.kind == 0:
			d.kind, d.body = f.number, f.bytes
		}
	}
	return d, f.err
}

// seek moves to the next field with that number.
func (f *fields) seek(number protowire.Number) bool {
	for f.next() {
		if f.number == number {
			return true
		}
	}
	return false
}

// subfield returns the first length-delimited field with that number, or nil.
func subfield(message []byte, number protowire.Number) []byte {
	if f := (fields{rest: message}); f.seek(number) {
		return f.bytes
	}
	return nil
}

// countFields returns how often a field occurs, so that a flood of empty messages can be refused before it is decoded.
func countFields(message []byte, number protowire.Number) (count int) {
	for f := (fields{rest: message}); f.seek(number); {
		count++
	}
	return count
}

// decode unmarshals a message and hands it to use.
func decode[M any, P interface {
	*M
	proto.Message
}](data []byte, use func(P) error) error {
	message := P(new(M))
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, message); err != nil {
		return err
	}
	return use(message)
}

// columns decodes the messages that are parallel lists of numbers. Unlike the generated
// code it keeps its memory from one message to the next.
type columns [8][]uint64

// read returns the lists by field number. Those that are wanted must be of equal length.
func (c *columns) read(message []byte, wanted ...protowire.Number) (*columns, error) {
	for i := range c {
		c[i] = c[i][:0]
	}
	f := fields{rest: message}
	for f.next() {
		if !slices.Contains(wanted, f.number) {
			continue
		}
		list := c[f.number]
		if f.bytes == nil {
			list = append(list, f.value)
		}
		for packed := f.bytes; len(packed) > 0; {
			value, n := uint64(packed[0]), 1
			if value >= 0x80 {
				if value, n = protowire.ConsumeVarint(packed); n < 0 {
					return nil, protowire.ParseError(n)
				}
			}
			list, packed = append(list, value), packed[n:]
		}
		c[f.number] = list
	}
	if slices.ContainsFunc(wanted, func(number protowire.Number) bool { return len(c[number]) != len(c[wanted[0]]) }) {
		return nil, errUnequalLists
	}
	return c, f.err
}

var errUnequalLists = errors.New("parallel lists differ in length")
