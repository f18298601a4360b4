package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	pprof "github.com/google/pprof/profile"
	"pgregory.net/rapid"

	"nativehook/internal/profile"
	"nativehook/unwind"
)

const hostileName = "</script><img src=x onerror=\"document.title='owned'\">{{data}};\n\x1b[2J"

// addStack takes frames like "function@module", innermost first.
func addStack(p *profile.Profile, key profile.SiteKey, c profile.Counters, frames ...string) {
	var ids []uint32
	for _, frame := range frames {
		name, module, _ := strings.Cut(frame, "@")
		ids = append(ids, p.Frame(profile.Frame{Module: p.Module(profile.Module{Path: "/lib/" + cmp.Or(module, "app")}), Address: 0x10, Function: name}))
	}
	key.Node = p.Stack(ids)
	site := p.Site(key)
	p.Sites[site].Add(c)
	p.Processes[key.Process].Totals[key.Type.Ledger()].Add(c)
}

func leak(blocks, bytes int64) profile.Counters {
	return profile.Counters{Allocations: blocks, AllocatedBytes: bytes, LeakedAllocations: blocks, LeakedBytes: bytes, PeakBytes: bytes}
}

func example() *profile.Profile {
	p := profile.New()
	p.AddProcess(&profile.Process{PID: 7, Name: "app", Histogram: []int64{0, 0, 0, 16}, Timeline: []profile.Moment{
		{Time: time.Second, Live: [3]int64{100}, Changes: []profile.Change{{Site: 0, Live: 100}}},
		{Time: 2 * time.Second, Live: [3]int64{1000}, Changes: []profile.Change{{Site: 0, Live: 600}, {Site: 1, Live: 300}, {Site: 2, Live: 100}}},
	}})
	addStack(p, profile.SiteKey{}, leak(2, 600), "operator new(unsigned long)@libstdc++.so.6", "parse@libxml.so", "load", "load", "main")
	addStack(p, profile.SiteKey{}, leak(3, 300), "take", "parse@libxml.so", "main")
	addStack(p, profile.SiteKey{End: unwind.UnwindInfo}, leak(1, 100), hostileName, "@libfoo.so")
	addStack(p, profile.SiteKey{}, profile.Counters{Allocations: 10, AllocatedBytes: 50, Temporaries: 10}, "format", "main")
	addStack(p, profile.SiteKey{Type: profile.Mmap, Tag: "arena"}, leak(1, 4096), "grow", "main")
	return p
}

func render(t testing.TB, p *profile.Profile, options Options) string {
	t.Helper()
	var out bytes.Buffer
	r, err := New(p, options)
	if err == nil {
		err = r.Write(&out)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestText(t *testing.T) {
	p := example()
	p.Processes[0].Health.LostEvents = 1200
	text := render(t, p, Options{Top: 3})
	for _, want := range []string{
		"not freed 1000 B in 6 blocks", "mappings  not freed 4.0 KiB", "1. 600 B (60.0%), 2 blocks of 2 allocated", "load  (app+0x10)  x2",
		`{{data}};\n\x1b[2J`, "libfoo.so+0x10\n       (cut: no unwind info)", "Growth: not known",
		"1,200 events lost", "1 stack ended in libfoo.so: no unwind info", "no symbol for 1 frame (1 in libfoo.so)",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
	if text := render(t, profile.New(), Options{}); !strings.Contains(text, "no allocation was seen") {
		t.Errorf("an empty profile gives\n%s", text)
	}
}

func TestGroups(t *testing.T) {
	type sum struct {
		Name   string
		Leaked int64 `json:"leaked_bytes"`
	}
	for name, tc := range map[string]struct {
		options Options
		want    []sum
	}{
		"new is not to blame": {Options{Group: "function", Top: 2}, []sum{{"parse", 600}, {"take", 300}}},
		"nor is a wrapper":    {Options{Group: "function", Top: 1, Wrappers: regexp.MustCompile("^take$")}, []sum{{"parse", 900}}},
		"library":             {Options{Group: "library"}, []sum{{"libxml.so", 600}, {"app", 400}}},
		"tag":                 {Options{Group: "tag"}, []sum{{"arena", 4096}}},
		"focus and ignore":    {Options{Group: "function", Focus: regexp.MustCompile("libxml"), Ignore: regexp.MustCompile("^load$")}, []sum{{"take", 300}}},
		"by temporary":        {Options{Group: "function", By: "Temporary", Top: 1}, []sum{{"format", 0}}},
	} {
		var got struct{ Groups []sum }
		tc.options.Format = "json"
		if err := json.Unmarshal([]byte(render(t, example(), tc.options)), &got); err != nil || !slices.Equal(got.Groups, tc.want) {
			t.Errorf("%s: got %v, %v", name, got.Groups, err)
		}
	}
}

func TestFolded(t *testing.T) {
	want := "main;load;load;parse;operator new(unsigned long) 600\nmain;parse;take 300\n" +
		`libfoo.so+0x10;</script><img src=x onerror="document.title='owned'">{{data}}:\n\x1b[2J 100` + "\n"
	if got := render(t, example(), Options{Format: "folded"}); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestPprofCanNameWhatWeCouldNot(t *testing.T) {
	r, err := New(example(), Options{Format: "pprof"})
	if err != nil {
		t.Fatal(err)
	}
	exported, err := r.Pprof()
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range exported.Mapping {
		lacksNames := strings.HasSuffix(m.File, "libfoo.so")
		if m.HasFunctions == lacksNames || m.Start != 0 || m.Offset != 0 || m.Limit != math.MaxUint64 {
			t.Errorf("got the mapping %+v", m)
		}
	}
}

func TestSamples(t *testing.T) {
	p := profile.New()
	key := profile.SiteKey{Process: p.AddProcess(&profile.Process{PID: 7}), Node: p.Node(0, p.Frame(profile.Frame{Function: "malloc"})), Expanded: true}
	p.AddSample(key, 250)
	p.AddSample(key, 250)
	if got := render(t, p, Options{Format: "folded"}) + render(t, p, Options{Format: "folded", By: "period"}); got != "malloc 2\nmalloc 500\n" {
		t.Errorf("got %q", got)
	}
	if text := render(t, p, Options{}); !strings.Contains(text, "500 events (100.0%), 2 samples, expanded") {
		t.Errorf("got\n%s", text)
	}
}

func TestViewsThatCannotBeGiven(t *testing.T) {
	p := example()
	p.Lacks.Temporaries = "record otherwise"
	for want, options := range map[string]Options{
		"record otherwise": {By: "temporary"}, "record --leak-check": {By: "lost"}, "statistics_interval": {By: "growth"},
		"is for CPU samples": {By: "period"}, `not "leeked"`: {By: "leeked"}, "works with text and json": {Group: "tag", Format: "pprof"},
	} {
		if _, err := New(p, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %s", options, err, want)
		}
	}
}

func TestBudgets(t *testing.T) {
	p := example()
	p.Processes[0].LeakChecked = true
	addStack(p, profile.SiteKey{}, profile.Counters{LostBytes: 100, IndirectlyLostBytes: 200}, "take", "parse@libxml.so", "main")
	r, err := New(p, Options{})
	if err != nil {
		t.Fatal(err)
	}
	for budget, blamed := range map[Budget]string{{"leaked", 1000}: "", {"leaked", 999}: "operator new", {"lost", 300}: "", {"lost", 299}: "take"} {
		var out strings.Builder
		if passed, err := r.Check(&out, []Budget{budget}); err != nil || passed != (blamed == "") || !strings.Contains(out.String(), blamed) {
			t.Errorf("%v: %v, %v\n%s", budget, passed, err, &out)
		}
	}
}

func TestTopEqualsSorting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Int64Range(-50, 50), 100, 500).Draw(t, "values")
		limit := rapid.IntRange(1, 100).Draw(t, "limit")
		got := top(values, limit, func(n int64) *profile.Counters { return &profile.Counters{LeakedBytes: n} }, byLeaked)
		slices.SortStableFunc(values, func(a, b int64) int { return cmp.Compare(b*b, a*a) })
		if !slices.Equal(got, values[:limit]) {
			t.Fatalf("got %v, want %v", got, values[:limit])
		}
	})
}

func TestScriptFramesHaveStableAddressesInPprof(t *testing.T) {
	addresses := func(functions ...string) map[string]uint64 {
		p := profile.New()
		p.AddProcess(new(profile.Process))
		for _, function := range functions {
			frame := p.Frame(profile.Frame{Module: p.Module(profile.Module{Path: "app.py"}), Kind: profile.Script, Function: function})
			site := p.Site(profile.SiteKey{Node: p.Node(0, frame)})
			p.Sites[site].Add(leak(1, 10))
		}
		exported, err := pprof.ParseData([]byte(render(t, p, Options{Format: Pprof})))
		if err != nil {
			t.Fatal(err)
		}
		found := map[string]uint64{}
		for _, location := range exported.Location {
			found[location.Line[0].Function.Name] = location.Address
		}
		return found
	}
	first, second := addresses("load", "save"), addresses("other", "save", "load")
	if first["load"] == first["save"] || first["load"] != second["load"] || first["save"] != second["save"] {
		t.Errorf("got %v, and then %v", first, second)
	}
}

func TestMendingOneLeakDoesNotPayForAnother(t *testing.T) {
	now, base := example(), example()
	addStack(now, profile.SiteKey{}, leak(1, 400), "begun", "main")
	addStack(base, profile.SiteKey{}, leak(1, 500), "mended", "main")
	now.Subtract(base)
	r, err := New(now, Options{})
	if err != nil {
		t.Fatal(err)
	}
	for budget, want := range map[Budget]bool{{"leaked", 399}: false, {"leaked", 400}: true, {"peak", 0}: true, {"allocated", 0}: true, {"count", 0}: true} {
		var out strings.Builder
		if passed, err := r.Check(&out, []Budget{budget}); err != nil || passed != want || strings.Contains(out.String(), "begun") == want {
			t.Errorf("%v: %v, %v\n%s", budget, passed, err, &out)
		}
	}
}
