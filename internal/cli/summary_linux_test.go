package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nativehook/configs"
)

func TestOnlyALargePlainTraceGetsAdviceOnItsSize(t *testing.T) {
	for name, tc := range map[string]struct {
		format configs.OutputFormat
		size   int64
		want   bool
	}{
		"at the limit":       {"htrace", 100 << 20, false},
		"past it":            {"htrace", 100<<20 + 1, true},
		"by default":         {"", 200 << 20, true},
		"compressed already": {"htrace-zlib", 200 << 20, false},
	} {
		path := filepath.Join(t.TempDir(), "app.htrace")
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Truncate(path, tc.size); err != nil {
			t.Fatal(err)
		}
		if advice := sizeAdvice([]string{path}, tc.format); strings.Contains(advice, "--format htrace-zlib") != tc.want {
			t.Errorf("%s: the advice is %q", name, advice)
		}
	}
}
