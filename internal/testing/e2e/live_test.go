package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	pprof "github.com/google/pprof/profile"

	"nativehook/internal/formats/perfmap"
	"nativehook/internal/testing/browser"
	"nativehook/internal/testing/testkit"
)

// A watcher reads a recording at the URL that it printed.
type watcher struct{ base, token string }

var liveURL = regexp.MustCompile(`live at (\S+?)(?:\?token=(\w+))?\n`)

func awaitURL(t *testing.T, logPath string) watcher {
	t.Helper()
	var found []string
	waitUntil(t, "the URL is printed", func() bool {
		found = liveURL.FindStringSubmatch(contentsOf(t, logPath))
		return found != nil
	})
	return watcher{found[1], found[2]}
}

func logTo(t *testing.T, cmd *exec.Cmd) string {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = log.Close() })
	cmd.Stderr = log
	return log.Name()
}

func (w watcher) url() string { return w.base + "?token=" + w.token }

func (w watcher) ask(t *testing.T, request string, status int) string {
	t.Helper()
	method, route, _ := strings.Cut(request, " /")
	r, _ := http.NewRequest(method, w.base+route, nil)
	r.Header.Set("Authorization", "Bearer "+w.token)
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if response.StatusCode != status {
		t.Fatalf("%s: %s: %s", request, response.Status, body)
	}
	return string(body)
}

func (w watcher) report(t *testing.T, parameters string) *heapReport {
	t.Helper()
	report := new(heapReport)
	if err := json.Unmarshal([]byte(w.ask(t, "GET /report?format=json&"+parameters, 200)), report); err != nil {
		t.Fatal(err)
	}
	return report
}

// A watchedProgram is watched.c under `record --listen`.
type watchedProgram struct {
	watcher
	recorder
	input  io.WriteCloser
	output io.Reader
}

func startWatched(t *testing.T, token string, options ...string) *watchedProgram {
	t.Helper()
	p := &watchedProgram{recorder: newRecorder(t, append([]string{"--listen", ":0"}, options...), buildProgram(t, "watched.c", "-g"))}
	p.start(t, token)
	return p
}

func (p *watchedProgram) start(t *testing.T, token string) {
	t.Helper()
	p.Env = append(os.Environ(), "NATIVEHOOK_TOKEN="+token)
	p.input, _ = p.StdinPipe()
	p.output, _ = p.StdoutPipe()
	log := logTo(t, p.Cmd)
	startUntilCleanup(t, p.Cmd)
	p.watcher = awaitURL(t, log)
	if token != "" {
		p.token = token
	}
	p.expect(t, "ready")
}

func (p *watchedProgram) expect(t *testing.T, want string) {
	t.Helper()
	var got string
	if _, err := fmt.Fscan(p.output, &got); got != want {
		t.Fatalf("the program says %q, %v", got, err)
	}
}

func (p *watchedProgram) tell(t *testing.T, lines ...string) {
	t.Helper()
	for _, line := range lines {
		fmt.Fprintln(p.input, line)
		p.expect(t, "ok")
	}
}

func (p *watchedProgram) finish(t *testing.T) {
	t.Helper()
	_ = p.input.Close()
	if err := p.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestWhatStayedBetweenMarks(t *testing.T) {
	t.Parallel()
	for _, options := range [][]string{{}, {"--events"}, {"--format", "htrace-zlib"}, {"--set", "statistics_interval=1000"}} {
		p := startWatched(t, "", options...)
		p.tell(t, "l", "c")
		p.watcher.report(t, "").expectThrough(t, map[string]blocks{"leak": {10, 10000, 10000}})
		expectRun(t, 0, "warm\n", "mark", p.url(), "warm")
		p.tell(t, "l", "c", "c", "l")
		stayed := map[string]blocks{"leak": {20, 20000, 20000}, "refill_cache": {10, 3000, 1500}}
		p.watcher.report(t, "from=warm").expectThrough(t, stayed)
		p.tell(t, "m done", "l", "c", "m done", "m 5s")
		p.watcher.report(t, "from=warm&to=done").expectThrough(t, stayed)
		live := p.watcher.report(t, "")
		p.finish(t)

		if !slices.Contains(options, "htrace-zlib") {
			readTraces(t, p.trace)
		}
		if later := reportOn(t, p.trace); later.Totals != live.Totals || live.Incomplete {
			t.Errorf("%v: live, the totals were %+v; the file has %+v", options, live.Totals, later.Totals)
		}
		reportOn(t, p.trace, "--from", "warm", "--to", "done").expectThrough(t, stayed)
		reportOn(t, p.trace, "--from", "warm").expectThrough(t, map[string]blocks{"leak": {30, 30000, 30000}, "refill_cache": {15, 4500, 1500}})
		reportOn(t, p.trace, "--to", "warm").expectThrough(t, map[string]blocks{"leak": {10, 10000, 10000}})
		expectRun(t, 0, "ok", "check", p.trace, "--from", "done", "--to", "done-2", "--max-leaked", "11500")
		expectRun(t, 1, "FAIL", "check", p.trace, "--from", "done", "--to", "done-2", "--max-leaked", "11499")
		expectRun(t, 2, "has warm, done, done-2, mark-5s", "report", p.trace, "--from", "cold")
		expectRun(t, 2, "not after its start", "report", p.trace, "--from", "done", "--to", "warm")
	}
}

func TestLiveRefusals(t *testing.T) {
	t.Parallel()
	p := startWatched(t, "chosen-secret")
	p.tell(t, "l")
	for _, token := range []string{"", "chosen-secre", "chosen-secret2"} {
		for _, request := range []string{"GET /", "GET /report", "GET /debug/pprof/heap", "POST /mark", "GET /nothing"} {
			watcher{p.base, token}.ask(t, request, 401)
		}
	}
	for request, status := range map[string]int{
		"GET /report?o=out": 400, "GET /report?base=x": 400, "GET /report?symbols=x": 400, "GET /report?suppressions=x": 400,
		"GET /report?by=size": 400, "GET /report?focus=(": 400, "GET /report?from=cold": 400, "GET /report?from=1h": 400,
		"GET /debug/pprof/heap?seconds=9999": 400, "GET /report?pid=1": 404, "POST /mark?pid=1": 404, "GET /mark": 405,
	} {
		p.ask(t, request, status)
	}
	for _, request := range []string{"GET /", "GET /report", "GET /report?format=html"} {
		if answer := p.ask(t, request, 200); !strings.Contains(answer, "watched.c") || strings.Contains(answer, "malloc(1000)") {
			t.Errorf("%s lacks the file's name, or shows its text", request)
		}
	}
	for range 100 {
		p.ask(t, "POST /mark", 200)
	}
	p.ask(t, "POST /mark", 400)

	// Readers that never finish their requests, more than may connect, do not hold up the program or its end.
	for range 100 {
		conn, err := net.Dial("tcp", strings.Trim(strings.TrimPrefix(p.base, "http:"), "/"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprint(conn, "GET / HTTP/1.1\r\n")
	}
	p.tell(t, "l", "m too many")
	p.finish(t)
	p.recorder.report(t).expectThrough(t, map[string]blocks{"leak": {20, 20000, 20000}})

	expectRun(t, 1, "no recording answers", "top", p.url())
	expectRun(t, 1, "cannot listen", "record", "--listen", "unix:"+p.trace, "--", "true")
	expectRun(t, 2, "has to be an .htrace file", "record", "--listen", ":0", "--format", "text", "-o", p.trace, "--", "true")
}

func TestLivePprof(t *testing.T) {
	t.Parallel()
	p := startWatched(t, "")
	p.tell(t, "l")
	base := putFile(t, t.TempDir(), "base.pprof", p.ask(t, "GET /debug/pprof/heap", 200))
	p.tell(t, "l", "l")
	tool := testkit.Command(t, "go", "tool", "pprof", "-top", "-lines", "-unit=B", "-diff_base", base, p.base+"debug/pprof/heap?token="+p.token)
	tool.Env = append(os.Environ(), "PPROF_TMPDIR="+t.TempDir())
	if top := testkit.Capture(t, tool); !regexp.MustCompile(`20000B .* leak \S*watched.c:13`).MatchString(top.Stdout) {
		t.Errorf("pprof shows %+v", top)
	}

	for route, want := range map[string]int64{"allocs": 30000, "allocs?debug=0&gc=1": 30000, "allocs?seconds=1": 0} {
		got, err := pprof.ParseData([]byte(p.ask(t, "GET /debug/pprof/"+route, 200)))
		if err != nil {
			t.Fatal(err)
		}
		var allocated int64
		for _, sample := range got.Sample {
			allocated += sample.Value[1]
		}
		if isDifference := got.DurationNanos != 0; allocated != want || isDifference != (want == 0) || got.DefaultSampleType != "alloc_space" {
			t.Errorf("%s gives\n%s", route, got)
		}
	}
	if text := p.ask(t, "GET /debug/pprof/heap?debug=1", 200); !strings.Contains(text, "leak  watched.c:13") {
		t.Errorf("debug=1 gives\n%s", text)
	}
}

func TestLivePprofOfAStrippedProgram(t *testing.T) {
	t.Parallel()
	program := testkit.Compile(t, "gcc", "stripped", "-s", "testdata/programs/watched.c")
	p := &watchedProgram{recorder: newRecorder(t, []string{"--listen", ":0"}, program)}
	p.start(t, "")
	p.tell(t, "l")
	tool := testkit.Command(t, "go", "tool", "pprof", "-top", "-unit=B", "-symbolize=remote", p.base+"debug/pprof/heap?token="+p.token)
	tool.Env = append(os.Environ(), "PPROF_TMPDIR="+t.TempDir())
	if top := testkit.Capture(t, tool); !regexp.MustCompile(`10000B .* \[stripped\]`).MatchString(top.Stdout) {
		t.Errorf("pprof shows %+v", top)
	}
}

func TestLivePage(t *testing.T) {
	t.Parallel()
	p, tab := startWatched(t, ""), browser.Start(t)
	p.tell(t, "l", "c")
	tab.Open(p.url())
	tab.Type("/cache")
	tab.Click("#flame button", "leak")
	p.tell(t, "l")
	tab.Expect("#answer li", "19.5 KiB")
	tab.Expect("#matched", "1.5 KiB matches")
	if boxes := tab.Text("#flame button"); strings.Contains(boxes, "refill_cache") {
		t.Errorf("the zoom is lost: %s", boxes)
	}
	tab.Click("#mark-name", "")
	tab.Type("warm")
	tab.Click("#mark", "")
	tab.Expect("#chart .mark-name", "warm")
	p.tell(t, "c", "l")
	tab.Click("#mark", "")
	tab.Expect("#answer-title", "Stayed: 11.2 KiB")
	tab.Expect("#answer li", "1.5 KiB 13.0% refill_cache")
	p.tell(t, "l")
	p.finish(t)
	tab.Expect("#live-status", "has ended")

	page := filepath.Join(t.TempDir(), "page.html")
	expectRun(t, 0, "", "report", p.trace, "-o", page)
	tab.Open("file://" + page)
	tab.TabTo("#since")
	tab.Press("ArrowDown")
	tab.Expect("#answer-title", "Stayed: 21.0 KiB")
}

func TestTopInATerminal(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "script")
	p := startWatched(t, "")
	p.tell(t, "l", "l", "c")
	top := testkit.Command(t, "script", "-qefc", `exec "$NATIVEHOOK" top "$URL"`, "/dev/null")
	top.Env = append(os.Environ(), "NATIVEHOOK="+testkit.Binary(t), "URL="+p.url())
	keys, _ := top.StdinPipe()
	shown := logTo(t, top)
	top.Stdout = top.Stderr
	startUntilCleanup(t, top)
	expect := func(pattern string) {
		t.Helper()
		waitUntil(t, "top shows "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(contentsOf(t, shown)) })
	}
	expect(`\[live\].*\n *19.5 KiB +20 .* leak watched.c:13`)
	fmt.Fprint(keys, "m")
	expect(`since mark`)
	p.tell(t, "l")
	fmt.Fprint(keys, "g")
	expect(`\[gain\].*\n *29.3 KiB +30 +9.8 KiB`)
	fmt.Fprint(keys, "q")
	if err := top.Wait(); err != nil || !strings.HasSuffix(contentsOf(t, shown), "\x1b[?1049l") {
		t.Errorf("top ended with %v, or left the terminal on its own screen", err)
	}
}

func TestLiveServiceWithAStockClient(t *testing.T) {
	t.Parallel()
	d := newStockDevice(t, testkit.AMD64, "5.1.0")
	socket := filepath.Join(d.dir, "live")
	s := d.serve(t, "--listen", "unix:"+socket)
	w := awaitURL(t, filepath.Join(d.dir, "log"))
	if info, err := os.Stat(socket); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v, %v", info, err)
	}
	expectRun(t, 1, "404", "mark", w.url(), "early")
	app := d.startApp(t, "app", "all")
	s.ctl(t, 0, "is recording", "start", "-p", pidOf(app), "-o", d.output)
	app.Expect(t, "done")
	s.ctl(t, 0, "by ctl", "mark", "-p", pidOf(app), "by ctl")
	s.ctl(t, 1, "no such process", "mark", "-p", "1", "other")
	expectRun(t, 0, "by ctl (", "top", w.url()+"&pid="+pidOf(app))
	s.terminate(t)
	readTraces(t, d.output).expectScenario(t, roundedBlocks)
	if _, err := os.Stat(socket); err == nil {
		t.Error("the socket is left")
	}
}

func TestWhatStayedInAStockClient(t *testing.T) {
	t.Parallel()
	d := newStockDevice(t, testkit.AMD64, "5.1.0")
	app := d.startApp(t, "app", "requests")
	recorder := d.command(t, testkit.Binary(t), "record", "--listen", ":0", "--socket", d.socket, "-o", d.output, "-p", pidOf(app))
	log := logTo(t, recorder)
	startUntilCleanup(t, recorder)
	w := awaitURL(t, log)
	app.Expect(t, "waiting")
	for _, mark := range []string{"warm", "done"} {
		fmt.Fprint(app.Input, "l\nl\n")
		app.Expect(t, "ok", "ok")
		w.ask(t, "POST /mark?name="+mark, 200)
	}
	w.report(t, "from=warm&to=done").expectThrough(t, map[string]blocks{"on_request": {2, 8192, 8192}, "leak": {}})
	w.report(t, "").expectThrough(t, map[string]blocks{"on_request": {4, 16384, 16384}})
}

func TestLiveFollowsChildrenAndParts(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "watched.c")
	for _, options := range [][]string{{}, {"--events"}, {"--set", "max_file_size=64K", "--events"}} {
		script := `for round in 1 2 3; do echo l | "$0" >/dev/null; done; exec "$0"`
		p := &watchedProgram{recorder: newRecorder(t, append([]string{"--listen", ":0"}, options...), "sh", "-c", script, program)}
		p.start(t, "")
		for round := range uint64(20) {
			p.tell(t, slices.Repeat([]string{"l"}, 20)...)
			count := 30 + 200*(round+1)
			p.watcher.report(t, "").expectThrough(t, map[string]blocks{"leak": {count, 1000 * count, 1000 * count}})
		}
		live := p.watcher.report(t, "")
		shell := live.Processes[0]
		p.watcher.report(t, fmt.Sprint("pid=", shell.PID)).expectThrough(t, map[string]blocks{"leak": {4000, 4000000, 4000000}})
		p.finish(t)
		paths, _ := filepath.Glob(filepath.Join(filepath.Dir(p.trace), "*.htrace"))
		if later := reportOn(t, paths...); sumStacks(later.Stacks) != sumStacks(live.Stacks) || len(later.Processes) != len(live.Processes) {
			t.Errorf("%v: live, %d processes had %+v; in the files, %d have %+v",
				options, len(live.Processes), sumStacks(live.Stacks), len(later.Processes), sumStacks(later.Stacks))
		}
	}
}

func TestWatchingLeavesTheTraceAsItWouldHaveBeen(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "jit.c")
	p := &watchedProgram{recorder: newRecorder(t, []string{"--listen", ":0", "--set", "statistics_interval=1000"}, program, "late")}
	p.start(t, "")
	p.watcher.report(t, "") // while the code has no name
	p.tell(t, "name it")
	p.watcher.report(t, "")
	p.finish(t)
	report := reportOn(t, p.trace)
	_ = os.Remove(perfmap.Path(report.Processes[0].PID))
	report.expectThrough(t, map[string]blocks{"named_late": {100, 1100, 1100}})
}
