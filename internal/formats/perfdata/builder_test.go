package perfdata

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nativehook/elf"
	"nativehook/internal/profile"
	"nativehook/unwind"
)

const (
	kernelMarker = ^uint64(127)
	plainSample  = sampleIP | sampleTID | sampleTime | sampleID | samplePeriod | sampleChain
	rawSample    = plainSample | sampleUserRegisters | sampleUserStack
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// pack lays out its arguments. An int is 8 bytes, a string ends in zero, and a prefixed has its length first.
func pack(parts ...any) (data []byte) {
	for _, part := range parts {
		switch v := part.(type) {
		case int:
			data = le.AppendUint64(data, uint64(v))
		case uint64:
			data = le.AppendUint64(data, v)
		case u32:
			data = le.AppendUint32(data, uint32(v))
		case []uint64:
			for _, word := range v {
				data = le.AppendUint64(data, word)
			}
		case string:
			data = append(append(data, v...), 0)
		case prefixed:
			data = append(data, pack(u32(len(v)+1), string(v))...)
		default:
			data = append(data, v.([]byte)...)
		}
	}
	return data
}

type (
	u32      uint32
	prefixed string
)

// A recording is a perf.data under construction. Event i has the id 100+i.
type recording struct {
	sampleType, registerMask uint64
	events                   int
	idOnAll                  bool
	time                     int // of the next record
	records                  []byte
	features                 map[int][]byte
}

func newRecording(arch string, sampleType uint64) *recording {
	return &recording{sampleType: sampleType, events: 1, features: map[int][]byte{featureArch: pack(prefixed(arch))}}
}

func (r *recording) add(kind, misc int, parts ...any) {
	body := pack(parts...)
	if r.idOnAll && kind != recordSample {
		body = pack(body, 0, r.time, 100)
	}
	r.records = pack(r.records, u32(kind), u32(misc|(8+len(body))<<16), body)
}

func (r *recording) mmap(pid u32, start, size, offset uint64, path string) {
	r.add(recordMmap, modeUser, pid, pid, start, size, offset, path)
}

// sample adds a sample of event 0 with period 10.
func (r *recording) sample(pid u32, ip uint64, chain []uint64, rest ...any) {
	mode := modeUser
	if ip>>63 != 0 {
		mode = modeKernel
	}
	r.add(recordSample, mode, ip, pid, pid, r.time, 100, 10, len(chain), chain, pack(rest...))
}

func (r *recording) bytes() []byte {
	var ids, attributes, table, contents []byte
	flags := 0
	if r.idOnAll {
		flags = 1 << 18
	}
	for i := range r.events {
		attributes = pack(attributes, u32(1), u32(88), i, 0, r.sampleType, 0, flags, 0, 0, 0, 0, r.registerMask, fileHeaderSize+len(ids), 8)
		ids = pack(ids, 100+i)
	}
	start := fileHeaderSize + len(ids) + len(attributes)
	present := make([]byte, 32)
	for _, feature := range slices.Sorted(maps.Keys(r.features)) {
		present[feature/8] |= 1 << (feature % 8)
		table = pack(table, start+len(r.records)+16*len(r.features)+len(contents), len(r.features[feature]))
		contents = pack(contents, r.features[feature])
	}
	return pack([]byte(magic), fileHeaderSize, 104, fileHeaderSize+len(ids), len(attributes), start, len(r.records), 0, 0, present,
		ids, attributes, r.records, table, contents)
}

func save(t testing.TB, data []byte) string {
	path := filepath.Join(t.TempDir(), "perf.data")
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// play runs an analysis and shows each sample to visit.
func play(t testing.TB, path string, opts Options, visit func(*analysis, profile.SiteKey)) *profile.Profile {
	t.Helper()
	opts.Finder = elf.NewFinder(elf.Options{SymbolDirs: opts.SymbolDirs})
	defer opts.Finder.Close()
	var a *analysis
	err := withFile(path, func(f *file) error {
		a = newAnalysis(f, opts)
		defer a.binaries.close()
		return a.run(func(p *process, s *sample, key profile.SiteKey) {
			a.count(p, s, key)
			visit(a, key)
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	return a.profile
}

// stacks gives a line for each sample, innermost frame first, and the notes.
func stacks(t testing.TB, data []byte, opts Options) (lines []string, p *profile.Profile) {
	t.Helper()
	p = play(t, save(t, data), opts, func(a *analysis, key profile.SiteKey) {
		var words []string
		for node := key.Node; node != 0; node = a.profile.Nodes[node].Caller {
			frame := a.profile.Frames[a.profile.Nodes[node].Frame]
			if frame.Function == "" {
				frame.Function = fmt.Sprintf("%s+%#x", a.profile.Modules[frame.Module].Name(), frame.Address)
			}
			words = append(words, frame.Function)
		}
		if key.Expanded {
			words = append(words, "(expanded)")
		}
		if key.End != unwind.Complete {
			words = append(words, "("+key.End.String()+")")
		}
		lines = append(lines, strings.Join(words, " "))
	})
	return lines, p
}

func expectStacks(t *testing.T, data []byte, opts Options, want ...string) *profile.Profile {
	t.Helper()
	got, p := stacks(t, data, opts)
	if !slices.Equal(got, want) {
		t.Errorf("got\n\t%s\nwant\n\t%s\nnotes: %q", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"), p.Notes)
	}
	return p
}

func expectNote(t *testing.T, p *profile.Profile, want string) {
	t.Helper()
	if !strings.Contains(strings.Join(p.Notes, "\n"), want) {
		t.Errorf("no note has %q: %q", want, p.Notes)
	}
}
