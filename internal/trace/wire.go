package trace

import "google.golang.org/protobuf/encoding/protowire"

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

// subfield returns the first length-delimited field with that number, or nil.
func subfield(message []byte, number protowire.Number) []byte {
	for f := (fields{rest: message}); f.next(); {
		if f.number == number {
			return f.bytes
		}
	}
	return nil
}

// countFields returns how often a field occurs, so that a flood of empty messages can be refused before it is decoded.
func countFields(message []byte, number protowire.Number) (count int) {
	for f := (fields{rest: message}); f.next(); {
		if f.number == number {
			count++
		}
	}
	return count
}
