package trace

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
	"nativehook/internal/testing/testkit"
)

func symbols(entrySize uint32, address uint64, names ...string) *pb.SymbolTable {
	table := &pb.SymbolTable{
		FilePathId: 1, SymEntrySize: entrySize, TextExecVaddr: 0x2000, TextExecVaddrFileOffset: 0x1000,
		SymTable: make([]byte, entrySize), StrTable: []byte{0},
	}
	le := binary.LittleEndian
	for _, name := range names {
		entry := le.AppendUint32(nil, uint32(len(table.StrTable)))
		if entrySize == 16 {
			entry = append(le.AppendUint32(le.AppendUint32(entry, uint32(address|1)), 0x40), 0x12, 0, 1, 0)
		} else {
			entry = le.AppendUint64(le.AppendUint64(append(entry, 0x12, 0, 1, 0), address), 0x40)
		}
		table.SymTable, table.StrTable, address = append(table.SymTable, entry...), append(table.StrTable, name+"\x00"...), address+0x100
	}
	return table
}

// compressed defines stack 1 as f<main and stack 2 as main.
func compressed(pid int32, f string) []any {
	return []any{
		symbolName(pid, 1, f), symbolName(pid, 2, "main"), filePath(pid, 1, "/app"),
		&pb.FrameMap{Pid: pid, Id: 1, Frame: &pb.Frame{Ip: 1, SymbolNameId: 1, FilePathId: 1}},
		&pb.FrameMap{Pid: pid, Id: 2, Frame: &pb.Frame{Ip: 2, SymbolNameId: 2, FilePathId: 1}},
		&pb.StackMap{Pid: pid, Id: 1, FrameMapId: []uint64{1, 2}}, &pb.StackMap{Pid: pid, Id: 2, FrameMapId: []uint64{2}},
	}
}

func threeBlocks(stack uint32, frames ...*pb.Frame) []byte {
	alloc := func(addr, size uint64) *pb.AllocEvent {
		return &pb.AllocEvent{Pid: 7, Tid: 7, Addr: addr, Size: size, StackId: stack, FrameInfo: frames, ThreadNameId: 1}
	}
	return batch(at{0, alloc(0x10, 100)}, at{1, alloc(0x20, 5<<30)}, at{2, &pb.FreeEvent{Pid: 7, Tid: 7, Addr: 0x20}},
		at{3, alloc(0x20, 8)}, at{4, &pb.FreeEvent{Pid: 7, Tid: 7, Addr: 0x999}})
}

const threeBlocksSite = "7 malloc[] f()<main 3/5368709228 2/108 5368709220"

func stockModes() map[string][]byte {
	offline := func(entrySize uint32) []byte {
		return section(0, configRecord(&pb.NativeHookConfig{OfflineSymbolization: true}),
			batch(&pb.StackMap{Id: 1, Ip: []uint64{0x0023_0000_0000_7010, 0x7140}}), threeBlocks(1),
			batch(filePath(0, 1, "/app"), &pb.MapsInfo{Pid: 7, Start: 0x7000, End: 0x8000, Offset: 0x1000, FilePathId: 1},
				symbols(entrySize, 0x2000, "_Z1fv", "main")))
	}
	return map[string][]byte{
		"plain, with no config": section(0, threeBlocks(0, &pb.Frame{SymbolName: []byte("f()")}, &pb.Frame{SymbolName: []byte("main")})),
		"string_compressed": section(0, configRecord(&pb.NativeHookConfig{StringCompressed: true}),
			batch(compressed(0, "f()")[:3]...), threeBlocks(0, &pb.Frame{SymbolNameId: 1, FilePathId: 1}, &pb.Frame{SymbolNameId: 2, FilePathId: 1})),
		"callframe_compress":                             section(0, configRecord(&pb.NativeHookConfig{CallframeCompress: true}), batch(compressed(0, "f()")...), threeBlocks(1)),
		"offline, with late tables and a signed address": offline(24),
		"offline, 32-bit Thumb":                          offline(16),
	}
}

func TestEveryEventMode(t *testing.T) {
	for name, data := range stockModes() {
		t.Run(name, func(t *testing.T) {
			p := mustRead(t, Options{}, data)
			expectSites(t, p, threeBlocksSite)
			if totals := p.Totals(profile.Heap); totals.Temporaries != 1 || p.Health().UnknownFrees != 1 || p.Incomplete {
				t.Errorf("totals %+v, health %+v, notes %q", totals, p.Health(), p.Notes)
			}
		})
	}
}

func TestContainerFaults(t *testing.T) {
	definitions, events := batch(append(compressed(0, "f()"), threadName(1, "app"))...), threeBlocks(1)
	whole := section(0, definitions, events)
	withLength := func(length int) []byte {
		data := slices.Clone(whole)
		binary.LittleEndian.PutUint64(data[8:], uint64(length))
		return data
	}
	for name, tc := range map[string]struct {
		data []byte
		cut  bool
	}{
		"killed early":              {withLength(headerSize), true},
		"the 4.1 service's length":  {withLength(len(whole) - 8), false},
		"grown ahead in zeros":      {slices.Concat(whole, make([]byte, 5000)), true},
		"cut inside a later record": {slices.Concat(whole, events[:20]), true},
		"other plugins": {slices.Concat(section(0, record("ftrace-plugin", []byte{0xff}), definitions),
			section(1, []byte("PERFILE2"), events), section(0, events), section(1000, []byte("raw"))), false},
	} {
		t.Run(name, func(t *testing.T) {
			p := mustRead(t, Options{}, tc.data)
			expectSites(t, p, threeBlocksSite)
			if p.Incomplete != tc.cut || p.Processes[0].Name != "app" {
				t.Errorf("incomplete: %v, name %q", p.Incomplete, p.Processes[0].Name)
			}
		})
	}
	config := configRecord(&pb.NativeHookConfig{CallframeCompress: true})
	expectSites(t, mustRead(t, Options{}, section(0, config, definitions), section(0, config, events)), threeBlocksSite)
	expectSites(t, mustRead(t, Options{}, section(0, config, events)), strings.Replace(threeBlocksSite, "f()<main", "[undefined stack 1]", 1))
}

func TestRefusals(t *testing.T) {
	for want, data := range map[string][]byte{
		"it is empty":              nil,
		`starts with "hello, w"`:   []byte("hello, world"),
		"nativehook perf reads":    []byte("PERFILE2 and more"),
		"ends before its first":    []byte(magic),
		"only that of other":       section(0, record("cpu-plugin", nil)),
		"the record at byte 1024":  section(0, record("nativehook", []byte{0x0a, 0x7f})),
		"reads up to format 1":     section(0, batch(&pb.Extension{Recording: &pb.Recording{FormatVersion: 2}})),
		"more than 65535 frames":   section(0, batch(&pb.StackMap{Id: 1, Ip: make([]uint64, 70000)})),
		"node 1 uses a frame":      section(0, batch(&pb.Extension{Recording: ownRecording(0), Nodes: &pb.Nodes{CallerDistance: []uint32{0}, Frame: []uint32{4}}})),
		"parallel lists differ in": section(0, batch(&pb.Extension{Recording: ownRecording(0), Frames: &pb.Frames{Module: []uint32{0}}})),
	} {
		if _, err := readBytes(t, Options{}, data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestMappingsAndTracedMemory(t *testing.T) {
	mmap := func(addr, size uint64, kind string) *pb.MmapEvent {
		return &pb.MmapEvent{Pid: 7, Addr: addr, Size: size, Type: []byte(kind), StackId: 2}
	}
	p := mustRead(t, Options{}, section(0, configRecord(&pb.NativeHookConfig{MemtraceEnable: true}), batch(compressed(0, "f")...), batch(
		at{0, mmap(0x10000, 0x4000, "")}, at{0, &pb.MemTagEvent{Addr: 0x10000, Size: 0x4000, Tag: []byte("Anonymous:arena")}},
		at{1, mmap(0x20000, 0x1000, "FilePage:font.ttf")}, at{2, mmap(0x10010, 64, "pool")}, at{2, mmap(0x10080, 32, "pool")},
		at{3, &pb.MunmapEvent{Pid: 7, Addr: 0x10010}}, at{4, &pb.MunmapEvent{Pid: 7, Addr: 0x11000, Size: 0x1000}},
	)))
	expectSites(t, p, "7 mmap[arena] main 1/16384 1/12288 16384", "7 file[font.ttf] main 1/4096 1/4096 4096", "7 traced[pool] main 2/96 1/32 96")
	if heap := p.Totals(profile.Heap); heap != (profile.Counters{}) {
		t.Errorf("the heap has %+v", heap)
	}
}

// resources is a 6.1 trace: descriptor 0, and four objects of which one moves out of a region that is then freed.
func resources() []byte {
	message := func(kind protowire.Number, values map[protowire.Number]uint64) *pb.NativeHookData {
		body := []byte{eventPID << 3, 7}
		for _, number := range slices.Sorted(maps.Keys(values)) {
			body = protowire.AppendVarint(protowire.AppendTag(body, number, protowire.VarintType), values[number])
		}
		d := new(pb.NativeHookData)
		d.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, kind, protowire.BytesType), body))
		return d
	}
	type values = map[protowire.Number]uint64
	const arkTS = 6
	return section(0, batch(compressed(0, "f")...), batch(
		message(16, values{3: 0, 4: 0, 6: 1, 9: 2}),
		message(16, values{3: 0x1000, 4: arkTS, 6: 10, 9: 1}), message(16, values{3: 0x1010, 4: arkTS, 6: 200, 9: 1}),
		message(16, values{3: 0x2000, 4: arkTS, 6: 3000, 9: 1}), message(16, values{3: 0x3000, 4: arkTS, 6: 40000, 9: 1}),
		message(19, values{3: 0x1010, 4: 0x90000, 5: arkTS, 6: 200}), message(20, values{3: 0x1000, 4: arkTS, 5: 0x1000}),
		message(17, values{3: 0x3000, 4: otherResource}), message(21, nil),
	))
}

func TestResourcesOf61(t *testing.T) {
	p := mustRead(t, Options{}, resources())
	expectSites(t, p, "7 traced[FD] main 1/1 1/1 1", "7 traced[ARKTS_HEAP] f<main 4/43210 2/3200 43210")
	if !strings.Contains(p.Notes[0], "1 records of kinds") {
		t.Errorf("notes: %q", p.Notes)
	}
}

func TestIDsOfEachProcess(t *testing.T) {
	p := mustRead(t, Options{}, section(0, configRecord(&pb.NativeHookConfig{ExpandPids: []int32{7, 8}}),
		batch(compressed(7, "f")...), batch(compressed(8, "g")...),
		batch(at{0, &pb.AllocEvent{Pid: 7, Addr: 16, Size: 1, StackId: 1}}, at{0, &pb.AllocEvent{Pid: 8, Addr: 16, Size: 2, StackId: 1}})))
	expectSites(t, p, "7 malloc[] f<main 1/1 1/1 1", "8 malloc[] g<main 1/2 1/2 2")
}

func TestOfflineFramesWithoutSymbols(t *testing.T) {
	p := mustRead(t, Options{}, section(0, batch(
		filePath(0, 1, "/lib/a.so"), filePath(0, 2, "pages/Index.ets:12:5"), filePath(0, 3, "/lib/b.so"), symbolName(0, 1, "onClick"),
		symbols(24, 0x2000, "f"), &pb.MapsInfo{Start: 0x7000, End: 0x8000, Offset: 0x1000, FilePathId: 1},
		&pb.FrameMap{Id: 9, Frame: &pb.Frame{SymbolNameId: 1, FilePathId: 2}},
		&pb.StackMap{Id: 1, Ip: []uint64{0x7040, 0x7041, 0x9999, scriptMark<<markShift | 9}},
		&pb.MapsInfo{Start: 0x7000, End: 0x8000, FilePathId: 3}, &pb.StackMap{Id: 2, Ip: []uint64{0x7040}},
		at{0, &pb.AllocEvent{Pid: 7, Addr: 16, Size: 1, StackId: 1}}, at{0, &pb.AllocEvent{Pid: 7, Addr: 32, Size: 1, StackId: 2}},
	)))
	expectSites(t, p, "7 malloc[] f<a.so+0x2041<[unknown]+0x9999<onClick 1/1 1/1 1", "7 malloc[] b.so+0x40 1/1 1/1 1")
	script := slices.IndexFunc(p.Frames, func(f profile.Frame) bool { return f.Kind == profile.Script })
	if line := p.Lines(uint32(script))[0]; line.Source != "pages/Index.ets" || line.Line != 12 {
		t.Errorf("the ArkTS frame is at %+v", line)
	}
}

func statisticsTrace(config *pb.NativeHookConfig) []byte {
	config.StatisticsInterval = 10
	stackRow := func(seconds float64, id uint32, size, applied, released uint64) at {
		return at{seconds, &pb.RecordStatisticsEvent{
			Pid: 7, CallstackId: id, ApplyCount: applied, ReleaseCount: released, ApplySize: applied * size, ReleaseSize: released * size,
		}}
	}
	const sizeFrame = sizeMark << markShift
	return section(0, configRecord(config), batch(compressed(0, "f")...), batch(
		&pb.StackMap{Id: 3, FrameMapId: []uint64{sizeFrame | 8, 1, 2}}, &pb.StackMap{Id: 4, FrameMapId: []uint64{sizeFrame | 4096, 1, 2}},
		stackRow(10, 3, 8, 10, 0), stackRow(10.001, 2, 2048, 1, 0),
		stackRow(20, 4, 4096, 2, 0), stackRow(20.001, 2, 2048, 1, 1),
		stackRow(30, 4, 4096, 3, 2), stackRow(30.001, 3, 8, 15, 5),
	))
}

func TestStatistics(t *testing.T) {
	p := mustRead(t, Options{}, statisticsTrace(&pb.NativeHookConfig{}))
	expectSites(t, p, "7 malloc[] f<main 18/12408 11/4176 8272", "7 malloc[] main 1/2048 0/0 0")
	if p.Totals(profile.Heap).PeakBytes != 8272 || p.Lacks.Temporaries == "" || len(p.Processes[0].Timeline) != 3 || p.Processes[0].Histogram[4] != 15 {
		t.Errorf("got %+v, %+v", p.Processes[0], p.Lacks)
	}

	p = mustRead(t, Options{From: 15 * time.Second, To: 25 * time.Second}, statisticsTrace(&pb.NativeHookConfig{}))
	expectSites(t, p, "7 malloc[] f<main 2/8192 2/8192 8192", "7 malloc[] main 0/0 0/0 0")

	// A block of 2048 is sampled with a chance of 1 - e^-0.5, so it stands for 2.54.
	p = mustRead(t, Options{}, statisticsTrace(&pb.NativeHookConfig{SampleInterval: 4096}))
	if got := p.Sites[1]; !p.Estimated || got.Allocations != 3 || got.AllocatedBytes != 5205 {
		t.Errorf("sampled: got %+v", got)
	}
}

func TestExactWindow(t *testing.T) {
	data := stockModes()["callframe_compress"]
	expectSites(t, mustRead(t, Options{From: 1500 * time.Millisecond}, data), "7 malloc[] f()<main 1/8 1/8 8")
	expectSites(t, mustRead(t, Options{To: 500 * time.Millisecond}, data), "7 malloc[] f()<main 1/100 1/100 100")
	if _, err := readBytes(t, Options{From: time.Minute}, data); err == nil || !strings.Contains(err.Error(), "ends at 4s") {
		t.Errorf("a window after the end: %v", err)
	}
}

func TestRealTrace(t *testing.T) {
	type totals struct {
		Allocations int64 `json:"allocations"`
		Bytes       int64 `json:"allocated_bytes"`
		Leaked      int64 `json:"leaked_bytes"`
		Peak        int64 `json:"peak_bytes"`
	}
	var want struct {
		Totals   totals
		Mappings totals `json:"mapping_totals"`
		Stacks   []struct {
			totals
			Type      string
			Functions []string
		}
	}
	expected, _ := os.ReadFile(testkit.Shared(t, "data", "traces", "mmap-arm32", "expected.json"))
	if err := json.Unmarshal(expected, &want); err != nil {
		t.Fatal(err)
	}
	p, err := Read([]string{testkit.Shared(t, "data", "traces", "mmap-arm32", "Mmap.htrace")}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	for ledger, want := range []totals{profile.Heap: want.Totals, profile.Mappings: want.Mappings} {
		if c := p.Totals(profile.Ledger(ledger)); (totals{c.Allocations, c.AllocatedBytes, c.LeakedBytes, c.PeakBytes}) != want {
			t.Errorf("ledger %d: got %+v, want %+v", ledger, c, want)
		}
	}
	byNames := map[string]totals{}
	for _, site := range p.Sites {
		key := fmt.Sprint(site.Type, functions(p, site.Node))
		byNames[key] = totals{Allocations: byNames[key].Allocations + site.Allocations, Bytes: byNames[key].Bytes + site.AllocatedBytes}
	}
	for _, stack := range want.Stacks {
		if got := byNames[fmt.Sprint(stack.Type, " ", stack.Functions)]; got != stack.totals || len(byNames) != len(want.Stacks) {
			t.Errorf("%v: got %+v, among %d stacks", stack, got, len(byNames))
		}
	}
}
