package arkpgo

import (
	"bytes"
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const head = "Profiler Version: 0.0.0.1\n\nPanda file sumcheck list: [ 7 ]\n\n"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse(records string) *Profile { return must(Parse([]byte(head + records))) }

func TestBinaryLayout(t *testing.T) {
	want := "PANDA\x00\x00\x00\x00\x00\x00\x01" + string(appendWords(nil, 2, 40, 8, 1, 48, 34, 1, 8, 7)) +
		"r\x00" + string(appendWords(nil, 12, 0, 1, 20, 5, 3)) + "\x01go\x00\x00\x00\x00\x00"
	if got := must(parse("r: [ 5/3/CALL_MODE/go ]\n").Binary()); string(got) != want {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestTextAsPeopleSaveIt(t *testing.T) {
	clean := "a:b[0]/c: [ 1/2/CALL_MODE/x/y, z, 3/4/HOTNESS_MODE/ ]\n"
	want := []Record{{Name: "a:b[0]/c", Methods: []Method{{ID: 1, Count: 2, Mode: Call, Name: "x/y, z"}, {ID: 3, Count: 4}}}}
	utf16 := []byte{0xff, 0xfe}
	for _, b := range []byte(head + clean) {
		utf16 = append(utf16, b, 0)
	}
	for name, text := range map[string]string{
		"clean":             head + clean,
		"BOM and CRLF":      "\ufeff" + strings.ReplaceAll(head+clean, "\n", "\r\n"),
		"UTF-16":            string(utf16),
		"lower case":        strings.ToLower(head + clean),
		"the first id wins": head + "a:b[0]/c: [  3/ 4/HOTNESS_MODE/ ]  \nempty: [  ]\na:b[0]/c: [ 1/2/CALL_MODE/x/y, z, 3/9/CALL_MODE/late ]",
	} {
		if got, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(got.Records, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestErrorsNameThePlace(t *testing.T) {
	good := string(must(parse("r: [ 5/3/CALL_MODE/go ]").Binary()))
	later := string(laterProfile(13, nil))
	for input, want := range map[string]string{
		"":                                       "ends before",
		"\x7fELF":                                "not an Ark profile",
		"Profiler Version: 0.0.0.13":             "version 0.0.0.13",
		head + "r [ 1 ]":                         "line 5",
		head + "r: [ 1/4294967296/CALL_MODE/f ]": "the count",
		head + "r: [ 1/1/CALL_MODE/f, 2/1/WARM_MODE/g ]":  "2/1/WARM_MODE/g",
		head + "r: [ 1/1/CALL_MODE/f, x/1/CALL_MODE/g ]":  "x/1/CALL_MODE/g",
		good[:11] + "\x11" + good[12:]:                    "version 0.0.0.17 is unknown",
		good[:12] + "\x03" + good[13:]:                    "3 sections",
		good[:len(good)-1]:                                "section 1 ends at offset 82",
		good[:58] + "\x02" + good[59:]:                    "record 1 of 1, at offset 48: method 2 of 2",
		later[:len(later)-2] + "?" + later[len(later)-1:]: "Adler-32",
		later[:len(later)-1]:                              "the header says that the file has",
	} {
		if _, err := Parse([]byte(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error %v, want %q", input, err, want)
		}
	}
}

func TestMergeThenThreshold(t *testing.T) {
	merged := Merge(
		parse("r: [ 1/1/CALL_MODE/b, 2/1/CALL_MODE/cold, 3/0/HOTNESS_MODE/hot, 4/4294967295/CALL_MODE/full ]\ns: [ 1/1/CALL_MODE/cold ]"),
		parse("r: [ 1/1/CALL_MODE/a, 3/1/CALL_MODE/hot, 4/9/CALL_MODE/full ]"))
	removed := merged.ApplyThreshold(2)
	want := head + "r: [ 1/2/CALL_MODE/a, 3/1/HOTNESS_MODE/hot, 4/4294967295/CALL_MODE/full ]\n"
	if got := string(must(merged.Text())); got != want || removed != 2 {
		t.Errorf("removed %d, leaving\n%s", removed, got)
	}
	if !must(merged.Match("r", 1)) || must(merged.Match("r", 2)) || must(merged.Match("R", 1)) {
		t.Error("only method 1 of r should match")
	}
}

var profiles = rapid.Custom(func(t *rapid.T) *Profile {
	name := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "格", "\xff", " ", "/", ",", ", ", "1/", ":", ": [ ", "]", "CALL_MODE/", "\n"}), 0, 4),
		func(parts []string) string { return strings.Join(parts, "") })
	p := &Profile{Checksums: rapid.SliceOfN(rapid.Uint32(), 0, 3).Draw(t, "checksums")}
	for range rapid.IntRange(0, 3).Draw(t, "methods") {
		p.Records = append(p.Records, Record{Name: name.Draw(t, "record"), Methods: []Method{{
			ID: rapid.Uint32Range(0, 2).Draw(t, "id"), Count: rapid.SampledFrom([]uint32{0, 1, 9, math.MaxUint32 - 1}).Draw(t, "count"),
			Mode: rapid.SampledFrom([]Mode{Hotness, Call}).Draw(t, "mode"), Name: name.Draw(t, "name"),
		}}})
	}
	return Merge(p)
})

// checkRoundTrip goes from binary to text and back, unless the text form refuses a name.
func checkRoundTrip(t rapid.TB, p *Profile) {
	want := must(p.Binary())
	again := must(Parse(want))
	if text, err := again.Text(); err == nil {
		again = must(Parse(text))
	}
	if !bytes.Equal(must(again.Binary()), want) {
		t.Fatalf("%+v came back as %+v", p, again)
	}
}

func TestRoundTripAndOrderOfMerging(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b, c := profiles.Draw(t, "a"), profiles.Draw(t, "b"), profiles.Draw(t, "c")
		checkRoundTrip(t, a)
		if one, other := Merge(a, b, c), Merge(c, Merge(b, a)); !reflect.DeepEqual(one, other) {
			t.Fatalf("%+v differs from %+v", one, other)
		}
	})
}

// laterProfile has the record "main" of "app.abc" with methods 1 and 2. The first
// has one type item, and after that the uncounted bytes.
func laterProfile(version Version, uncounted []byte) []byte {
	from := func(first Version, words ...uint32) []byte {
		if version < first {
			return nil
		}
		return appendWords(nil, words...)
	}
	method := func(id uint32) []byte { return append(appendWords(nil, 16, id, 5), 1, 'f', 0, 0) }
	methods := slices.Concat(method(1), from(4, 0xc0de), appendWords(nil, 1, 8, 4), uncounted, method(2), from(4, 0xc0de), appendWords(nil, 0))
	name := []byte("main\x00")
	pool := func(key uint32, value []byte) []byte { return append(appendWords(nil, 12, 0, 1, key), value...) }
	sections := [][]byte{appendWords(nil, 8, 77), nil, nil}
	if version >= 15 {
		sections[0] = appendWords(nil, 0, 77)
	}
	if version >= 9 {
		sections, name = append(sections, pool(64, name)), appendWords(nil, 64)
	}
	if version >= 14 {
		sections = append(sections, nil)
	}
	if version >= 11 {
		sections = append(sections, pool(64, appendWords(nil, 0, 0x1440_0003)), pool(3, []byte("app.abc\x00")))
	}
	sections[1] = slices.Concat(name, appendWords(nil, 12, uint32(len(methods)), 2), methods)
	data := slices.Concat([]byte(magic), []byte{0, 0, 0, byte(version)}, from(6, 0, 0, 0, 0x12345678), from(13, 0), appendWords(nil, uint32(len(sections))))
	offset := len(data) + 12*len(sections)
	for _, section := range sections {
		data = appendWords(data, uint32(offset), uint32(len(section)), 1)
		offset += len(section)
	}
	data = append(data, slices.Concat(sections...)...)
	if version >= 6 {
		binary.LittleEndian.PutUint32(data[16:], uint32(len(data)))
		var a, b uint32
		for _, c := range slices.Concat(data[8:12], data[16:]) {
			a = (a + uint32(c)) % 65521
			b = (b + a) % 65521
		}
		binary.LittleEndian.PutUint32(data[12:], b<<16|a)
	}
	return data
}

func TestLaterVersions(t *testing.T) {
	for version := Version(2); version <= newest; version++ {
		p, err := Parse(laterProfile(version, nil))
		if err != nil {
			t.Fatalf("%v: %v", version, err)
		}
		want := "Profiler Version: " + version.String() + "\n\nPanda file sumcheck list: [ 77 ]\n\nmain: [ 1/5/CALL_MODE/f, 2/5/CALL_MODE/f ]\n"
		if got := string(must(p.Text())); got != want || (p.Records[0].ABC == "app.abc") != (version >= 11) || p.Records[0].Partial {
			t.Errorf("%v: got %+v", version, p)
		}
		if _, err := p.Binary(); err == nil {
			t.Errorf("%v was written", version)
		}
	}
}

func TestPrototypeChainsLeaveARecordPartlyRead(t *testing.T) {
	// These bytes would pass for a method 9.
	p := must(Parse(laterProfile(12, append(appendWords(nil, 16, 9, 9, 0), make([]byte, 8)...))))
	if record := p.Records[0]; !record.Partial || len(record.Methods) != 1 || !must(p.Match("main", 1)) {
		t.Errorf("got %+v", record)
	}
	if _, err := p.Match("main", 2); err == nil {
		t.Error("a method in the unread part got a plain no")
	}
}

func FuzzParse(f *testing.F) {
	text := head + "r: [ 1/2/CALL_MODE/f, 3/4/HOTNESS_MODE/g ]\n"
	f.Add([]byte(text))
	f.Add(must(must(Parse([]byte(text))).Binary()))
	f.Add(laterProfile(4, nil))
	f.Add(laterProfile(16, nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= 20 && data[11] >= byte(withFileChecksum) && data[11] <= byte(newest) { // get past the checks of the whole file
			data = slices.Clone(data)
			binary.LittleEndian.PutUint32(data[16:], uint32(len(data)))
			binary.LittleEndian.PutUint32(data[12:], fileChecksum(data))
		}
		if p, err := Parse(data); err == nil && p.Version == Writable {
			checkRoundTrip(t, p)
		}
	})
}
