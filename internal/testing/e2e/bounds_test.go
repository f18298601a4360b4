package e2e

import (
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"nativehook/internal/testing/testkit"
)

func TestLaterThreadsAreSummedByName(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "bounds.c")
	for _, options := range [][]string{nil, {"--events"}} {
		report, _ := recordAsBare(t, options, program, "threads", "5000")
		report.expectThrough(t, map[string]blocks{"short_life": {5500, 512000, 12000}})
		var sum heapCounts
		rows := map[string]heapCounts{}
		for _, thread := range report.Threads {
			sum = sumStacks([]heapStack{{heapCounts: sum}, {heapCounts: thread.heapCounts}})
			rows[thread.Name] = thread.heapCounts
		}
		// The main thread and numbers 0 to 998 have rows. Of the others, 2,000 are even and 400 of those keep a block.
		even, odd := rows["even (later threads)"], rows["odd (later threads)"]
		if len(report.Threads) != 1002 || even.Allocations != 2400 || even.LeakedBytes != 400*24 || odd.Allocations != 2001 || odd.LeakedBytes != 0 {
			t.Errorf("%d rows; the later threads are %+v and %+v", len(report.Threads), even, odd)
		}
		if sum.Allocations != report.Totals.Allocations || sum.LeakedBytes != report.Totals.LeakedBytes || sum.PeakBytes != report.Totals.PeakBytes {
			t.Errorf("the threads add up to %+v, and the totals are %+v", sum, report.Totals)
		}
	}
}

func TestOneProcessCannotTakeTheServiceDown(t *testing.T) {
	t.Parallel()
	d := newStockDevice(t, testkit.AMD64, "4.1")
	s := d.newService(t, "serve", "--hook-socket", d.socket, "--dialect", "4.1")
	s.Env = os.Environ() // it is then on no device, where --client native would not attach
	s.start(t)
	app := d.startApp(t, "app", "all")
	s.ctl(t, 0, "is recording", "start", "--client", "stock", "-p", pidOf(app), "-o", d.output)
	testkit.NeedRoot(t)
	greedy := testkit.StartTalker(t, testkit.Command(t, buildProgram(t, "bounds.c"), "stacks"))
	waitUntil(t, "it can be attached", func() bool {
		return testkit.Capture(t, s.ctlCommand(t, "start", "--client", "native", "-p", pidOf(greedy), "-o", "greedy.htrace", "--set", "max_memory=8M")).Status == 0
	})
	s.awaitLog(t, "take more than 8.0 MiB of our memory", 1)
	s.awaitLog(t, "finished "+d.dir+"/greedy.htrace", 1)
	_, _ = io.WriteString(greedy.Input, "\n")
	greedy.Expect(t, "alive")
	if r := readTraces(t, d.dir+"/greedy.htrace"); r.Incomplete || len(r.Stacks) < 1000 {
		t.Errorf("the trace has %d stacks, and incomplete is %v", len(r.Stacks), r.Incomplete)
	}
	expectRun(t, 1, "it passed max_memory", "check", "--max-leaked", "1G", d.dir+"/greedy.htrace")
	s.ctl(t, 0, "222 allocations", "stop", "-p", pidOf(app))
}

func asUser(cmd *exec.Cmd, uid uint32) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return cmd
}

func TestAUserHasAQuotaOfSessions(t *testing.T) {
	t.Parallel()
	testkit.NeedRoot(t)
	d := newStockDevice(t, testkit.AMD64, "6.0")
	testkit.MustRun(t, "sh", "-c", `cd "$1" && chmod 777 . && cp "$2" app`, "sh", d.dir, d.app)
	s := d.serve(t)
	for i := range 17 {
		app := testkit.StartTalker(t, asUser(testkit.Command(t, d.dir+"/app", d.socket, "few"), 61020))
		app.Expect(t, "ready")
		result := testkit.Capture(t, asUser(s.ctlCommand(t, "start", "-p", pidOf(app), "-o", strconv.Itoa(i), "--set", "smb_pages=16"), 61020))
		if refused := strings.Contains(result.Stderr, "has 16 sessions"); refused != (i == 16) || result.Status != i/16 {
			t.Fatalf("session %d: %+v", i+1, result)
		}
	}
	s.ctl(t, 0, "is recording", "start", "-p", pidOf(d.startApp(t, "app", "few")))
}
