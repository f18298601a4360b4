package writer

import (
	"bytes"
	"encoding/binary"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"
)

func TestPutVarintAtEveryLength(t *testing.T) {
	for shift := range 64 {
		for _, value := range []uint64{1<<shift - 1, 1 << shift, 0xa5c3f00f5a3c0ff1 >> shift} {
			var room eventRoom
			check := func(end byte) {
				if want := binary.AppendUvarint(nil, value); !bytes.Equal(room[3:end], want) {
					t.Errorf("%#x is % x, want % x", value, room[3:end], want)
				}
			}
			if check(room.putVarint(3, value)); value < 1<<56 {
				check(room.putAs(3, new(formOf(value)), value))
			}
			if value < smallLimit {
				check(room.putSmall(3, uint32(value)))
			}
		}
	}
}

func TestFieldsOfAnyLengthClose(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		body := bytes.Repeat([]byte{7}, rapid.IntRange(0, 20000).Draw(t, "length"))
		b, start := openField([]byte{1, 2}, 9)
		want := protowire.AppendBytes(protowire.AppendTag([]byte{1, 2}, 9, protowire.BytesType), body)
		if got := closeField(append(b, body...), start); !bytes.Equal(got, want) {
			t.Fatalf("the field starts % x, want % x", got[:min(6, len(got))], want[:min(6, len(want))])
		}
	})
}

func TestNamesCannotForgeTextFields(t *testing.T) {
	if got, want := textField("a;b\nmalloc;1"), `a\x3bb\nmalloc\x3b1`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
