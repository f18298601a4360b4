package perfdata

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nativehook/internal/profile"
	"nativehook/internal/testing/testkit"
	"nativehook/internal/text/names"
	"nativehook/unwind"
)

type expectedTotals struct {
	Function, Module string
	Samples          int64
	PeriodSum        int64 `json:"period_sum"`
}

type expectedRegisters struct {
	Time, ABI  uint64
	PC, SP     string
	StackBytes int `json:"stack_bytes"`
}

type expectedResults struct {
	Events    []expectedTotals
	ByThread  map[uint32]int64    `json:"samples_by_tid"`
	TopSelf   []expectedTotals    `json:"top_self"`
	Registers []expectedRegisters `json:"user_registers"`
}

func TestRecordingsFromDevices(t *testing.T) {
	for _, expected := range must(filepath.Glob(testkit.Shared(t, "data", "perf") + "/*/expected.json")) {
		dir := filepath.Dir(expected)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			var want expectedResults
			must(0, json.Unmarshal(must(os.ReadFile(expected)), &want))
			var lines []string
			var registers []expectedRegisters
			byThread := map[uint32]int64{}
			for i, event := range want.Events {
				p := play(t, dir+"/perf.data", Options{Event: fmt.Sprint(i), SymbolDirs: []string{dir + "/root"}}, func(a *analysis, key profile.SiteKey) {
					s := &a.sample
					byThread[s.tid]++
					lines = append(lines, fmt.Sprintf("%d %d %d %d %s\n", s.time, s.pid, s.tid, s.period, strings.Trim(fmt.Sprintf("%x", append([]uint64{s.ip}, a.chain...)), "[]")))
					if want.Registers != nil {
						frame := a.unwound[0]
						registers = append(registers, expectedRegisters{s.time, s.abi, fmt.Sprintf("%#x", frame.PC), fmt.Sprintf("%#x", frame.SP), len(s.stack)})
						if len(a.unwound) != 1 || key.End != unwind.InvalidELF {
							t.Errorf("without its libraries a stack has %d frames and ends with %v", len(a.unwound), key.End)
						}
					}
				})
				if got := p.Totals(profile.Heap); got.Samples != event.Samples || got.Period != event.PeriodSum || p.Incomplete {
					t.Errorf("event %d: %+v, want %+v; notes %q", i, got, event, p.Notes)
				}
				if i == 0 {
					checkTopSelf(t, p, want.TopSelf)
					checkFolded(t, p, dir+"/folded.txt")
				}
			}
			if want.ByThread != nil && !maps.Equal(byThread, want.ByThread) || !slices.Equal(registers, want.Registers) {
				t.Errorf("threads %v, registers %v", byThread, registers)
			}
			if text, err := os.ReadFile(dir + "/samples.txt"); err == nil && !slices.Equal(slices.Sorted(slices.Values(lines)), slices.Sorted(strings.Lines(string(text)))) {
				t.Errorf("the samples differ; the first is %s", lines[0])
			}
		})
	}
}

func checkTopSelf(t *testing.T, p *profile.Profile, top []expectedTotals) {
	for _, want := range top {
		var got profile.Counters
		for _, site := range p.Sites {
			if frame := p.Frames[p.Nodes[site.Node].Frame]; frame.Function == names.Demangle(want.Function) && p.Modules[frame.Module].Path == want.Module {
				got.Add(site.Counters)
			}
		}
		if got.Samples != want.Samples || want.PeriodSum != 0 && got.Period != want.PeriodSum {
			t.Errorf("%d samples of period %d, want %+v", got.Samples, got.Period, want)
		}
	}
}

func checkFolded(t *testing.T, p *profile.Profile, path string) {
	want, err := os.ReadFile(path)
	if err != nil {
		return
	}
	names := profile.Inherit(p, func(caller string, frame uint32) string { return caller + ";" + p.Frames[frame].Function })
	counts := map[string]int64{}
	for _, site := range p.Sites {
		counts[names[site.Node][1:]] += site.Samples
	}
	var got []string
	for stack, count := range counts {
		got = append(got, fmt.Sprintln(stack, count))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(strings.Lines(string(want)))) {
		t.Errorf("the stacks differ from perf's:\n%s", strings.Join(got, ""))
	}
}

func TestNamesAgreeWithSimpleperf(t *testing.T) {
	dir := testkit.Shared(t, "data", "perf", "simpleperf-app")
	named := map[string]string{}
	play(t, dir+"/perf.data", Options{}, func(a *analysis, _ profile.SiteKey) {
		for _, l := range a.links {
			named[fmt.Sprintf("%x", l.pc)] = a.profile.Frames[a.frame(l)].Function
		}
	})
	script := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(dir + "/perf-script.txt.gz")))))))
	frames := regexp.MustCompile(`(?m)^\t +([0-9a-f]+) (.*) \(.*\)$`).FindAllStringSubmatch(string(script), -1)
	if len(frames) == 0 {
		t.Fatal("the script has no frames")
	}
	for _, frame := range frames {
		// Two demanglers spell parameters and templates differently.
		stem := func(name string) string {
			return strings.FieldsFunc(name+"?", func(r rune) bool { return r == '(' || r == '<' })[0]
		}
		got, found := named[frame[1]]
		if unnamed := strings.Contains(frame[2], "[+"); !found || unnamed != (got == "") || !unnamed && stem(got) != stem(frame[2]) {
			t.Fatalf("%s is %q, want %q", frame[1], got, frame[2])
		}
	}
}

func TestDeduplicatingGivesHiperfsOwnFile(t *testing.T) {
	path := testkit.Shared(t, "data", "perf", "hiperf-dedup", "perf.data")
	var got bytes.Buffer
	if must(Deduplicate(path, &got)); !bytes.Equal(got.Bytes(), must(os.ReadFile(path))) {
		t.Error("rebuilding the tables from their chains changed the file")
	}
}
