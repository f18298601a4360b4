package printable

import "testing"

func TestLine(t *testing.T) {
	for in, want := range map[string]string{
		`plain "quoted" \ 线程`: `plain "quoted" \ 线程`,
		"a\nb\r":              `a\nb\r`,
		"\x1b[2Jx":            `\x1b[2Jx`,
		"cut\xe7\xba":         `cut\xe7\xba`,
		"\u009b\u202eabc":     `\u009b\u202eabc`,
	} {
		if got := Line(in); got != want {
			t.Errorf("Line(%q) = %s, want %s", in, got, want)
		}
	}
}
