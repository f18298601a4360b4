package decode

import "testing"

func TestText(t *testing.T) {
	for saved, want := range map[string]string{
		"":                        "",
		"a":                       "a",
		"caf\xe9":                 "caf\xe9",
		"\ufeffé\r\n":             "é\r\n",
		"\xff\xfea\x00\xe9\x00":   "aé",
		"\xfe\xff\x00a\x00\xe9":   "aé",
		"\xff\xfea\x00\xe9\x00\n": "aé\ufffd",
	} {
		if got := Text([]byte(saved)); got != want {
			t.Errorf("Text(%q) = %q, want %q", saved, got, want)
		}
	}
}
