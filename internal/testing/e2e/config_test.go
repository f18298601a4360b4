package e2e

import (
	"testing"

	"nativehook/internal/testing/testkit"
)

func TestConfigCommand(t *testing.T) {
	dir := t.TempDir()
	path := putFile(t, dir, "app.toml", "fp_unwind = true\nstatistics_interval = 5\nduration = '30s'\n")
	expectJSON(t, `{"fp_unwind": false, "callframe_compress": true, "max_stack_depth": 100, "smb_pages": 16384, "duration": "30s"}`,
		"config", path, "--format", "json", "--arch", "arm", "--set", "max_stack_depth=500")
	want := testkit.MustRun(t, testkit.Binary(t), "config", path)
	for _, format := range []string{"toml", "textproto", "json", "request"} {
		again := putFile(t, dir, format, testkit.MustRun(t, testkit.Binary(t), "config", path, "--format", format))
		if got := testkit.Run(t, testkit.Binary(t), "config", again); got.Stdout != want || got.Stderr != "" {
			t.Errorf("%s loads as %+v", format, got)
		}
	}
	expectRun(t, 2, `bad.toml: line 2: unknown key "smb_page" (the nearest is "smb_pages")`, "config", putFile(t, dir, "bad.toml", "pid = 1\nsmb_page = 4\n"))
	expectRun(t, 2, `the wire of release "5.0.1" is not known`, "config", path, "--dialect", "5.0.1")
	expectRun(t, 2, "try --dialect 5.0.0, and then --dialect 5.0.3", "config", path, "--dialect", "OpenHarmony-5.0.1.115")
	expectJSON(t, `{"smb_pages": 1024, "max_stack_depth": 1024, "statistics_interval": 1, "memtrace_enable": true}`, "config", "--client", "native", "--format", "json")
	expectRun(t, 2, "the presets are", "config", "leeks")
}
