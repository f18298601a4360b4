package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"nativehook/internal/testing/browser"
	"nativehook/internal/testing/testkit"
	"nativehook/internal/text/bytesize"
)

func startScripted(t *testing.T, options ...string) *watchedProgram {
	t.Helper()
	p := &watchedProgram{recorder: newRecorder(t, append([]string{"--listen", ":0"}, options...), buildProgram(t, "scripted.c", "-g"))}
	p.start(t, "")
	return p
}

var livePageTests = map[string]func(*testing.T, *browser.Tab){
	"the program frees its memory and exits": func(t *testing.T, tab *browser.Tab) {
		p := startScripted(t)
		p.tell(t, "a 0 1024")
		tab.Open(p.url())
		p.tell(t, "a 1 20480") // once a poll has brought this, the page is waiting for the end too
		tab.Expect("#measures button", "Live 21.0 MiB")
		p.tell(t, "f 1")
		p.finish(t)
		tab.Expect("#measures button", "Not freed 1.0 MiB | Peak 21.0 MiB")
		tab.Expect("#live-status", ") exited. It is in "+p.trace)
	},

	"the recorder is stopped": func(t *testing.T, tab *browser.Tab) {
		p := startScripted(t)
		p.tell(t, "a 0 1024")
		tab.Open(p.url())
		p.tell(t, "a 1 1024")
		tab.Expect("#measures button", "Live 2.0 MiB")
		p.tell(t, "a 1 1024")
		_ = p.Process.Signal(syscall.SIGTERM)
		tab.Expect("#live-status", "was ended by SIGTERM. It is in "+p.trace)
		tab.Expect("#measures button", "Not freed 3.0 MiB")
	},

	"one mark, and then a worker before the second": func(t *testing.T, tab *browser.Tab) {
		p := startScripted(t)
		p.tell(t, "a 0 100")
		tab.Open(p.url())
		tab.Click("#mark", "")
		tab.Expect("#answer-meaning", "and now")
		p.tell(t, "a 0 3", "w 1 40", "x 2 500")
		tab.Expect("#answer-title", "Stayed: 543.0 KiB")
		tab.Click("#mark", "")
		tab.Expect("#until", "mark-2")
		p.tell(t, "a 0 7")
		tab.Expect("#answer-meaning", "and mark-2")
		tab.Expect("#answer-title", "Stayed: 543.0 KiB")
	},

	"children that have exited hold nothing": func(t *testing.T, tab *browser.Tab) {
		p := startScripted(t)
		p.tell(t, "a 0 1024")
		p.tell(t, slices.Repeat([]string{"x 1 5120"}, 20)...)
		tab.Open(p.url())
		tab.Expect("#measures button", "Live 1.0 MiB")
		tab.Expect("#measures button", "Resident 1.0 MiB")
	},

	"a census follows the resident size": func(t *testing.T, tab *browser.Tab) {
		p := startScripted(t)
		p.tell(t, "a 0 1024", "a 1 40960")
		tab.Open(p.url())
		tab.Expect("#resident", "live blocks 41.0 MiB")
		p.tell(t, "f 1")
		tab.Expect("#resident", "live blocks 1.0 MiB")
		tab.Expect("#resident", " ago)")
	},
}

func TestLivePageFollowsAProgram(t *testing.T) {
	t.Parallel()
	tab := browser.Start(t)
	for name, test := range livePageTests {
		t.Run(name, func(t *testing.T) { test(t, tab.For(t)) })
	}
}

// randomScript has marks m0 to m3.
func randomScript(random *rand.Rand, commands string) (lines []string) {
	for mark := range 4 {
		for range 5 {
			lines = append(lines, fmt.Sprintf("%c %d %d", commands[random.IntN(len(commands))], random.IntN(4), 1+random.IntN(200)))
		}
		lines = append(lines, fmt.Sprint("m m", mark))
	}
	return append(lines, "a 0 1")
}

// The page works out ranges, marks and groups by itself, so it is held to what report says.
func TestThePageAgreesWithReport(t *testing.T) {
	t.Parallel()
	tab := browser.Start(t)
	row := regexp.MustCompile(`(take\d) \S+ (\d\S* \w+)`)
	for seed, commands := range []string{"aaaf", "aafwx", "afwwxx"} {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		p := startScripted(t)
		p.tell(t, randomScript(random, commands)...)
		p.finish(t)
		page := filepath.Join(t.TempDir(), "page.html")
		expectRun(t, 0, "", "report", p.trace, "-o", page)
		tab.Open("file://" + page)

		var compared int
		compare := func(view, key string, options ...string) {
			var report struct{ Groups []map[string]any }
			text := testkit.MustRun(t, testkit.Binary(t), append([]string{"report", p.trace, "--format", "json", "--group", "function"}, options...)...)
			if err := json.Unmarshal([]byte(text), &report); err != nil {
				t.Fatal(err)
			}
			var want, got []string
			for _, group := range report.Groups {
				if bytes, _ := group[key].(float64); bytes != 0 {
					want = append(want, fmt.Sprint(group["short"], " ", bytesize.Format(uint64(bytes))))
				}
			}
			tab.Eval("new Promise((done) => { addEventListener('hashchange', done, {once: true}); location.hash = 'table=functions&" + view + "'; })")
			for _, found := range row.FindAllStringSubmatch(tab.Text("#table tbody tr"), -1) {
				if found[2] != "0 B" {
					got = append(got, found[1]+" "+found[2])
				}
			}
			slices.Sort(want)
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Errorf("seed %d, %s: the page has %v, and report %v has %v", seed, view, got, options, want)
			}
			compared += len(want)
		}
		for _, measure := range []string{"leaked", "peak", "allocated"} {
			compare("measure="+measure, measure+"_bytes")
		}
		for first := range 4 {
			from, to := fmt.Sprint("m", first), fmt.Sprint("m", first+1+random.IntN(4-first))
			if to == "m4" {
				compare("since="+from, "leaked_bytes", "--from", from)
			} else {
				compare("since="+from+"&until="+to, "leaked_bytes", "--from", from, "--to", to)
			}
		}
		if !strings.ContainsAny(commands, "wx") { // for the page, but not for report, a process gives back its memory when it ends
			times := strings.Split(tab.Eval("JSON.parse(document.getElementById('data').textContent).times"), ",")
			for first := 0; first < len(times)-1; first += 2 {
				from, to := times[first], times[first+1+random.IntN(len(times)-first-1)]
				compare("measure=gained&from="+from+"&to="+to, "leaked_bytes", "--from", from, "--to", to)
			}
		}
		if compared < 12 {
			t.Errorf("seed %d compared only %d figures", seed, compared)
		}
	}
}

func TestLiveAnswersDoNotGrowWithEndedChildren(t *testing.T) {
	t.Parallel()
	children := 1200 // enough for the recorder to fold them as it reads
	if testing.Short() {
		children = 200
	}
	p := startScripted(t, "--set", "census=false")
	p.tell(t, "a 0 1")
	p.tell(t, slices.Repeat([]string{"x 1 2"}, children)...)
	p.tell(t, "a 0 1", "w 2 4")
	report := p.watcher.report(t, "")
	if len(report.Processes) > 20 || report.Totals.Bytes != uint64(2*children+6)<<10 {
		t.Errorf("%d processes, with %+v", len(report.Processes), report.Totals)
	}
	report.expectThrough(t, map[string]blocks{"take0": {2, 2048, 2048}, "take2": {1, 4096, 4096}})
	if text := p.ask(t, "GET /report", 200); !strings.Contains(text, fmt.Sprintf(": %d processes", children+2)) {
		t.Errorf("got\n%s", text)
	}
}
