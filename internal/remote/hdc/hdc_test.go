package hdc

import (
	"errors"
	"math/rand/v2"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

func TestQuotedTextReachesAProgramUnchanged(t *testing.T) {
	pieces := []string{"'", `"`, `\`, " ", "\n", "\r", "\t", "$HOME", "$(id)", "`id`", "*", "~", "#", ";", "!", "-n", "%s", "应用", "\xff", "a"}
	random := rand.New(rand.NewPCG(1, 2))
	texts := make([]string, 1000)
	for i := range texts {
		for range random.IntN(6) {
			texts[i] += pieces[random.IntN(len(pieces))]
		}
	}
	printed, err := exec.Command("sh", "-c", `printf '%s\0' `+Quote(texts...)).Output()
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Split(string(printed), "\x00"); !slices.Equal(got, append(texts, "")) {
		t.Errorf("the shell read\n%q\nand not\n%q", got, texts)
	}
}

func TestChoosingADevice(t *testing.T) {
	for _, tc := range []struct{ listing, wanted, key, complaint string }{
		{"abc\r\n", "", "abc", ""},
		{"[W][2026-01-01 10:00:00] FreeChannelContinue handle->data is nullptr\r\n127.0.0.1:5555\r\n\r\n", "", "127.0.0.1:5555", ""},
		{"abc\r\ndef\r\n", "def", "def", ""},
		{"abc\r\ndef\r\n", "", "", "--device=abc or --device=def"},
		{"abc\r\n", "ab", "", "no device has the key ab; connected: abc"},
		{"[Empty]\r\n", "", "", "no device is connected"},
		{"abc\tUnauthorized\r\n", "", "", "does not trust this computer"},
		{"[Fail]Connect server failed\r\n", "", "", "Connect server failed"},
	} {
		key, err := choose(tc.listing, tc.wanted)
		if key != tc.key || (err == nil) != (tc.complaint == "") || err != nil && !strings.Contains(err.Error(), tc.complaint) {
			t.Errorf("%+v: got %q, %v", tc, key, err)
		}
	}
}

func TestACommandCountsOnlyWithItsStatus(t *testing.T) {
	const lost = -1
	for output, want := range map[string]struct {
		lines  []string
		status int
	}{
		"a\r\n\r\nb\nEND=0\r\n":       {[]string{"a", "", "b"}, 0},
		"no end of lineEND=3\r\r\n":   {[]string{"no end of line"}, 3},
		"a\r\n":                       {[]string{"a"}, lost},
		"a\r\nEND=":                   {[]string{"a"}, lost},
		"[Fail]Device not found \r\n": {nil, lost},
	} {
		var lines []string
		status, err := readToStatus(strings.NewReader(output), "END=", func(line string) { lines = append(lines, line) })
		if errors.Is(err, ErrLost) {
			status = lost
		}
		if status != want.status || !slices.Equal(lines, want.lines) {
			t.Errorf("%q: got %q, %d, %v", output, lines, status, err)
		}
	}
}

func FuzzAnswers(f *testing.F) {
	f.Add("abc\tUnauthorized\r\ndef\n")
	f.Add("12 e3b0 - dHJh Y2U=")
	f.Add("12 e3b0 - YS8uLi8uLi94")
	f.Add("text\r\nEND=1\r\n")
	f.Fuzz(func(t *testing.T, answer string) {
		if key, err := choose(answer, ""); err == nil && (key == "" || !strings.Contains(answer, key)) {
			t.Errorf("chose %q", key)
		}
		if file, ok := parseFile("/dir", answer); ok && path.Dir(file.Path) != "/dir" {
			t.Errorf("%q is outside the folder", file.Path)
		}
		if _, err := readToStatus(strings.NewReader(answer), "END=", func(string) {}); err == nil && !strings.Contains(answer, "END=") {
			t.Error("a command ended without its status")
		}
	})
}
