package perfdata

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	"nativehook/elf"
	"nativehook/internal/profile"
	"nativehook/internal/testing/testkit"
)

const kernelText = uint64(0xffffffc010000000)

func hiperfRecording() *recording {
	r := newRecording("aarch64", rawSample)
	r.features[featureHiperfSymbols] = pack(u32(3),
		prefixed(kernelPath), u32(0), -1, 0, prefixed(""), u32(1), kernelText, u32(0), prefixed("schedule"),
		prefixed("/wifi.ko"), u32(1), -1, 0, prefixed(""), u32(1), 0x10, u32(0), prefixed("scan"),
		prefixed("/a.hap!libapp.so"), u32(2), 0x2000, 0x1000, prefixed("c0de"), u32(2), 0x2101, u32(0x20), prefixed("thumb"), 0x2000, u32(0x100), prefixed("main"))
	r.add(recordMmap, modeKernel, u32(0), u32(0), 0, -1, 0, kernelPath)
	r.add(recordMmap, modeKernel, u32(0), u32(0), kernelText+0x9000, 0x100, 0, "/wifi.ko")
	r.mmap(7, 0x5000, 0x1000, 0x1000, "/a.hap!libapp.so")
	r.sample(7, kernelText+0x9010, []uint64{kernelMarker, kernelText + 0x9010, kernelText + 8, userMarker, 0x5100, 1, 0x5011}, 0, 0)
	r.sample(7, 0x5120, []uint64{userMarker, 0x5120, userMarker, 0x5010}, 0, 0)
	r.sample(7, 0x9999, nil, 0, 0)
	r.sample(7, 0x5100, []uint64{userMarker, 0x7f12_3456_7890}, 0, 0)
	return r
}

var hiperfStacks = []string{"scan schedule thumb main", "a.hap!libapp.so+0x2120 main (expanded)", "[unknown]+0x9998", "thumb [unknown]+0x1234567890"}

func TestHiperf(t *testing.T) {
	data := hiperfRecording().bytes()
	expectStacks(t, data, Options{}, hiperfStacks...)

	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	must(w.Write(data))
	must(0, w.Close())
	expectStacks(t, packed.Bytes(), Options{}, hiperfStacks...)

	var once, twice bytes.Buffer
	if counts := must(Deduplicate(save(t, data), &once)); counts != (Deduplicated{WithID: 2, Plain: 1}) {
		t.Errorf("deduplicated %+v; the address of 47 bits needs a plain chain", counts)
	}
	expectStacks(t, once.Bytes(), Options{}, hiperfStacks...)
	if must(Deduplicate(save(t, once.Bytes()), &twice)); !bytes.Equal(once.Bytes(), twice.Bytes()) {
		t.Error("deduplicating again changed the file")
	}

	r := hiperfRecording()
	r.sample(7, 0x5000, nil, 0, 0, 0x184d9db)
	expectNote(t, expectStacks(t, r.bytes(), Options{}, append(hiperfStacks, "main")...), "in no unique stack table")
}

func TestHiperfFollowsCallsIntoServers(t *testing.T) {
	r := newRecording("aarch64", rawSample|sampleServerPIDs)
	r.features[featureHiperfSymbols] = pack(u32(0))
	r.mmap(7, 0x5000, 0x1000, 0, "/client")
	r.mmap(8, 0x5000, 0x1000, 0, "/server")
	r.sample(7, 0x5010, []uint64{userMarker, 0x5010, userMarker, 0x5020}, 0, 2, 8, 7, 0)
	expectStacks(t, r.bytes(), Options{}, "server+0x10 client+0x20")
}

func message(parts ...any) (data []byte) {
	for i := 0; i < len(parts); i += 2 {
		switch field := protowire.Number(parts[i].(int)); value := parts[i+1].(type) {
		case int:
			data = protowire.AppendVarint(protowire.AppendTag(data, field, protowire.VarintType), uint64(value))
		default:
			data = protowire.AppendBytes(protowire.AppendTag(data, field, protowire.BytesType), fmt.Appendf(nil, "%s", value))
		}
	}
	return data
}

func simpleperfRecording() *recording {
	sized := func(entry []byte) []byte { return pack(u32(len(entry)), entry) }
	r := newRecording("aarch64", plainSample)
	r.events = 2
	r.features[featureMetaInfo] = pack("event_type_info", "cpu-clock,1,0\nsched:sched_switch,1,1", "arm64_pac_mask", "0x7f000000000000")
	r.features[featureSimpleperfSymbols] = pack(
		sized(pack("/old.so", u32(simpleperfELF), 0x800, u32(1), 0x810, u32(4), "_Z3oldv")),
		sized(pack("/classes.dex", u32(simpleperfDex), 0, u32(1), 0x310, u32(4), "Main.run", u32(1), 0)),
		sized(pack("/jit", u32(simpleperfELF), 0, u32(1), 0x4010, u32(4), "Main.hot", 0)))
	r.features[featureSimpleperfSymbols2] = sized(message(1, "/new.so", 2, simpleperfELF, 3, 0x9000, 4, message(1, 0x9010, 2, 4, 3, "recent"), 6, message(1, 0x300)))
	r.mmap(7, 0x1000, 0x100, 0x300, "/old.so")
	r.mmap(7, 0x2000, 0x100, 0x300, "/new.so")
	r.mmap(7, 0x3000, 0x100, 0x300, "/classes.dex")
	r.add(recordMmap2, modeUser, u32(7), u32(7), 0x4000, 0x100, 0, 0, 0, 0, 0x4005, "/jit")
	kallsyms := fmt.Sprintf("%x T schedule\n%x d data\n", kernelText, kernelText+4)
	whole := pack(u32(recordKernelSymbols), u32((12+len(kallsyms))<<16), u32(len(kallsyms)), []byte(kallsyms))
	r.add(recordSplit, 0, whole[:20])
	r.add(recordSplit, 0, whole[20:])
	r.add(recordSplitEnd, 0)
	r.add(recordEventIDs, 0, 1, 1, 555)
	r.add(recordUnwindingResult, 0, 0, 900, 2, 0, 0, 0)
	r.sample(7, kernelText+8, []uint64{userMarker, 0x1010, 0x003a_0000_0000_2010, 0x3010, 0x4010})
	r.add(recordSample, modeUser, 0x2014, u32(7), u32(7), 5, 555, 1, 0)
	r.add(recordSample, modeUser, 0x2014, u32(7), u32(7), 5, 999, 1, 0)
	return r
}

func TestSimpleperf(t *testing.T) {
	data := simpleperfRecording().bytes()
	p := expectStacks(t, data, Options{}, "schedule old() recent Main.run Main.hot (unwind_info)")
	expectNote(t, p, "--event chooses another: sched:sched_switch (1 samples)")
	expectNote(t, p, "does not describe, which were left out: 1")
	for _, event := range []string{"1", "sched:sched_switch"} {
		expectStacks(t, data, Options{Event: event}, "new.so+0x9014")
	}
}

func linuxRecording() *recording {
	r := newRecording("x86_64", plainSample)
	r.idOnAll = true
	at := func(time int) *recording { r.time = time; return r }
	// One processor's buffer, then another's.
	at(1).add(recordComm, 0, u32(7), u32(7), "shell")
	at(2).mmap(7, 0x1000, 0x1000, 0, "/first")
	at(5).mmap(7, 0x1000, 0x800, 0, "/second")
	at(7).add(recordComm, miscExec, u32(8), u32(8), "child")
	at(3).sample(7, 0x1010, []uint64{userMarker, 0x1010, 0x1900})
	at(4).add(recordFork, 0, u32(8), u32(7), u32(8), u32(7), 4)
	at(6).sample(7, 0x1010, []uint64{userMarker, 0x1010, 0x1900})
	at(6).sample(8, 0x1010, nil)
	at(8).sample(8, 0x1010, nil)
	at(9).add(recordLost, 0, 100, 42)
	return r
}

var linuxStacks = []string{"first+0x10 first+0x900", "second+0x10 first+0x900", "first+0x10", "[unknown]+0x1010"}

func TestMappingsFollowTimeForkAndExec(t *testing.T) {
	p := expectStacks(t, linuxRecording().bytes(), Options{}, linuxStacks...)
	var got []string
	for _, process := range p.Processes {
		got = append(got, fmt.Sprint(process.PID, process.Name, process.Totals[profile.Heap].Period))
	}
	if want := []string{"7shell20", "8shell10", "8child10"}; !slices.Equal(got, want) || p.Health().LostEvents != 42 {
		t.Errorf("processes %q with %d lost, want %q with 42", got, p.Health().LostEvents, want)
	}
}

func TestKernelNamesFromACopyOfKallsyms(t *testing.T) {
	r := newRecording("x86_64", plainSample)
	r.add(recordMmap, modeKernel, u32(1<<32-1), u32(0), kernelText+0x800, 0x100, 0, "[wifi]")
	r.sample(7, kernelText+0x10, []uint64{kernelMarker, kernelText + 0x10, kernelText + 0x10, kernelText + 0x50, kernelText + 0x808})
	text := fmt.Sprintf("%x t second\r\n%x T first\r\n%x T _etext\r\n%x t scan\t[wifi]", kernelText+0x10, kernelText, kernelText+0x40, kernelText+0x800)
	expectStacks(t, r.bytes(), Options{Kallsyms: save(t, []byte(text))}, fmt.Sprintf("second first %s+%#x scan", kernelPath, kernelText+0x50))
	if k := parseKallsyms([]byte(text)); !k.has("first", kernelText) || k.has("first", kernelText+0x10) {
		t.Error("a kernel that has moved is not told from one that has not")
	}
}

func TestCompressedAndPipedFiles(t *testing.T) {
	r := linuxRecording()
	records := r.records
	var packed bytes.Buffer
	w := must(zstd.NewWriter(&packed))
	must(w.Write(records))
	must(0, w.Flush()) // perf never ends its stream
	r.records, r.idOnAll = nil, false
	r.add(recordCompressed, 0, packed.Bytes()[:30])
	r.add(recordCompressed2, 0, packed.Len()-30, packed.Bytes()[30:], 0)
	r.idOnAll = true
	expectStacks(t, r.bytes(), Options{}, linuxStacks...)

	attribute := r.bytes()[fileHeaderSize+8:][:88]
	r.records, r.idOnAll = nil, false
	r.add(recordAttribute, 0, attribute, 100)
	r.add(recordFeature, 0, featureArch, prefixed("x86_64"))
	expectStacks(t, pack([]byte(magic), pipeHeaderSize, r.records, records), Options{}, linuxStacks...)
}

func TestCutFilesGiveTheirWholeRecords(t *testing.T) {
	r := linuxRecording()
	r.features = nil
	data := r.bytes()
	if p := expectStacks(t, data[:len(data)-50], Options{}, linuxStacks[:3]...); !p.Incomplete {
		t.Error("a cut file is not marked")
	}
	le.PutUint64(data[48:], 0) // as a killed recorder leaves it
	if p := expectStacks(t, data, Options{}, linuxStacks...); !p.Incomplete {
		t.Error("an unfinished file is not marked")
	}
}

func TestErrorsNameFileAndCause(t *testing.T) {
	r := linuxRecording()
	good := r.bytes()
	r.records = pack(r.records, 0)
	for want, data := range map[string][]byte{
		"not a perf.data file": []byte("hello"),
		"big-endian":           []byte("2ELIFREP"),
		"header is damaged":    good[:60],
		"its size is 0":        r.bytes(),
		`no event "cycles"`:    good,
	} {
		path := save(t, data)
		if _, _, err := Read(path, Options{Event: "cycles"}); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
}

func TestUnwindingARMOnAnyHost(t *testing.T) {
	for _, tc := range []struct {
		name, kernel, target, path string
		abi, sp, pc                int
	}{
		{"arm64", "aarch64", "aarch64-linux-gnu", "/lib/libframes.so", abi64, 31, 32},
		{"arm", "armv7l", "thumbv7-linux-gnueabihf", "/lib/libframes.so", abi32, 13, 15},
		{"arm under arm64", "aarch64", "thumbv7-linux-gnueabihf", "/lib/libframes.so", abi32, 13, 32},
		{"named in an archive", "aarch64", "aarch64-linux-gnu", "/app/entry.hap!libframes.so", abi64, 31, 32},
		{"mapped from an archive", "aarch64", "aarch64-linux-gnu", "/app/entry.hap", abi64, 31, 32},
		{"embedded", "aarch64", "aarch64-linux-gnu", "/embedded.so", abi64, 31, 32},
	} {
		t.Run(tc.name, func(t *testing.T) {
			library := testkit.Compile(t, "clang", "libframes.so", "--target="+tc.target, "-fuse-ld=lld", "-shared", "-nostdlib", "testdata/frames.S")
			image, dir := must(os.ReadFile(library)), filepath.Dir(library)
			archive, start := testkit.Archive(t, "libs/libframes.so", image)
			must(0, os.MkdirAll(dir+"/app", 0o755))
			must(0, os.Rename(archive, dir+"/app/entry.hap"))
			if !isArchive(tc.path) {
				start = 0
			}
			r := newRecording(tc.kernel, rawSample)
			if tc.name == "embedded" {
				r.features[featureDebugFileList], r.features[featureDebugFiles] = message(1, message(1, tc.path, 2, len(image))), image
			}
			const base = 0x40_0000
			_, code := must(elf.FromBytes("", image)).Code()
			r.mmap(7, base, 0x1000, start+code, tc.path)
			r.registerMask = 1<<(tc.pc+1) - 1
			regs := make([]uint64, tc.pc+1)
			regs[tc.sp], regs[tc.pc] = 0x8000, base+8
			stack := pack(0, base+128, 0, base+140, 0, 0) // the first returns past the end of middle
			if tc.abi == abi32 {
				stack = pack(0, u32(0), u32(base+129), 0, u32(0), u32(base+141), 0, 0)
			}
			r.sample(7, base+8, nil, tc.abi, regs, len(stack), stack, len(stack))
			r.sample(7, kernelText, []uint64{kernelMarker, kernelText}, tc.abi, regs, len(stack), stack, 16)

			kernel := fmt.Sprintf("%s+%#x ", kernelPath, kernelText)
			opts := Options{SymbolDirs: []string{dir}}
			expectStacks(t, r.bytes(), opts, "inner middle outer", kernel+"inner middle (memory_invalid)")
			opts.Overlap = 1
			expectStacks(t, r.bytes(), opts, "inner middle outer", kernel+"inner middle outer (expanded)")

			if tc.name == "arm" {
				r.features[featureBuildIDs] = pack(u32(0), u32((36+len(tc.path)+1)<<16), u32(7), 1, 2, 3, tc.path)
				other := fmt.Sprintf("libframes.so+%#x (invalid_elf)", code+8)
				expectStacks(t, r.bytes(), opts, other, kernel+other)
			}
		})
	}
}

func TestStackTableLayout(t *testing.T) {
	table := newStackTable(initialSlots)
	user, _ := table.insert([]uint64{0x7f80001234, 0x7f80005678, 0x5500000100})
	kernel, _ := table.insert([]uint64{0xffffffc010002000, 0x7f80005678, 0x5500000100})
	empty, ok := table.insert([]uint64{0, 0})
	if user != 0x184d9db || kernel != 0x186d1ed || empty != 0 || !ok || table.nodes[429460] != 0x02a8417f80005678 ||
		!slices.Equal(table.order, []uint32{174145, 429460, 317915, 446957}) {
		t.Errorf("ids %#x, %#x and %#x, slots %d", user, kernel, empty, table.order)
	}
}

func TestStacksSurviveResizingAndExport(t *testing.T) {
	address := rapid.OneOf(rapid.Uint64Range(2, lowAddress), rapid.Uint64Range(kernelText, kernelText+64), rapid.Just(userMarker))
	rapid.Check(t, func(t *rapid.T) {
		table, chains := newStackTable(16), map[uint64][]uint64{}
		for _, chain := range rapid.SliceOf(rapid.SliceOfN(address, 1, 30)).Draw(t, "chains") {
			id, ok := table.insert(chain)
			if earlier, taken := chains[id]; !ok || taken && !slices.Equal(earlier, chain) {
				t.Fatalf("%#x got id %#x, %v", chain, id, ok)
			}
			chains[id] = chain
		}
		exported := exportStackTables(map[uint32]*stackTable{7: table})
		imported := must(importStackTables(exported))
		for id, want := range chains {
			if got, ok := imported[7].appendChain(nil, id); !ok || !slices.Equal(got, want) {
				t.Fatalf("id %#x gives %#x, want %#x", id, got, want)
			}
		}
		if !bytes.Equal(exportStackTables(imported), exported) {
			t.Fatal("an imported table exports differently")
		}
	})
}

func TestFullAndDamagedStackTables(t *testing.T) {
	table := newStackTable(maxSlots)
	// These addresses all hash to one slot.
	for i := range uint64(initialTries + 1) {
		if _, ok := table.insert([]uint64{0x1000 + 4*i*(maxSlots-1)}); ok != (i < initialTries) {
			t.Errorf("address %d: fitted %v", i, ok)
		}
	}
	if _, err := importStackTables(pack(u32(1), u32(7), u32(800), u32(1), u32(100), 5)); err == nil {
		t.Error("slot 100 of 100 was accepted")
	}
	loop := must(importStackTables(pack(u32(1), u32(7), u32(800), u32(1), u32(3), uint64(3<<addressBits|5))))
	if _, ok := loop[7].appendChain(nil, 1<<60|3); ok {
		t.Error("a node that calls itself gave a stack")
	}
}

// analyse reads any bytes, and checks that every sample lands on a stack.
func analyse(t rapid.TB, data []byte) {
	f := &file{}
	defer f.close()
	if f.parse(data) != nil {
		return
	}
	noFiles := elf.NewFinder(elf.Options{Open: func(string) (*os.File, error) { return nil, os.ErrNotExist }})
	a := newAnalysis(f, Options{Finder: noFiles, Overlap: 1})
	defer a.binaries.close()
	if a.run(a.count) != nil {
		return
	}
	if slices.ContainsFunc(a.profile.Sites, func(site profile.Site) bool { return site.Node == 0 }) ||
		uint64(a.profile.Totals(profile.Heap).Samples)+a.damaged < a.event.samples {
		t.Fatalf("of %d samples, %d are counted and %d damaged", a.event.samples, a.profile.Totals(profile.Heap).Samples, a.damaged)
	}
}

func seeds(t testing.TB) [][]byte {
	var deduplicated bytes.Buffer
	must(Deduplicate(save(t, hiperfRecording().bytes()), &deduplicated))
	raw := newRecording("aarch64", rawSample)
	raw.registerMask = 7<<29 | 1<<32
	raw.mmap(7, 0x1000, 0x1000, 0, "/missing.so")
	raw.sample(7, 0x1010, nil, abi64, 0x8000, 0x1020, 0x8000, 0x1010, 16, 0, 0x1030, 16)
	return [][]byte{deduplicated.Bytes(), simpleperfRecording().bytes(), linuxRecording().bytes(), raw.bytes()}
}

func TestDamagedFiles(t *testing.T) {
	files := seeds(t)
	rapid.Check(t, func(t *rapid.T) {
		data := slices.Clone(rapid.SampledFrom(files).Draw(t, "file"))
		for range rapid.IntRange(0, 4).Draw(t, "changes") {
			data[len(data)-rapid.IntRange(1, len(data)).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		}
		analyse(t, data[:len(data)-rapid.IntRange(0, 200).Draw(t, "cut")])
	})
}

func FuzzFile(f *testing.F) {
	for _, seed := range seeds(f) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) { analyse(t, data) })
}
