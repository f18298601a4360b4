package perfmap

import (
	"strings"
	"testing"

	"nativehook/unwind"
)

func TestAGrowingMap(t *testing.T) {
	var m Map
	text := ""
	for _, step := range []struct {
		added, at0x110 string
		replaced, bad  int
	}{
		{"\ufeff100 20 first one\r\n0x200 0X10 other\n100 2", "first one", 0, 0},
		{"0 second\n", "second", 1, 0},
		{"100 20 second\n", "second", 0, 0},
		{"nonsense\nffffffffffffffff 2 wraps\n110 8 " + strings.Repeat("x", longestLine) + "\n", "second", 0, 3},
		{"118 f0 over both\n", "", 2, 3},
	} {
		text += step.added
		replaced, err := m.Update(strings.NewReader(text))
		entry, found := m.Find(0x110)
		if !found {
			entry.Name = ""
		}
		if err != nil || entry.Name != step.at0x110 || len(replaced) != step.replaced || m.BadLines != step.bad {
			t.Errorf("after %.40q: %q, %v replaced, %d bad lines, %v", step.added, entry.Name, replaced, m.BadLines, err)
		}
	}
}

func TestNames(t *testing.T) {
	for name, want := range map[string]Function{
		"py::Cart.add:/app/a:b.py":                 {"Cart.add", "/app/a:b.py"},
		"JS:*get size /app/my shop.js:3:9":         {"get size", "/app/my shop.js:3:9"},
		"LazyCompile:~load node:internal/url:10:2": {"load", "node:internal/url:10:2"},
		"JS:^ file:///app/a.mjs:1:1":               {"anonymous", "/app/a.mjs:1:1"},
		"long[] shop.Cart$Row.add(int, long)":      {"shop.Cart$Row.add", "[java]"},
		"JS:o*'outer /app/a.js:2:15":               {"outer", "/app/a.js:2:15"},
		"JS:open /app/a.js:2:15":                   {"open", "/app/a.js:2:15"},
		"Builtin:ArrayPush":                        {"Builtin:ArrayPush", ""},
		"StubRoutines (1)":                         {"StubRoutines (1)", ""},
	} {
		if got := (Entry{Name: name}).Function(); got != want {
			t.Errorf("%q is %q, want %q", name, got, want)
		}
	}
}

// However a file is cut into two updates, the map is the same.
func FuzzUpdate(f *testing.F) {
	f.Add("100 20 a\n110 20 py::b:c\n", uint8(12), uint64(0x115))
	f.Fuzz(func(t *testing.T, text string, cut uint8, address uint64) {
		var whole, parts Map
		_, _ = whole.Update(strings.NewReader(text))
		_, _ = parts.Update(strings.NewReader(text[:min(int(cut), len(text))]))
		_, _ = parts.Update(strings.NewReader(text))
		a, _ := whole.Find(address)
		b, _ := parts.Find(address)
		if a != b || a.Function() != b.Function() || whole.BadLines != parts.BadLines {
			t.Errorf("%+v and %+v", a, b)
		}
	})
}

// Without a fixed frame, each of Python's allocations would take the client's slow walk.
func TestCPythonsTrampolinesHaveFixedFrames(t *testing.T) {
	for name, tc := range map[string]struct {
		symbol       string
		size, offset uint64
		want         unwind.FixedFrame
	}{
		"3.12 after its call":       {"py::f:a.py", 11, 6, unwind.FixedFrame{Bytes: 16}},
		"3.13 at its start":         {"py::f:a.py", 8, 0, unwind.FixedFrame{Bytes: 8}},
		"3.13 after its call":       {"py::f:a.py", 8, 6, unwind.FixedFrame{Bytes: 16, HasRecord: true}},
		"3.13 at its return":        {"py::f:a.py", 8, 7, unwind.FixedFrame{Bytes: 8}},
		"3.13 after an endbr64":     {"py::f:a.py", 12, 4, unwind.FixedFrame{Bytes: 8}},
		"arm64 after its call":      {"py::f:a.py", 20, 12, unwind.FixedFrame{Bytes: 16, HasRecord: true}},
		"other code of that length": {"JS:f a.js", 8, 6, unwind.FixedFrame{}},
	} {
		entry := Entry{Start: 0x1000, End: 0x1000 + tc.size, Name: tc.symbol}
		if got := entry.FixedFrame(entry.Start + tc.offset); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}
