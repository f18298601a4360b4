package profile

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// growthOf runs a history for 1000 steps, and returns its growth.
func growthOf(live func(step int64) int64) int64 {
	p := New()
	p.Site(SiteKey{Process: p.AddProcess(new(Process))})
	var keeper Timekeeper
	for step := range int64(1001) {
		keeper.Add(p.Processes[0], Moment{Time: time.Duration(step) * time.Second, Allocations: step, Changes: []Change{{0, live(step)}}})
	}
	keeper.Add(p.Processes[0], Moment{Time: 1500 * time.Second, Allocations: 1000}) // idle
	p.MeasureGrowth()
	return p.Sites[0].GrowthBytes
}

func TestGrowth(t *testing.T) {
	for name, tc := range map[string]struct {
		live        func(step int64) int64
		least, most int64
	}{
		"a steady leak":           {func(s int64) int64 { return s }, 990, 1000},
		"a leak freed at exit":    {func(s int64) int64 { return s % 990 }, 980, 1000},
		"a leak under a sawtooth": {func(s int64) int64 { return s*100 + s%7*50 }, 98_000, 101_000},
		"a leak that starts late": {func(s int64) int64 { return max(0, s-450) }, 400, 550},
		"a cache that levels off": {func(s int64) int64 { return min(s, 550) << 20 }, 0, 0},
		"one late block":          {func(s int64) int64 { return s / 700 << 20 }, 0, 0},
		"a long spike":            {func(s int64) int64 { return max(0, 300-max(s-600, 600-s)) }, 0, 0},
	} {
		if got := growthOf(tc.live); got < tc.least || got > tc.most {
			t.Errorf("%s: growth is %d, want %d to %d", name, got, tc.least, tc.most)
		}
	}
}

func TestThinnedTimelineStaysTrue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var keeper Timekeeper
		var live [5]int64
		process, now, history := new(Process), time.Duration(0), map[time.Duration][5]int64{}
		for _, n := range rapid.SliceOfN(rapid.Int64Range(0, 1<<20), 300, 600).Draw(t, "steps") {
			now, live[n%5] = now+time.Duration(n), n
			history[now] = live
			keeper.Add(process, Moment{Time: now, Changes: []Change{{uint32(n % 5), n}}})
		}
		live = [5]int64{}
		for _, moment := range process.Timeline {
			for _, change := range moment.Changes {
				live[change.Site] = change.Live
			}
			if live != history[moment.Time] || len(moment.Changes) > len(live) || len(process.Timeline) > maxMoments {
				t.Fatalf("at %v: got %v, want %v", moment, live, history[moment.Time])
			}
		}
	})
}

// leaking makes a profile from stacks like "inner<outer" in which a "?" has no name.
func leaking(buildID string, shift uint64, stacks map[string]int64) *Profile {
	p := New()
	p.AddProcess(new(Process))
	for stack, bytes := range stacks {
		var frames []uint32
		for i, name := range strings.Split(stack, "<") {
			frames = append(frames, p.Frame(Frame{Module: p.Module(Module{"/lib/libapp.so", buildID}), Address: shift + uint64(i), Function: strings.Trim(name, "?")}))
		}
		site := p.Site(SiteKey{Node: p.Stack(frames)})
		p.Sites[site].LeakedBytes = bytes
		p.Processes[0].Totals[Heap].LeakedBytes += bytes
	}
	return p
}

func TestSubtractAcrossARebuild(t *testing.T) {
	p := leaking("new", 0x500, map[string]int64{"same<?<main": 10, "more.constprop.0<main": 70, "added<main": 5})
	p.Subtract(leaking("old", 0x100, map[string]int64{"same<?<main": 10, "more<main": 20, "fixed<main": 8}))
	want := map[string]int64{"same": 0, "more.constprop.0": 50, "added": 5, "fixed": -8}
	for _, site := range p.Sites {
		if name := p.Function(p.Nodes[site.Node].Frame); site.LeakedBytes != want[name] {
			t.Errorf("%s changed by %d, want %d", name, site.LeakedBytes, want[name])
		}
	}
	if len(p.Sites) != len(want) || p.Totals(Heap).LeakedBytes != 47 {
		t.Errorf("%d sites, totals %+v", len(p.Sites), p.Totals(Heap))
	}
}

func TestSuppressions(t *testing.T) {
	for text, left := range map[string]int64{
		"leak:cache":                  100,
		"# why\r\n LEAK: ^cache \r\n": 110,
		"leak:^cache$":                111,
		"leak:my*fill":                101,
		"leak:operator()":             11,
		"leak:libapp.so":              0,
		"leak:libappxso\nleak:m..n":   111,
	} {
		suppressions, err := ParseSuppressions(text)
		if err != nil {
			t.Fatal(err)
		}
		p := leaking("", 0, map[string]int64{"f<cache_fill<main": 1, "my_cache_fill<main": 10, "operator()<main": 100})
		if p.Suppress(suppressions); p.Totals(Heap).LeakedBytes != left {
			t.Errorf("%q leaves %d, want %d", text, p.Totals(Heap).LeakedBytes, left)
		}
	}
	if _, err := ParseSuppressions("leak:a\nrace:b"); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("got %v", err)
	}
}

func TestASuppressionMatchesAsItsRegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, name := rapid.StringMatching(`\^?[ab*]{1,5}\$?`).Draw(t, "pattern"), rapid.StringMatching(`[ab]{1,6}`).Draw(t, "name")
		if got, want := Suppression(pattern).matches(name), regexp.MustCompile(strings.ReplaceAll(pattern, "*", ".*")).MatchString(name); got != want {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
