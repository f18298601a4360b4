package trace

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
)

// These helpers write traces with the generated encoder, so they share nothing with the reader.

const second = 1_000_000_000

func marshal(m proto.Message) []byte {
	data, err := proto.Marshal(m)
	if err != nil {
		panic(err)
	}
	return data
}

func record(name string, data []byte) []byte {
	body := marshal(&pb.ProfilerPluginData{Name: name, Data: data})
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func section(kind uint32, records ...[]byte) []byte {
	out := make([]byte, headerSize)
	copy(out, magic)
	for _, r := range records {
		out = append(out, r...)
	}
	binary.LittleEndian.PutUint64(out[8:], uint64(len(out)))
	binary.LittleEndian.PutUint32(out[56:], kind)
	return out
}

func configRecord(c *pb.NativeHookConfig) []byte { return record("nativehook_config", marshal(c)) }

// at gives a message its time, in seconds.
type at struct {
	seconds float64
	message proto.Message
}

// batch takes stock messages, with or without a time, and at most one extension.
func batch(items ...any) []byte {
	b := new(pb.BatchNativeHookData)
	for _, item := range items {
		d := new(pb.NativeHookData)
		if timed, ok := item.(at); ok {
			ns := 1000*second + uint64(timed.seconds*second)
			d.TvSec, d.TvNsec, item = ns/second, ns%second, timed.message
		}
		switch m := item.(type) {
		case *pb.Extension:
			b.Extension = m
			continue
		case *pb.NativeHookData:
			d = m
		default:
			message := m.(proto.Message).ProtoReflect()
			for i, fields := 0, d.ProtoReflect().Descriptor().Fields(); i < fields.Len(); i++ {
				if fields.Get(i).Message() == message.Descriptor() {
					d.ProtoReflect().Set(fields.Get(i), protoreflect.ValueOf(message))
				}
			}
		}
		b.Events = append(b.Events, d)
	}
	return record("nativehook", marshal(b))
}

func symbolName(pid int32, id uint32, name string) *pb.NativeHookData {
	return &pb.NativeHookData{Event: &pb.NativeHookData_SymbolName{SymbolName: &pb.NameMap{Pid: pid, Id: id, Name: []byte(name)}}}
}

func filePath(pid int32, id uint32, name string) *pb.NativeHookData {
	return &pb.NativeHookData{Event: &pb.NativeHookData_FilePath{FilePath: &pb.NameMap{Pid: pid, Id: id, Name: []byte(name)}}}
}

func threadName(id uint32, name string) *pb.NativeHookData {
	return &pb.NativeHookData{Event: &pb.NativeHookData_ThreadNameMap{ThreadNameMap: &pb.NameMap{Id: id, Name: []byte(name)}}}
}

func readBytes(t testing.TB, options Options, files ...[]byte) (*profile.Profile, error) {
	var paths []string
	dir := t.TempDir()
	for i, data := range files {
		paths = append(paths, filepath.Join(dir, fmt.Sprint(i, ".htrace")))
		if err := os.WriteFile(paths[i], data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Read(paths, options)
}

func mustRead(t testing.TB, options Options, files ...[]byte) *profile.Profile {
	t.Helper()
	p, err := readBytes(t, options, files...)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func functions(p *profile.Profile, node uint32) (names []string) {
	for ; node != 0; node = p.Nodes[node].Caller {
		names = append(names, p.Lines(p.Nodes[node].Frame)[0].Function)
	}
	return names
}

// expectSites compares lines of "pid type[tag] inner<outer allocations/bytes leaked/bytes peak".
func expectSites(t *testing.T, p *profile.Profile, want ...string) {
	t.Helper()
	var got []string
	for _, s := range p.Sites {
		got = append(got, fmt.Sprintf("%d %v[%s] %s %d/%d %d/%d %d", p.Processes[s.Process].PID, s.Type, s.Tag,
			strings.Join(functions(p, s.Node), "<"), s.Allocations, s.AllocatedBytes, s.LeakedAllocations, s.LeakedBytes, s.PeakBytes))
	}
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
