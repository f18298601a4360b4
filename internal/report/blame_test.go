package report

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"nativehook/internal/profile"
)

// profileOf has a stack that leaks 100 bytes for each line. A frame is "function@path", innermost first, and a script's path begins with "script:".
func profileOf(stacks ...string) *profile.Profile {
	p := profile.New()
	p.AddProcess(&profile.Process{PID: 7, Name: "app"})
	for _, stack := range stacks {
		var ids []uint32
		for word := range strings.FieldsSeq(stack) {
			name, path, hasPath := strings.Cut(word, "@")
			if !hasPath {
				path = "/home/me/app"
			}
			frame := profile.Frame{Function: name, Address: 0x10}
			if script, isScript := strings.CutPrefix(path, "script:"); isScript {
				path, frame = script, profile.Frame{Function: name, Kind: profile.Script}
			}
			frame.Module = p.Module(profile.Module{Path: path})
			ids = append(ids, p.Frame(frame))
		}
		site := p.Site(profile.SiteKey{Node: p.Stack(ids)})
		p.Sites[site].Add(leak(1, 100))
		p.Processes[0].Totals[profile.Heap].Add(leak(1, 100))
	}
	return p
}

func groupsOf(t *testing.T, p *profile.Profile, group string) string {
	var got struct{ Groups []struct{ Short string } }
	if err := json.Unmarshal([]byte(render(t, p, Options{Format: JSON, Group: group})), &got); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(got.Groups)
}

func TestWhoseItIs(t *testing.T) {
	for stack, want := range map[string]string{
		"xmalloc load main":                                                              "load",
		"sqlite3MemRealloc zmalloc_usable grow main":                                     "grow",
		"preallocate_rows main":                                                          "preallocate_rows",
		"newNode@/usr/lib/libxml2.so parse@/usr/lib/libxml2.so read main":                "read",
		"newNode@/usr/lib/libxml2.so main@/usr/bin/xmllint":                              "newNode",
		"newNode@/home/me/libtree.so main":                                               "newNode",
		"pack@/opt/gcc/lib64/libgfortran.so.5 solve unwind@/opt/gcc/lib64/libgcc_s.so.1": "solve",
		"napi_create@/system/lib64/libace_napi.z.so draw@/data/storage/libentry.so":      "draw",
		"testing::Message::Message Shop_Test::TestBody testing::Test::Run main":          "Shop_Test::TestBody",
		"step@/env/lib/libsqlite3.so eval@/env/bin/python3.13 fill@script:/home/me/a.py": "fill",
		"new@/v/site-packages/np.so ones@script:/v/site-packages/np.py load@script:a.py": "load",
		"new@/v/site-packages/np.so run@script:/v/site-packages/tool.py":                 "run",
		"fill@/home/me/ext.so eval@/usr/bin/python3 load@script:a.py":                    "fill",
	} {
		if got := groupsOf(t, profileOf(stack), "function"); got != "[{"+want+"}]" {
			t.Errorf("%s: got %s, want %s", stack, got, want)
		}
	}
	if got := groupsOf(t, profileOf("newNode@/usr/lib/libxml2.so read main"), "library"); got != "[{libxml2.so}]" {
		t.Errorf("the library is %s", got)
	}
}

func TestFunctionsThatDifferAreTwoGroups(t *testing.T) {
	if got := groupsOf(t, profileOf("load@script:a.py", "save@script:a.py"), "line"); got != "[{a.py  load} {a.py  save}]" {
		t.Errorf("by line: %s", got)
	}
	if got := groupsOf(t, profileOf("load@script:a.py", "load@script:b.py"), "function"); got != "[{load  a.py} {load  b.py}]" {
		t.Errorf("by function: %s", got)
	}
}

func TestStacksThatReadTheSameAreOneEntry(t *testing.T) {
	const xml = "@/usr/lib/libxml2.so"
	p := profileOf(
		"xmalloc"+xml+" newText"+xml+" parse"+xml+" read Shop_Test::TestBody testing::Test::Run testing::UnitTest::Run main",
		"newNode"+xml+" parse"+xml+" read Shop_Test::TestBody testing::Test::Run RUN_ALL_TESTS main",
	)
	want := `
  1. 200 B (100.0%), 2 blocks of 2 allocated
       read  (app+0x10)
         via parse > (several calls)
       Shop_Test::TestBody  (app+0x10)

Note: allocation wrappers are passed over, and their callers get the blame: xmalloc.
`
	if text := render(t, p, Options{By: "leaked"}); !strings.HasSuffix(text, want) {
		t.Errorf("got\n%s", text)
	}
}

func TestTheOverviewSaysEachThingOnce(t *testing.T) {
	const mib = 1 << 20
	p := profileOf("leak main")
	p.Sites[0].Counters = profile.Counters{Allocations: 1, LeakedBytes: mib, PeakBytes: mib, GrowthBytes: mib}
	p.Processes[0].GrowthSpan = time.Second
	text := render(t, p, Options{})
	if strings.Count(text, "leak  (app") != 1 || strings.Count(text, "leak, entry 1 above") != 2 || strings.Contains(strings.ToLower(text), "leaked") {
		t.Errorf("got\n%s", text)
	}
}

func TestAHealthyProgramFitsAScreen(t *testing.T) {
	var stacks []string
	for i := range 50 {
		stacks = append(stacks, fmt.Sprintf("work%d a b c d e f g h main", i))
	}
	p := profileOf(stacks...)
	for i := range p.Sites {
		p.Sites[i].PeakBytes, p.Sites[i].GrowthBytes = 1<<30>>min(i, 10), 1<<20
	}
	p.Processes[0].GrowthSpan = time.Second
	if text := render(t, p, Options{}); strings.Count(text, "\n") > 24 || !regexp.MustCompile(`1\. .*\n +work0 `).MatchString(text) {
		t.Errorf("got\n%s", text)
	}
}

func TestAJointPeakHasTheHoldersOfThatMoment(t *testing.T) {
	// The parent's own peak of 600 comes after the child's 1000 has gone. Meanwhile it held 50.
	heap := func(bytes int64) [profile.Ledgers]int64 { return [profile.Ledgers]int64{bytes} }
	at := func(seconds time.Duration, live int64, changes ...profile.Change) profile.Moment {
		return profile.Moment{Time: seconds * time.Second, Live: heap(live), Highest: heap(live), Changes: changes}
	}
	p := profile.New()
	p.AddProcess(&profile.Process{PID: 1, Name: "parent", Timeline: []profile.Moment{
		at(1, 50, profile.Change{Site: 0, Live: 50}), at(3, 50), at(4, 600, profile.Change{Site: 0}, profile.Change{Site: 1, Live: 600}),
	}})
	p.AddProcess(&profile.Process{PID: 2, Name: "child", Started: time.Second, Ended: true, Timeline: []profile.Moment{at(2, 1000, profile.Change{Site: 2, Live: 1000})}})
	addStack(p, profile.SiteKey{}, profile.Counters{Allocations: 1}, "early")
	addStack(p, profile.SiteKey{}, leak(1, 600), "late")
	addStack(p, profile.SiteKey{Process: 1}, leak(1, 1000), "work")
	if got := render(t, p, Options{Format: Folded, By: "peak"}); got != "work 1000\nearly 50\n" {
		t.Errorf("got\n%s", got)
	}
	if text := render(t, p, Options{Group: "process", By: "peak"}); !regexp.MustCompile(`(?m)^ +600 B .* parent`).MatchString(text) {
		t.Errorf("the parent has lost its own peak:\n%s", text)
	}
}
