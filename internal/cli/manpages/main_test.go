package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEachCommandHasAPageWithItsOptionsAndAnExample(t *testing.T) {
	dir := t.TempDir()
	if err := write(dir); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"nativehook.1": "nativehook-report(1)", "nativehook-check.1": "--max-leaked", "nativehook-ap-match.1": "--checksum"} {
		page, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil || !strings.Contains(string(page), want) || !strings.Contains(string(page), ".SH EXAMPLE") {
			t.Errorf("%s lacks %q or an example: %v\n%s", name, want, err, page)
		}
	}
}
