package tracecheck

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"nativehook/internal/formats/pb"
)

func record(name string, data []byte) []byte {
	body, _ := proto.Marshal(&pb.ProfilerPluginData{Name: name, Data: data})
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func encode(t *testing.T, m proto.Message, text string) []byte {
	if err := prototext.Unmarshal([]byte(text), m); err != nil {
		t.Fatal(err)
	}
	data, _ := proto.Marshal(m)
	return data
}

func header(length uint64) []byte {
	h := append([]byte("OHOSPROF"), make([]byte, 1016)...)
	binary.LittleEndian.PutUint64(h[8:], length)
	h[60], h[68] = 1, 1
	return h
}

// Each demand must be able to fail.
func TestEachBreachIsFound(t *testing.T) {
	const (
		compressed, offline, statistics = "callframe_compress:true", "offline_symbolization:true", "statistics_interval:1"

		alloc   = "tv_sec:1 alloc_event{addr:8};"
		path    = "file_path{id:1};"
		null    = `\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0`
		symbols = `symbol_tab{file_path_id:1 sym_entry_size:24 str_table:"\0" sym_table:"` + null + `"};`
		mapping = "maps_info{file_path_id:1 start:4096 end:8192};"
		row     = "stack_map{id:1};statistics_event{callstack_id:1 apply_count:2 apply_size:9};"
	)
	traces := map[string][]byte{
		"F1": header(1024),
		"F2": append(header(1<<40), record("", []byte{1})...),
		"F3": append(header(1<<40), record("other", nil)...),
		"F5": append(header(1<<40), record("nativehook", nil)...),
		"F6": append(header(1<<40), record("nativehook_config", []byte{0xa0, 1, 0})...),
		"F7": slices.Concat(header(1<<40), record("nativehook_config", nil), record("nativehook", []byte{0x0a, 4, 0x72, 2, 0x18, 1})),
		"I8": append(header(1<<40), record("memory-plugin", nil)...),
	}
	for label, tc := range map[string][2]string{
		"":           {offline, path + symbols + mapping + "stack_map{id:1 ip:5000};" + alloc},
		"I1":         {"", path + path},
		"I2":         {compressed, "alloc_event{stack_id:3};"},
		"I3":         {compressed, "frame_map{id:1 frame{symbol_name:'f'}};"},
		"I4":         {"expand_pids:2", ""},
		"I5":         {"pid:1 process_name:'app'", ""},
		"I6":         {"", alloc + "tv_sec:2 alloc_event{addr:8 pid:2};"},
		"I7":         {"", "thread_name_map{id:1};thread_name_map{id:1};"},
		"E1":         {"", "tv_sec:1700000000 alloc_event{};"},
		"E2":         {"", alloc + "alloc_event{addr:9};"},
		"E3":         {"", alloc + "tv_sec:1 free_event{addr:8};"},
		"E4":         {"", "tv_sec:1 free_event{addr:8};"},
		"E5":         {"", alloc + alloc},
		"E6":         {"", "mmap_event{addr:8 size:9};tv_sec:1 munmap_event{addr:8 size:4};"},
		"E7":         {"", "mmap_event{addr:8 size:9};tag_event{addr:8 size:4};"},
		"S1":         {statistics, row + "statistics_event{callstack_id:1 apply_count:1 apply_size:9};"},
		"S2":         {statistics, "stack_map{id:1};statistics_event{callstack_id:1 apply_size:9 release_size:9};"},
		"S3":         {statistics, "stack_map{id:1 frame_map_id:0xffffff0000000010};"},
		"S4":         {statistics, row + alloc},
		"O1":         {offline, path + "symbol_tab{file_path_id:1};"},
		"O2":         {offline, path + strings.Replace(symbols, `sym_table:"\0`, `sym_table:"\1`, 1)},
		"O3":         {offline, path + mapping + "stack_map{id:1 ip:5000};"},
		"O4":         {offline, path + symbols + symbols},
		"O5":         {offline, "stack_map{id:1 ip:5000};"},
		"O6":         {offline, path + mapping + "maps_info{file_path_id:1 start:1 end:4096};"},
		"O6 between": {offline, path + "file_path{id:2};" + mapping + "maps_info{file_path_id:1 start:65536 end:69632};maps_info{file_path_id:2 start:16384 end:20480};"},
		"O7":         {offline, "stack_map{id:1 ip:0xfffffe0000000001};"},
		"O8":         {offline, path + mapping + mapping},
	} {
		var events strings.Builder
		for event := range strings.SplitSeq(tc[1], ";") {
			if event != "" {
				events.WriteString("events{" + event + "}")
			}
		}
		traces[label] = slices.Concat(header(1<<40), record("nativehook_config", encode(t, new(pb.NativeHookConfig), tc[0])),
			record("nativehook", encode(t, new(pb.BatchNativeHookData), events.String())))
	}
	for label, trace := range traces {
		breaches := Bytes(trace).Breaches
		rule, _, _ := strings.Cut(label, " ")
		if found := slices.ContainsFunc(breaches, func(b string) bool { return strings.HasPrefix(b, rule) }); found != (label != "") {
			t.Errorf("%q: found %q", label, breaches)
		}
	}
}
