package report

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"nativehook/internal/profile"
	"nativehook/internal/testing/browser"
)

func pageURL(t testing.TB, p *profile.Profile, options Options) string {
	t.Helper()
	options.Format = "html"
	path := filepath.Join(t.TempDir(), "report.html")
	if err := os.WriteFile(path, []byte(render(t, p, options)), 0o600); err != nil {
		t.Fatal(err)
	}
	return "file://" + path
}

// build is a shell and two workers, one after the other. The second has a spike in its second interval.
func build() *profile.Profile {
	p := profile.New()
	heap := func(bytes int64) [profile.Ledgers]int64 { return [profile.Ledgers]int64{bytes} }
	at := func(seconds time.Duration, site uint32, live int64) profile.Moment {
		return profile.Moment{Time: seconds * time.Second, Live: heap(live), Highest: heap(live), Changes: []profile.Change{{Site: site, Live: live}}}
	}
	spike := at(4, 2, 300)
	spike.Highest, spike.Spikes[profile.Heap] = heap(1000), &profile.Spike{Height: 700, Exact: true, Sites: []profile.Change{{Site: 3, Live: 700}}}
	p.AddProcess(&profile.Process{PID: 1, Name: "sh", Timeline: []profile.Moment{at(1, 0, 10), at(5, 0, 10)}})
	p.AddProcess(&profile.Process{PID: 2, Name: "cc", Ended: true, Timeline: []profile.Moment{at(1, 1, 200), at(2, 1, 200)}})
	p.AddProcess(&profile.Process{
		PID: 3, Name: "cc", Started: 2 * time.Second, Timeline: []profile.Moment{at(3, 2, 300), spike, at(5, 2, 300)},
		Threads: []profile.Thread{{TID: 4, Name: "lexer", Counters: leak(1, 300)}},
	})
	addStack(p, profile.SiteKey{Process: 0}, leak(1, 10), "expand", "main")
	addStack(p, profile.SiteKey{Process: 1}, leak(1, 200), "parse", "main")
	addStack(p, profile.SiteKey{Process: 2}, leak(1, 300), "parse", "main")
	addStack(p, profile.SiteKey{Process: 2}, profile.Counters{Allocations: 1, AllocatedBytes: 700, PeakBytes: 700}, "optimize", "main")
	p.AddUnrecorded(9, []string{"ld", "--secret"}, "static program")
	return p
}

// eventful holds 900 bytes from its second interval into its third, and has three censuses.
func eventful() *profile.Profile {
	p := profile.New()
	process := &profile.Process{PID: 7, Name: "app", Ended: true}
	for i, live := range []int64{100, 1000, 100, 100} {
		process.Timeline = append(process.Timeline, profile.Moment{
			Time: time.Duration(i+1) * time.Second, Live: [profile.Ledgers]int64{live}, Highest: [profile.Ledgers]int64{live},
			Changes: []profile.Change{{Site: 0, Live: 100}, {Site: 1, Live: live - 100}},
		})
	}
	p.AddProcess(process)
	addStack(p, profile.SiteKey{}, leak(1, 100), "serve", "main")
	addStack(p, profile.SiteKey{}, profile.Counters{Allocations: 1, AllocatedBytes: 900, PeakBytes: 900}, "export", "main")
	for seconds, share := range map[time.Duration]profile.Share{1: {Site: 0, Resident: 2 << 20}, 2: {Site: 1, Resident: 50 << 20}, 4: {Site: 0, Resident: 1 << 20}} {
		census := &profile.Census{Time: seconds * time.Second, Total: share.Resident, LiveHeap: share.Resident, Shares: []profile.Share{share}}
		census.Bytes[profile.LiveBlocks] = share.Resident
		if seconds == 4 {
			census.Occasion = "exit"
		}
		process.AddCensus(census)
	}
	p.ChargeResident(process)
	return p
}

const (
	flameBoxes = "#flame button"
	firstRow   = "#table tbody tr:first-child"
)

var pageTests = map[string]func(*testing.T, *browser.Tab){
	"names stay text": func(t *testing.T, tab *browser.Tab) {
		tab.Open(pageURL(t, example(), Options{Title: "<b>t"}))
		tab.Click("#table td button", "owned")
		for _, panel := range []string{"#table", "#answer", "#neighbours h2", "#legend", flameBoxes} {
			tab.Expect(panel, `</script><img src=x onerror="document.title='owned'">{{data}};`)
		}
		if got := tab.Eval("document.title + document.images.length"); got != "<b>t · nativehook0" {
			t.Errorf("got %s", got)
		}
	},

	"clicks": func(t *testing.T, tab *browser.Tab) {
		tab.Open(pageURL(t, example(), Options{}))
		tab.Expect("#answer li", "600 B 60.0% parse libxml.so ← load app ← load app ← main app")
		tab.Expect(flameBoxes, "all 1000 B | main app · 900 B | libfoo.so+0x10 · 100 B | load app · 600 B | parse libxml.so · 300 B")
		tab.Click(flameBoxes, "load")
		tab.Expect(flameBoxes, "main app · 900 B | load app · 600 B | load app · 600 B | parse libxml.so · 600 B")
		tab.Expect("#neighbours", "Not freed: 600 B, with what it calls Called from 600 B main app 600 B load app Its lines 600 B load app Calls 600 B load app 600 B parse")
		tab.Click("#library", "")
		tab.Expect(flameBoxes, "operator new libstdc++.so.6 · 600 B")
		tab.Click("#library", "")
		tab.TabTo("#direction")
		tab.Press("ArrowDown")
		tab.Expect(flameBoxes, "all 1000 B | parse libxml.so · 600 B | take app · 300 B")
		tab.Expect(firstRow, "parse libxml.so 600 B")
		tab.Click("#table th button", "Temporary")
		tab.Expect(firstRow, "format app 0 B")
		tab.Click("#inclusive", "")
		tab.Click("#search", "")
		tab.Type("LOAD")
		tab.Expect("#matched", "600 B matches")
		tab.Expect(firstRow, "load app 600 B")
		tab.Click("#tabs button", "Sizes")
		tab.Expect(firstRow, "4 B to under 8 B 16")
		tab.Drag(tab.Find("#chart", "", 0.7), tab.Find("#chart", "", 0.95))
		tab.Expect("#range, #measures button", "Gained 900 B")
		tab.Expect("#range", "1 s to 2 s")
		tab.Click("#clear-range", "")
		tab.TabTo("#memory")
		tab.Press("ArrowDown")
		tab.Expect(flameBoxes, "grow app · 4.0 KiB")
		tab.Press("/", "Escape")
		tab.Click("#tabs button", "Tags")
		tab.Expect(firstRow, "arena 4.0 KiB")
		light := tab.Eval("getComputedStyle(document.body).color")
		tab.Click("#theme", "")
		if tab.Eval("getComputedStyle(document.body).color") == light {
			t.Error("the theme did not change")
		}
	},

	"the URL and Back": func(t *testing.T, tab *browser.Tab) {
		view := func() string {
			return tab.Text("#measures button[aria-pressed=true], #range, #matched, #table, "+flameBoxes) + tab.Eval("document.getElementById('search').value")
		}
		tab.Open(pageURL(t, example(), Options{}))
		var views []string
		for _, step := range []func(){
			func() { tab.Type("/parse") },
			func() { tab.Click(flameBoxes, "load") },
			func() { tab.Drag(tab.Find("#chart", "", 0.7), tab.Find("#chart", "", 0.95)) },
		} {
			views = append(views, view())
			step()
			if view() == views[len(views)-1] {
				t.Fatalf("step %d changed nothing", len(views))
			}
		}
		last, url := view(), tab.Eval("location.href")
		for i := len(views) - 1; i >= 0; i-- {
			tab.Back()
			if view() != views[i] {
				t.Errorf("Back to view %d gives\n%s\nnot\n%s", i, view(), views[i])
			}
		}
		tab.Open(url)
		if view() != last {
			t.Errorf("%s gives\n%s\nnot\n%s", url, view(), last)
		}
		tab.Open(strings.Split(url, "#")[0] + "#memory=x&process=__proto__&measure=x&from=x&to=-1&zoom=x&table=x&sort=x&function=x")
		tab.Expect("#answer-title", "Not freed: 1000 B")
	},

	"keys alone": func(t *testing.T, tab *browser.Tab) {
		tab.Open(pageURL(t, build(), Options{}))
		tab.TabTo("#chart")
		tab.Press("Home", "ArrowRight", "Shift+ArrowRight")
		tab.Expect("#range", "1 s to 3 s")
		tab.Press("Enter")
		tab.Expect("#answer-title", "Spike: 700 B")
		tab.Press("Escape")
		tab.TabTo(flameBoxes)
		tab.Press("ArrowDown", "ArrowDown", "Enter")
		tab.Expect("#flame :focus", "parse")
		tab.Expect("#neighbours h2", "parse")
		tab.Press("Escape")
		tab.Expect(flameBoxes, "parse app · 500 B |")
		tab.TabTo("#table th button")
		tab.Press("Enter")
		tab.Expect(firstRow, "expand")
		tab.TabTo("#table td button")
		tab.Press("ArrowDown", "Enter")
		tab.Expect("#neighbours h2", "optimize")
		tab.Expect("#table :focus", "optimize")
	},

	"processes and a spike": func(t *testing.T, tab *browser.Tab) {
		tab.Open(pageURL(t, build(), Options{}))
		tab.Expect("#unrecorded", "Not recorded: ld (pid 9): static program")
		tab.Expect("#legend", "cc (pid 3) cc (pid 2) sh (pid 1)")
		tab.Expect("#measures button", "Not freed 510 B | Peak 1010 B")
		tab.Click("#chart .spike", "")
		tab.Expect("#range", "3 s to 4 s")
		tab.Expect("#answer li", "700 B 100.0% optimize")
		tab.Expect("#measures button", "Live at 4 s 310 B") // the first worker has gone
		tab.Click("#clear-range", "")
		tab.Click("#tabs button", "Processes")
		tab.Click("#table td button", "cc (pid 2)")
		tab.Expect("#measures button", "Not freed 200 B | Peak 200 B")
		tab.TabTo("#process")
		tab.Press("Home", "ArrowDown")
		tab.Expect("#measures button", "Not freed 500 B | Peak 1000 B")
		tab.Click("#tabs button", "Threads")
		tab.Expect(firstRow, "lexer (tid 4) cc (pid 3) 300 B")
	},

	"top, focus and base": func(t *testing.T, tab *browser.Tab) {
		tab.Open(pageURL(t, example(), Options{Top: 1}))
		tab.Expect(flameBoxes, "all 1000 B | main app · 600 B | [other] · 400 B")
		tab.Open(pageURL(t, example(), Options{Focus: regexp.MustCompile("take")}))
		tab.Expect("#measures button", "Not freed 300 B")
		tab.Expect("#notes", "the figures on this page cover only those")

		now, base := example(), example()
		addStack(now, profile.SiteKey{}, leak(1, 500), "rose", "main")
		addStack(base, profile.SiteKey{}, leak(1, 500), "fell", "main")
		now.Subtract(base)
		tab.Open(pageURL(t, now, Options{}))
		tab.Expect("#measures button", "Not freed 0 B +500 B / -500 B")
		tab.Expect(flameBoxes, "rose app · +500 B")
		tab.Expect(flameBoxes, "fell app · -500 B")
		tab.Click(flameBoxes, "fell")
		if text := tab.Text("body"); strings.Contains(text, "NaN") || strings.Contains(text, "%") {
			t.Errorf("a comparison has shares: %s", text)
		}
	},

	"a spike across an interval's edge": func(t *testing.T, tab *browser.Tab) {
		tab.Open(pageURL(t, eventful(), Options{}))
		tab.Drag(tab.Find("#chart", "", 0.3), tab.Find("#chart", "", 0.95))
		tab.Expect("#answer-title", "Spike: 900 B")
		tab.Expect(firstRow, "export app 900 B")
		for _, across := range []float64{0.45, 0.65} {
			tab.Drag(tab.Find("#chart", "", across), tab.Find("#chart", "", across))
			tab.Expect("#answer li:first-child", "900 B 100.0% export")
		}
	},

	"the census of a time": func(t *testing.T, tab *browser.Tab) {
		tab.Open(pageURL(t, eventful(), Options{}))
		tab.Click("#resident .classes [data-class=heap_bytes]", "")
		tab.Expect("#answer-title", "Resident: 50.0 MiB")
		tab.Expect("#answer li:first-child", "export")
		tab.Drag(tab.Find("#chart", "", 0.15), tab.Find("#chart", "", 0.2))
		tab.Expect("#resident", "Resident size: 2.0 MiB after 1s")
		tab.Click("#measures button", "Resident")
		tab.Expect("#answer li", "2.0 MiB 100.0% serve")
		if text := tab.Text("#resident"); strings.Contains(text, "exit") {
			t.Errorf("a range shows %s", text)
		}
	},

	"search": func(t *testing.T, tab *browser.Tab) {
		for text, want := range map[string]string{
			"basic_string": "std::basic_string::append", "main app": "main app", "main app · 100 B": "main app", "fill  (app+0x10)": "fill app",
		} {
			tab.Open(pageURL(t, profileOf("std::basic_string::append fill main", "other start"), Options{}))
			tab.Type("/" + text)
			tab.Expect("#matched", "100 B matches")
			tab.Expect(flameBoxes, want)
			tab.Expect(firstRow, want)
		}
		tab.Open(pageURL(t, profileOf("std::sort main", "sort_rows main"), Options{}))
		tab.Type("/sort")
		tab.Click("#show-matches", "")
		tab.Expect(flameBoxes, "std::sort")
	},

	"two boxes with one label": func(t *testing.T, tab *browser.Tab) {
		for _, frames := range []string{"", "#frames=functions"} {
			for across, callee := range map[float64]string{0.25: "save", 0.75: "load"} {
				p := profileOf("load@script:a.js init@script:/a/index.js:1:1", "save@script:a.js init@script:/b/index.js:1:1")
				tab.Open(pageURL(t, p, Options{}) + frames)
				box := tab.Find("#flame button", "all", across)
				box.Y += 20
				tab.Drag(box, box)
				tab.Expect(flameBoxes, "all 200 B | init index.js:1 · 100 B | "+callee)
				tab.Expect("#neighbours", "Calls 100 B "+callee)
			}
		}
	},

	"Shift and left, and a reload in the dark": func(t *testing.T, tab *browser.Tab) {
		tab.Open(pageURL(t, eventful(), Options{}))
		tab.TabTo("#chart")
		tab.Press("End", "Shift+ArrowLeft", "Shift+ArrowLeft")
		tab.Expect("#range", "1 s to 4 s")
		tab.Click("#theme", "")
		dark := tab.Eval("getComputedStyle(document.body).color")
		tab.Open(tab.Eval("location.href"))
		if got := tab.Eval("getComputedStyle(document.body).color"); got != dark {
			t.Errorf("the text is %s, and was %s", got, dark)
		}
	},

	"a table keeps its files and lines": func(t *testing.T, tab *browser.Tab) {
		tab.Open(pageURL(t, profileOf(strings.Repeat("long_name_", 20)+"@script:/app/request_handler_factory.js:1234:1"), Options{}))
		tab.Expect(firstRow, "request_handler_factory.js:1234")
		right := func(selector string) string {
			return "document.querySelector('" + selector + "').getBoundingClientRect().right"
		}
		if tab.Eval(right("#table .where")+" <= "+right("#table td")) != "true" {
			t.Error("the line is outside its cell")
		}
	},

	"nothing to show": func(t *testing.T, tab *browser.Tab) {
		tab.Open(pageURL(t, profile.New(), Options{}))
		tab.Expect("#notes", "no allocation was seen")
		tab.Expect("#answer", "No stack has any")
	},
}

func TestPage(t *testing.T) {
	t.Parallel()
	tab := browser.Start(t)
	for name, test := range pageTests {
		t.Run(name, func(t *testing.T) { test(t, tab.For(t)) })
	}
}

// BenchmarkPageOpens reports how long Chromium takes from navigation to a drawn page with 100,000 stacks of 25 frames.
func BenchmarkPageOpens(b *testing.B) {
	p := profile.New()
	p.AddProcess(&profile.Process{Timeline: []profile.Moment{{}, {Time: 1}}})
	for i := range 100_000 {
		frames := make([]string, 25)
		for depth := range frames {
			frames[depth] = fmt.Sprint("function", depth, "_", i>>depth%400)
		}
		addStack(p, profile.SiteKey{}, leak(1, int64(i%1000+1)), frames...)
		last := &p.Processes[0].Timeline[1]
		last.Changes = append(last.Changes, profile.Change{Site: uint32(i), Live: int64(i%1000 + 1)})
	}
	url, tab := pageURL(b, p, Options{}), browser.Start(b)
	for b.Loop() {
		tab.Open(url)
		var ms float64
		drawn := tab.Eval("new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))")
		if _, err := fmt.Sscan(drawn, &ms); err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(ms, "ms-to-open")
	}
}
