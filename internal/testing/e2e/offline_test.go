package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"
)

// expectRun checks a command's exit status and that its stdout and stderr together have some text.
func expectRun(t *testing.T, status int, text string, args ...string) {
	t.Helper()
	if got := testkit.Run(t, testkit.Binary(t), args...); got.Status != status || !strings.Contains(got.Stdout+got.Stderr, text) {
		t.Errorf("%q: %+v, want status %d and %q", args, got, status, text)
	}
}

func contentsOf(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func putFile(t *testing.T, dir, name, contents string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(contents), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// holds reports whether got has everything that want has.
func holds(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for key, value := range want {
			ok = ok && holds(object[key], value)
		}
		return ok
	case []any:
		list, ok := got.([]any)
		ok = ok && len(list) == len(want)
		for i, value := range want {
			ok = ok && holds(list[i], value)
		}
		return ok
	}
	return reflect.DeepEqual(got, want)
}

func expectJSON(t *testing.T, want string, args ...string) {
	t.Helper()
	texts := []string{testkit.MustRun(t, testkit.Binary(t), append(args, "--format", "json")...), want}
	var values [2]any
	for i, text := range texts {
		if err := json.Unmarshal([]byte(text), &values[i]); err != nil {
			t.Fatal(err)
		}
	}
	if !holds(values[0], values[1]) {
		t.Errorf("%q gives\n%.3000s\nwant\n%s", args, texts[0], want)
	}
}

func TestUnwindSnapshotsFromDebugger(t *testing.T) {
	paths, _ := filepath.Glob(testkit.Shared(t, "data", "unwind") + "/*/expected.json")
	if len(paths) == 0 {
		t.Fatal("no snapshots")
	}
	for _, path := range paths {
		expectJSON(t, contentsOf(t, path), "unwind", filepath.Dir(path))
	}
}

func TestUnwindCommand(t *testing.T) {
	dir := t.TempDir()
	// inner and outer start at 0x401000 and 0x401010. Both have only a return address on the stack.
	function := func(name, cfi string) string {
		return fmt.Sprintf(".type %[1]s,@function\n%[1]s: .cfi_startproc\n%s\n.space 16\n.cfi_endproc\n.size %[1]s,16\n", name, cfi)
	}
	source := putFile(t, dir, "two.s", function("inner", "")+function("outer", ".cfi_undefined rip"))
	program := testkit.Compile(t, "clang", "a program", "--target=x86_64-linux-gnu", "-fuse-ld=lld", "-nostdlib", "-static", "-Wl,-e,0,-Ttext=0x401000", source)
	if err := os.Symlink(filepath.Dir(program), dir+"/root"); err != nil {
		t.Fatal(err)
	}
	regs := `"RIP": "0x401004", "rsp": "0x7008"`
	for _, name := range strings.Fields("rax rbx rcx rdx rsi rdi rbp r8 r9 r10 r11 r12 r13 r14 r15") {
		regs += `, "` + name + `": "0"`
	}
	putFile(t, dir, "regs.json", "\ufeff"+`{"arch": "AMD64", "stack_start": "0x7000", "regs": {`+regs+"}}\r\n")
	putFile(t, dir, "maps", "401000-402000 r-xp 00001000 00:00 1   /a program\r\n")
	putFile(t, dir, "stack.bin", "before..\x20\x10\x40\x00\x00\x00\x00\x00")
	expectJSON(t, `{"end": "complete", "stack_start": "0x7008", "stack_end": "0x7010", "frames": [
		{"pc": "0x401004", "sp": "0x7008", "function": "inner", "module": "/a program", "address": "0x401004"},
		{"pc": "0x401020", "sp": "0x7010", "function": "outer", "address": "0x401020"}]}`, "unwind", dir)

	putFile(t, dir, "stack.bin", "before..")
	expectRun(t, 0, "ended in a program: the stack copy ran out (at 0x7008)", "unwind", dir)
	putFile(t, dir, "maps", "nonsense")
	expectRun(t, 1, "maps: line 1", "unwind", dir)
	putFile(t, dir, "regs.json", `{"arch": "arm", "regs": {}}`)
	expectRun(t, 1, "regs.json: register r0 is missing", "unwind", dir)
	expectRun(t, 2, "--format", "unwind", dir, "--format", "xml")
}

func TestArkCommands(t *testing.T) {
	const head = "Profiler Version: 0.0.0.1\n\nPanda file sumcheck list: [ 7 ]\n"
	dir := t.TempDir()
	once := putFile(t, dir, "once.txt", head+"\nmain: [ 5/1/CALL_MODE/f ]\n")
	twice := filepath.Join(dir, "twice.ap")
	expectRun(t, 0, "count below 2: 1", "ap", "dump", once)
	expectRun(t, 1, "no", "ap", "match", once, "main", "5")
	expectRun(t, 0, "", "ap", "merge", "-o", twice, once, once)
	expectRun(t, 0, head+"\nmain: [ 5/2/CALL_MODE/f ]\n", "ap", "dump", twice)
	expectRun(t, 0, "yes", "ap", "match", twice, "main", "0x5", "--checksum", "7")
	expectRun(t, 1, "checksum 8", "ap", "match", twice, "main", "5", "--checksum", "8")
	expectRun(t, 0, "", "ap", "merge", "-o", twice, twice, once)
	expectRun(t, 1, "bad.ap: version 0.0.1.0 is unknown", "ap", "merge", "-o", twice, putFile(t, dir, "bad.ap", "PANDA\x00\x00\x00\x00\x00\x01\x00"))
	expectJSON(t, `{"version": "0.0.0.1", "records": [{"name": "main", "methods": [{"id": 5, "count": 3}]}]}`, "ap", "dump", twice)
	expectRun(t, 2, "ap merge -o FILE", "ap", "merge", once)
	expectRun(t, 2, "threshold", "ap", "dump", once, "--threshold", "-1")
}

func TestArkProfilesFromTheRuntime(t *testing.T) {
	dir, out := testkit.Shared(t, "data", "ap")+"/", t.TempDir()+"/"
	merge := func(want, threshold string, inputs ...string) {
		t.Helper()
		args := []string{"ap", "merge", "--threshold", threshold, "-o", out + want}
		for _, input := range inputs {
			args = append(args, dir+input)
		}
		if expectRun(t, 0, "", args...); contentsOf(t, out+want) != contentsOf(t, dir+want) {
			t.Errorf("%s from %s differs", want, inputs)
		}
	}
	for _, name := range []string{"tiny", "empty", "a", "b", "ab"} {
		merge(name+".txt", "0", name+".ap")
		merge(name+".ap", "0", name+".txt")
	}
	merge("ab.ap", "0", "a.ap", "b.ap")
	merge("ab.ap", "0", "b.ap", "a.ap")
	merge("a.threshold2.txt", "2", "a.ap")
	merge("ab.threshold2.txt", "2", "a.ap", "b.ap")
	merge("ab.threshold5.txt", "5", "ab.ap")
	for _, line := range strings.Split(strings.TrimSpace(contentsOf(t, dir+"match.tsv")), "\n")[1:] {
		f := strings.Split(line, "\t")
		expectRun(t, map[string]int{"yes": 0, "no": 1}[f[5]], f[5]+"\n", "ap", "match", dir+f[0], f[3], f[4], "--threshold", f[1], "--checksum", f[2])
	}
	expectJSON(t, `{"version": "0.0.0.13", "checksums": [342069430, 3478490153, 3576402432], "records": [
		{"name": "test", "abc": "test.abc", "partly_read": null, "methods": [{"id": 358, "checksum": 3269068835}, {"id": 386, "name": "#*#createArray"}]},
		{"name": "test", "abc": "test.abc", "partly_read": null, "methods": [{"id": 394, "count": 2, "mode": "HOTNESS_MODE"}]}]}`, "ap", "dump", dir+"v13.ap")
	expectRun(t, 0, "yes", "ap", "match", dir+"v13.ap", "test", "394")
	expectRun(t, 1, "version 0.0.0.13 can be dumped and matched but not written", "ap", "merge", "-o", out+"v13.ap", dir+"v13.ap")
}

func TestPerfCommand(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	expectRun(t, 1, "junk: not a perf.data file", "perf", putFile(t, dir, "junk", "junk"))
	expectRun(t, 2, "one perf.data file", "perf")

	testkit.Need(t, "perf")
	program := testkit.Compile(t, "gcc", "spin", "-O2", "-g", "-pthread", testkit.Root()+"/internal/formats/perfdata/testdata/spin.c")
	data := filepath.Join(dir, "perf.data")
	if result := testkit.Run(t, "perf", "record", "--no-buildid-cache", "-e", "cpu-clock:u", "--call-graph", "dwarf,1536", "-o", data, program); result.Status != 0 {
		testkit.Skip(t, testkit.NoPrivilege, "perf record:", result.Stderr)
	}
	expectRun(t, 0, "the stack copy ran out", "perf", data)
	expectRun(t, 0, "marked as expanded", "perf", data, "--expand")
	expectRun(t, 0, ";spin;descend;descend", "perf", data, "--format", "folded", "--by", "count")
	expectRun(t, 0, `spin.c"`, "perf", data, "--format", "json")
	expectRun(t, 0, "descend", "perf", data, "--format", "html")
	expectRun(t, 0, "", "perf", data, "-o", dir+"/cpu.pprof")
	if top := testkit.MustRun(t, "go", "tool", "pprof", "-top", dir+"/cpu.pprof"); !strings.Contains(top, "descend") {
		t.Errorf("pprof shows\n%s", top)
	}
	expectRun(t, 1, "this file is from perf", "perf", data, "--dedup-to", data)
	expectRun(t, 0, "descend", "perf", data, "--group", "function")
}
