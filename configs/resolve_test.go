package configs

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
)

func TestResolve(t *testing.T) {
	const stock = "smb_pages: 16384 max_stack_depth: 5 blocked: true "
	const compressed = " callframe_compress: true string_compressed: true"
	for name, tc := range map[string]struct {
		target           Target
		text, want, note string
	}{
		"stock defaults":        {Target{}, "", stock, "max_stack_depth is 5"},
		"dropping is asked for": {Target{}, "blocked: false", stock + "blocked: false", ""},
		"native defaults":       {Target{Native: true}, "", "smb_pages: 16384 blocked: true", ""},
		"native keeps what a stock client cannot": {
			Target{Native: true}, "blocked: false filter_size: 70000 max_stack_depth: 5000",
			"smb_pages: 16384 filter_size: 70000 max_stack_depth: 4096", "max_stack_depth is 4096, not 5000",
		},
		"DWARF allows 102 frames": {Target{}, "max_stack_depth: 102", stock + "max_stack_depth: 102", ""},
		"clamps": {
			Target{}, "max_stack_depth: 103 filter_size: 70000", stock + "max_stack_depth: 100 filter_size: 65535", "not 70000",
		},
		"implications chain": {
			Target{}, "response_library_mode: true js_stack_report: 1",
			stock + "response_library_mode: true fp_unwind: true offline_symbolization: true" + compressed,
			"string_compressed is true: implied by callframe_compress",
		},
		"arm has no fp": {Target{Arch: "arm"}, "response_library_mode: true fp_unwind: true", stock, "32-bit arm"},
		"matching displaces statistics": {
			Target{Release: Release500}, "malloc_free_matching_interval: 9999 statistics_interval: 5",
			stock + "malloc_free_matching_interval: 3600 record_accurately: true" + compressed, "statistics_interval is 0, not 5",
		},
		"4.1 does not match": {
			Target{Release: Release41}, "malloc_free_matching_interval: 9999",
			stock + "malloc_free_matching_interval: 2000", "malloc_free_matching_interval has no effect",
		},
		"a newer field":  {Target{Release: Release510}, "dump_nmd: true", stock + "dump_nmd: true", "it came with 6.0"},
		"ArkTS by DWARF": {Target{}, "js_stack_report: 1", stock + "js_stack_report: 1", "libark_jsruntime.so"},
		"ArkTS by fp": {
			Target{}, "js_stack_report: 1 fp_unwind: true", stock + "js_stack_report: 1 fp_unwind: true max_js_stack_depth: 10", "",
		},
		"an unknown clock": {Target{}, "clock: 'wall'", stock + "clock: 'realtime'", "not wall"},
	} {
		original := mustParse(t, tc.text)
		got, err := original.Resolve(tc.target)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if !proto.Equal(got.Hook, mustParse(t, tc.want).Hook) || !strings.Contains(strings.Join(got.Notes, "\n"), tc.note) {
			t.Errorf("%s: got %v with notes %q", name, got.Hook, got.Notes)
		}
		if again, _ := got.Resolve(tc.target); !proto.Equal(again.Hook, got.Hook) {
			t.Errorf("%s: resolving twice gives %v", name, again.Hook)
		}
		if !proto.Equal(original.Hook, mustParse(t, tc.text).Hook) {
			t.Errorf("%s: the original changed", name)
		}
	}
}

func TestResolveRefuses(t *testing.T) {
	for _, text := range []string{"smb_pages: -1", "smb_pages: 67108864", "js_stack_report: 3", "max_files: 2"} {
		key, _, _ := strings.Cut(text, ":")
		if _, err := mustParse(t, text).Resolve(Target{}); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestParseRelease(t *testing.T) {
	for text, want := range map[string]Release{
		"4.1": Release41, "OpenHarmony-4.1.10.5": Release41, "5.0.0": Release500, "OpenHarmony-5.0.2.126": Release503,
		"v5.1": Release510, "OpenHarmony-6.0.0.49": Release60, "6.1": Release61,
		"5.0": 0, "5.0.1": 0, "6.0.1": 0, "7.0": 0, "": 0,
	} {
		if got, err := ParseRelease(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("ParseRelease(%q) = %v, %v", text, got, err)
		}
	}
}
