package hook

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"nativehook/configs"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/testing/testkit"
)

type hexNumber uint64

func (h *hexNumber) UnmarshalText(text []byte) error {
	value, err := strconv.ParseUint(string(text), 0, 64)
	*h = hexNumber(value)
	return err
}

type capturedRecord struct {
	Type, Text, Tag               string
	Addr                          hexNumber
	Size                          uint64
	TID, Flags                    uint32
	Sec, Nsec                     int64
	Chain                         hexNumber `json:"chain_id"`
	FileOffset                    uint64    `json:"file_offset"`
	StackLength                   int       `json:"stack_length"`
	Addresses, Registers, Callers []hexNumber
}

type capture struct {
	Release, Arch string
	PID           uint32
	Config        map[string]any
	Images        []struct {
		File    string
		Ring    int
		Records []capturedRecord
	}
}

func (c *capture) number(key string) uint32 {
	value, _ := c.Config[key].(float64)
	return uint32(value)
}

func (c *capture) hookConfig() *pb.NativeHookConfig {
	on := func(key string) bool { return c.Config[key] == true }
	config := &pb.NativeHookConfig{
		SmbPages: int32(c.number("ring_size") / 4096), MaxStackDepth: int32(c.number("max_stack_depth")), FilterSize: int32(c.number("filter_size")),
		FpUnwind: on("fp"), Blocked: on("blocked"), MemtraceEnable: on("memtrace"), FreeStackReport: on("free_stack"), MunmapStackReport: on("munmap_stack"),
		SampleInterval: c.number("sample_interval"), StatisticsInterval: c.number("statistics_interval"), DumpNmd: on("print_nmd"),
		JsStackReport: int32(c.number("js_stack_report")), MaxJsStackDepth: c.number("max_js_stack_depth"),
	}
	if on("bare_free") {
		config.StatisticsInterval, config.OfflineSymbolization = 10, true
	}
	return config
}

var capturedKinds = map[string]event.Kind{
	"malloc": event.Malloc, "free": event.Free, "bare_free": event.Free, "mmap": event.Mmap, "mmap_file": event.MmapFile, "munmap": event.Munmap,
	"using": event.TracedAlloc, "unusing": event.TracedFree, "thread_name": event.ThreadName, "vma_name": event.NameMapping,
	"file_mapping": event.ModuleMap, "js_stack": event.ScriptStack, "allocator_stats": event.AllocatorStats,
}

// givesEvent is false for the records that only the decoder needs, and for failed calls.
func (r capturedRecord) givesEvent() bool {
	kind := capturedKinds[r.Type]
	return r.Type != "tag" && r.Type != "end" && (kind > event.TracedFree || r.Addr != 0 && r.Addr != 0xffffffff && r.Addr != 1<<64-1)
}

func (r capturedRecord) check(t *testing.T, ev *event.Event, lessFour bool, lastPath *string) {
	want := event.Event{
		Kind: capturedKinds[r.Type], Addr: uint64(r.Addr), Size: r.Size, TID: r.TID, Time: r.Sec*1e9 + r.Nsec, Chain: uint64(r.Chain),
		Offset: r.FileOffset, Executable: r.Flags&4 != 0, Text: []byte(r.Text + r.Tag), Memory: make([]byte, r.StackLength),
	}
	if r.Type == "bare_free" {
		want.Time = ev.Time
	} else if r.Type == "file_mapping" && r.Text == "" {
		want.Text = []byte(*lastPath)
	} else if r.Type == "file_mapping" {
		*lastPath = r.Text
	}
	for i, pc := range r.Addresses {
		if lessFour {
			pc += 4
		}
		if want.PCs = append(want.PCs, uint64(pc)); i < len(r.Callers) && pc != r.Callers[i] {
			t.Errorf("address %d is %#x, and the true caller %#x", i, pc, r.Callers[i])
		}
	}
	if n := len(r.Registers); n > 0 && r.Registers[n-1] != 0 {
		for _, value := range r.Registers {
			want.Regs = append(want.Regs, uint64(value))
		}
	}
	show := func(e *event.Event) string {
		return fmt.Sprintf("%v %q %x", []any{e.Kind, e.Addr, e.Size, e.TID, e.Time, e.Chain, e.Offset, e.Executable, len(e.Memory)}, e.Text, [][]uint64{e.PCs, e.Regs})
	}
	if show(ev) != show(&want) {
		t.Errorf("a %s record gives\n%s, want\n%s", r.Type, show(ev), show(&want))
	}
}

func TestCapturesOfTheRealClient(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testkit.Shared(t, "data", "stock-client"), "*", "expected.json"))
	if len(paths) == 0 {
		t.Fatal("no captures")
	}
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			read := func(name string) []byte {
				data, err := os.ReadFile(filepath.Join(filepath.Dir(path), name))
				if err != nil {
					t.Fatal(err)
				}
				return data
			}
			var c capture
			if err := json.Unmarshal(read("expected.json"), &c); err != nil {
				t.Fatal(err)
			}
			release, err := configs.ParseRelease(c.Release)
			if err != nil {
				t.Fatal(err)
			}
			d, narrow := dialects[release], map[string]int{"arm": 1}[c.Arch]
			if pid, err := readGreeting(bytes.NewReader(read("client.bin"))); pid != c.PID || err != nil {
				t.Errorf("the greeting gives pid %d, %v", pid, err)
			}

			config, accepted := d.encodeConfig(c.hookConfig(), int32(c.number("clock_id")), narrow), read("daemon.bin")
			if c.Config["three_rings"] == true { // two choices that we never make
				config[37] = 1
			}
			if c.number("nmd_type") == 1 {
				config[d.config.nmdWhen] = 1
			}
			if want := accepted[8:le.Uint32(accepted[4:])]; !bytes.Equal(config, want) {
				t.Errorf("our config is\n%x, and the client accepted\n%x", config, want)
			}

			tags := map[uint16][]byte{} // texts come once, in the first image
			for _, image := range c.Images {
				decoder, left, lastPath := newStockDecoder(d, c.hookConfig(), read(image.File), narrow), image.Records, ""
				skip := func() {
					for len(left) > 0 && !left[0].givesEvent() {
						left = left[1:]
					}
				}
				decoder.tags, decoder.pid = tags, c.PID
				decoder.handle = func(ev *event.Event) {
					if skip(); len(left) == 0 {
						t.Fatalf("%s: one event too many: %+v", image.File, ev)
					}
					left[0].check(t, ev, release >= configs.Release510, &lastPath)
					left = left[1:]
				}
				err := decoder.ring.drain(true, decoder.decode)
				if skip(); err != nil || len(left) > 0 || int(decoder.ring.records) != len(image.Records) {
					t.Errorf("%s: %d records gave no event, %d of %d were read; %v", image.File, len(left), decoder.ring.records, len(image.Records), err)
				}
				if strings.HasPrefix(image.File, "ring") && decoder.ring.missing != 0 {
					t.Errorf("%s: %d records are missing by the header's count", image.File, decoder.ring.missing)
				}
			}
		})
	}
}
