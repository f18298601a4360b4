package trace

import (
	"errors"
	"slices"

	"nativehook/internal/formats/fields"
	"nativehook/internal/formats/pb/field"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// The kinds of NativeHookData that came with 6.1. trace.proto does not have them, since we do not write them.
const (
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
func eachDatum(batch []byte, own bool, visit func(datum) error) error {
	outer := fields.Message{Rest: batch}
	for outer.Next() {
		if outer.Number == field.BatchNativeHookDataExtension && !own {
			return errors.New("it has nativehook's extension, but the record that starts that is lost")
		}
		if outer.Number != field.BatchNativeHookDataEvents {
			continue
		}
		d, err := parseDatum(outer.Bytes)
		if err == nil {
			err = visit(d)
		}
		if err != nil {
			return err
		}
	}
	return outer.Err
}

func parseDatum(message []byte) (d datum, err error) {
	f := fields.Message{Rest: message}
	for f.Next() {
		switch {
		case f.Number == field.NativeHookDataTvSec:
			d.time += int64(f.Value) * 1e9
		case f.Number == field.NativeHookDataTvNsec:
			d.time += int64(f.Value)
		case f.Bytes != nil && d.kind == 0:
			d.kind, d.body = f.Number, f.Bytes
		}
	}
	return d, f.Err
}

// message is a pointer to a generated type.
type message[M any] interface {
	*M
	proto.Message
}

// decode unmarshals a message and hands it to use.
func decode[M any, P message[M]](data []byte, use func(P) error) error {
	message := P(new(M))
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, message); err != nil {
		return err
	}
	return use(message)
}

// columns decodes the messages that are parallel lists of numbers. Unlike the generated
// code it keeps its memory from one message to the next.
type columns [field.SiteRowsPeakAllocations + 1][]uint64

// read returns the lists by field number. Those that are wanted must be of equal length.
func (c *columns) read(message []byte, wanted ...protowire.Number) (*columns, error) {
	for i := range c {
		c[i] = c[i][:0]
	}
	f := fields.Message{Rest: message}
	for f.Next() {
		if !slices.Contains(wanted, f.Number) {
			continue
		}
		list := c[f.Number]
		if f.Bytes == nil {
			list = append(list, f.Value)
		}
		list = slices.Grow(list, len(f.Bytes)/2) // spares most of the copying as a long list grows
		for packed := f.Bytes; len(packed) > 0; {
			value, n := uint64(packed[0]), 1
			if value >= 0x80 {
				value, n = protowire.ConsumeVarint(packed)
				if n < 0 {
					return nil, protowire.ParseError(n)
				}
			}
			list, packed = append(list, value), packed[n:]
		}
		c[f.Number] = list
	}
	if slices.ContainsFunc(wanted, func(number protowire.Number) bool { return len(c[number]) != len(c[wanted[0]]) }) {
		return nil, errUnequalLists
	}
	return c, f.Err
}

var errUnequalLists = errors.New("parallel lists differ in length")
