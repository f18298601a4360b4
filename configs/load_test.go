package configs

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"

	"nativehook/internal/formats/pb"
	"nativehook/internal/testing/testkit"
)

const request = `$ hiprofiler_cmd \
  -c - -o "/data/my app.htrace" -t 30 \
<<'CONFIG'
request_id: 1
session_config {
  buffers { pages: 16384 }
  result_file: "/data/other.htrace"
  sample_duration: 50000
  split_file: true
  split_file_max_size_mb: 300
}
plugin_configs { plugin_name: "ftrace-plugin" config_data { pid: 9 events: [{a: 1}] } }
plugin_configs {
  plugin_name: "nativehook"
  sample_interval: 5000
  config_data {
    process_name: "app}"
    expand_pids: 1
    expand_pids: 2
    fp_unwind: true
    use_a_future_mode: true
  }
}
CONFIG
echo done
`

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse("c", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestEverySyntaxAsPeopleSaveIt(t *testing.T) {
	want := &pb.NativeHookConfig{ProcessName: "app}", ExpandPids: []int32{1, 2}, FpUnwind: true}
	for syntax, text := range map[string]string{
		"toml":      "# note\nprocess_name = 'app}'\nexpand_pids = [1, 2]\nFP_Unwind = true\n",
		"json":      `{"processName": "app}", "expand_pids": [1, 2], "fp_unwind": true, "pid": null}`,
		"textproto": "# a = b\nprocess_name: 'app' \"\\175\"\nexpand_pids: [1, 0x2], fp_unwind: True\n",
		"request":   request,
	} {
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		for form, saved := range map[string]string{
			"clean": text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "BOM": "\uFEFF" + text, "UTF-16": utf16,
		} {
			if got := mustParse(t, saved).Hook; !proto.Equal(got, want) {
				t.Errorf("%s, %s: got %v", syntax, form, got)
			}
		}
	}
}

func TestRequestSession(t *testing.T) {
	c := mustParse(t, request)
	if c.Output != "/data/my app.htrace" || c.Duration != 30*time.Second || c.MaxFileBytes != 300<<20 || c.MaxFiles != 10 {
		t.Errorf("got %+v", c)
	}
	if len(c.Notes) != 2 || !strings.Contains(c.Notes[1], `line 21: unknown key "use_a_future_mode"`) {
		t.Errorf("notes: %q", c.Notes)
	}
	if !c.Has("fp_unwind") || c.Has("sample_interval") {
		t.Error("Has does not follow config_data")
	}
}

func TestRequestInsideHDCShell(t *testing.T) {
	const body = `plugin_configs { plugin_name: \"nativehook\" config_data { process_name: \"a\\\\b\$\" } }`
	for _, command := range []string{
		`hdc shell "hiprofiler_cmd -c - -o \"/data/my app\" <<CONFIG` + "\n" + body + "\nCONFIG\"",
		`hdc -t key shell "hiprofiler_cmd -o '/data/my app' -c - <<\"END\" &` + "\r\n" + body + "\r\nEND\r\nwait\"",
	} {
		if c := mustParse(t, command); c.Hook.ProcessName != `a\b$` || c.Output != "/data/my app" {
			t.Errorf("%s: got %v, into %q", command, c.Hook, c.Output)
		}
	}
}

func TestLaterKeysAreKeptWithANote(t *testing.T) {
	c, err := mustParse(t, `use_file_cache_mode: true filter_lib_list: ["a.so"] async_type: ARKWEB_ENGINE`).Resolve(Target{})
	if err != nil {
		t.Fatal(err)
	}
	written, _ := c.Marshal("request")
	for _, kept := range []string{"use_file_cache_mode: true", `filter_lib_list: "a.so"`, "async_type: ARKWEB_ENGINE"} {
		key, _, _ := strings.Cut(kept, ":")
		if !strings.Contains(string(written), kept) || !strings.Contains(strings.Join(c.Notes, "\n"), key+" has no effect") {
			t.Errorf("%s is not kept with a note: %q\n%s", key, c.Notes, written)
		}
	}
}

func TestNotesAreBounded(t *testing.T) {
	notes := mustParse(t, strings.Repeat("pid:1\n", 35000)).Notes
	if len(notes) != maxNotes+1 || !strings.Contains(notes[maxNotes], "left out") {
		t.Errorf("there are %d notes", len(notes))
	}
}

func TestErrorsNameLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"pid = 1\n\nfp_unwnd = true":             `line 3: unknown key "fp_unwnd" (the nearest is "fp_unwind")`,
		"pid: 1\nmax_depth: 3":                   `line 2: unknown key "max_depth" (the nearest is "max_stack_depth")`,
		"{\"pid\": 1,\n\"bloked\": true}":        `line 2: unknown key "bloked" (the nearest is "blocked")`,
		"pid = 1\nblocked = 'maybe'":             `line 2: blocked: "maybe" is neither true nor false`,
		"pid: 99999999999":                       "line 1: pid: \"99999999999\" is not a whole number",
		"sample_interval = -1":                   "from 0 to 4294967295",
		"pid = [1, 2]":                           "takes one value",
		"pid = 1\n[clock]\na = 1":                "line 2: clock takes a value, not a block",
		"pid: 1\nprocess_name: “app”":            "line 2: expected a value for process_name",
		"process_name: \"caf\xe9\"":              "not UTF-8",
		"duration = 30":                          `not a duration such as "30s"`,
		"plugin_configs {\nplugin_name: \"cpu\"": `"}" to close the block of line 1`,
		"request_id: 1":                          `no plugin_configs with plugin_name "nativehook"`,
		"{\"pid\": 1":                            "unexpected",
		strings.Repeat("a{", 100):                "nest more than",
		"a = " + strings.Repeat("[", 100000):     "at most 1000 brackets",
		strings.Repeat("\n", maxFileBytes+1):     "at most 256 KiB",
	} {
		if _, err := Parse("c", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func TestSet(t *testing.T) {
	c := mustParse(t, "expand_pids = [9]\npid = 5")
	for _, assignment := range []string{"expand_pids=1, 2", `process_name=a="b",c`, "max-file-size=1M", "blocked=false"} {
		if err := c.Set(assignment); err != nil {
			t.Fatal(err)
		}
	}
	if c.Set("pid=x") == nil || c.Set("pid") == nil {
		t.Error("a bad assignment was accepted")
	}
	want := &pb.NativeHookConfig{Pid: 5, ExpandPids: []int32{1, 2}, ProcessName: `a="b",c`}
	if !proto.Equal(c.Hook, want) || c.MaxFileBytes != 1<<20 || !c.Has("blocked") {
		t.Errorf("got %+v", c)
	}
}

func TestPresetsNeedNoCorrection(t *testing.T) {
	for _, name := range Presets() {
		c, err := Load(name)
		if err == nil {
			c, err = c.Resolve(Target{Release: Release510})
		}
		if err != nil || len(c.Notes) > 0 {
			t.Errorf("%s: %v, %+v", name, err, c)
		}
	}
}

func TestRealRequests(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testkit.Shared(t, "data", "configs"), "*.txt"))
	if len(paths) == 0 {
		t.Fatal("no configs")
	}
	for _, path := range paths {
		c, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		var got, want map[string]any
		written, _ := c.Marshal("json")
		expected, _ := os.ReadFile(strings.TrimSuffix(path, ".txt") + ".expected.json")
		if json.Unmarshal(written, &got) != nil || json.Unmarshal(expected, &want) != nil {
			t.Fatalf("%s: not JSON", path)
		}
		for _, key := range hookKeys {
			if value, given := want[key]; given != c.Has(key) || given && !reflect.DeepEqual(got[key], value) {
				t.Errorf("%s: %s is %v, want %v", path, key, got[key], value)
			}
		}
	}
}

// FuzzParse also checks that whatever loads can be printed in every format and loaded again.
func FuzzParse(f *testing.F) {
	f.Add(request)
	f.Add("process_name = \"a\\u0001\\\"<é>\"\nasync_type = ['promise']\nduration = '1m'\nmax_file_size = '1G'")
	f.Add(`{"restrace_tag": ["a", ""], "pid": -1}`)
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse("c", []byte(text))
		if err != nil || len(text) > 900 {
			return
		}
		for _, format := range []string{"toml", "json", "textproto", "request"} {
			written, err := c.Marshal(format)
			if err != nil {
				t.Fatal(err)
			}
			again, err := Parse(format, written)
			if err != nil || !proto.Equal(again.Hook, c.Hook) || again.Output != c.Output {
				t.Fatalf("%v: %+v\n%s", err, again, written)
			}
		}
	})
}
