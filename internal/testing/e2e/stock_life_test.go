package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"nativehook/daemon"
	"nativehook/internal/testing/testkit"
)

func TestStockClientsWays(t *testing.T) {
	t.Parallel()
	for _, release := range stockReleases {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			first := newStockDevice(t, testkit.Native, release)
			for name, test := range map[string]func(*testing.T, *stockDevice, string){
				"random starts and stops": testRandomCycles, "a recording that ends first": testEndsBeforeConnection,
				"a wrong dialect": testWrongDialect, "a system app": testSystemApp, "after a killed daemon": testAfterKilledDaemon,
				"a stop while the client loads": testStopWhileLoading, "counting": testReleasesCounting,
			} {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					test(t, first.another(t, release), release)
				})
			}
		})
	}
}

// recordAgain expects a whole recording of an app that says nothing else.
func (d *stockDevice) recordAgain(t *testing.T, app *testkit.Talker, options ...string) *heapReport {
	t.Helper()
	recorder := d.startRecord(t, append([]string{"-p", pidOf(app)}, options...)...)
	stuck := time.AfterFunc(20*time.Second, func() { _ = app.Process.Kill() })
	defer stuck.Stop()
	app.Expect(t, "done")
	recorder.expectExit(t, syscall.SIGINT, 0)
	app.Expect(t, "unhooked")
	return readTraces(t, d.output)
}

// testRandomCycles stops recordings at random moments. scripts/cycles sets NATIVEHOOK_CYCLES for a long run.
func testRandomCycles(t *testing.T, d *stockDevice, _ string) {
	cycles, err := strconv.Atoi(os.Getenv("NATIVEHOOK_CYCLES"))
	if err != nil {
		cycles = 10
	}
	const cyclesOfAnApp = 5 // the dangers are greatest while an app first loads the client
	random := rand.New(rand.NewPCG(17, 0))
	s := d.serve(t)
	for done := 0; done < cycles; done += cyclesOfAnApp {
		app := d.startApp(t, "app", "all", "slow")
		request := daemon.Request{Dir: d.dir, Config: "expand_pids: " + pidOf(app) + " blocked: true smb_pages: 64"}
		for range cyclesOfAnApp {
			pause := time.Duration(random.IntN(25000)) * time.Microsecond
			if random.IntN(2) == 0 {
				request.Verb = "start"
				if _, err := daemon.Call(s.control, request); err != nil {
					t.Fatal(err)
				}
				time.Sleep(pause)
				request.Verb = "stop"
				_, _ = daemon.Call(s.control, request) // it may have recorded nothing
				continue
			}
			// A recorder that comes and goes has a socket of its own, which it takes from the service.
			s.terminate(t)
			recorder := d.startRecord(t, "-p", pidOf(app), "--duration", (pause + time.Microsecond).String())
			_ = recorder.Wait()
			s = d.serve(t)
		}
		request.Verb = "start"
		if _, err := daemon.Call(s.control, request); err != nil {
			t.Fatalf("after %d cycles: %v", done+cyclesOfAnApp, err)
		}
		waitUntil(t, "the app is recorded whole", func() bool {
			reply, _ := daemon.Call(s.control, daemon.Request{Verb: "status"})
			return len(reply.Sessions) == 1 && len(reply.Sessions[0].Processes) == 1 && reply.Sessions[0].Processes[0].Heap.Allocations == 222
		})
		s.ctl(t, 0, "222 allocations", "stop", "-p", pidOf(app))
		_, _ = app.Process.Kill(), app.Wait()
		if signal := app.ProcessState.Sys().(syscall.WaitStatus).Signal(); signal != syscall.SIGKILL {
			t.Fatalf("the app ended with %v", app.ProcessState)
		}
	}
	s.terminate(t)
}

func testEndsBeforeConnection(t *testing.T, d *stockDevice, release string) {
	app := d.startApp(t, "app", "all", "idle")
	hasty := d.startRecord(t, "-p", pidOf(app), "--duration", "10ms")
	hasty.expectExit(t, 0, 1, "never connected", "it made no allocation in that time")
	if strings.Contains(hasty.messages.String(), "SELinux") {
		t.Errorf("a recording that was stopped at once says:\n%s", &hasty.messages)
	}
	expectRun(t, 1, "never connected", "check", "--max-leaked", "1G", d.output)
	_, _ = io.WriteString(app.Input, "\n")
	if release != "6.0" { // which has been disarmed, since it could not be freed later at no cost
		app.Expect(t, "no daemon")
	}
	d.recordAgain(t, app).expectScenario(t, roundedBlocks)
}

func testStopWhileLoading(t *testing.T, d *stockDevice, _ string) {
	app := d.startApp(t, "app", "all", "heavy")
	d.startRecord(t, "-p", pidOf(app), "--duration", "100ms").expectExit(t, 0, 1)
	app.Expect(t, "no ring", "unhooked")
	d.recordAgain(t, app).expectScenario(t, roundedBlocks)
}

func testWrongDialect(t *testing.T, d *stockDevice, release string) {
	wrong := "6.0"
	if release >= "6.0" {
		wrong = "5.1.0"
	}
	app := d.startApp(t, "app", "all")
	d.startRecord(t, "-p", pidOf(app), "--dialect", wrong).expectExit(t, 0, 1, "does not speak the wire of "+wrong)
	app.Expect(t, "no ring", "unhooked")
	d.recordAgain(t, app).expectScenario(t, roundedBlocks)
}

func testSystemApp(t *testing.T, d *stockDevice, _ string) {
	app := d.startApp(t, "app", "all", "system")
	d.startRecord(t, "-p", pidOf(app)).expectExit(t, 0, 1, "never wrote", "it is a system app", "/system/bin/native_daemon")
	expectRun(t, 1, "never wrote", "check", "--max-leaked", "1G", d.output)
}

func testAfterKilledDaemon(t *testing.T, d *stockDevice, release string) {
	app := d.startApp(t, "app", "all")
	killed := d.startRecord(t, "-p", pidOf(app))
	app.Expect(t, "done")
	killed.expectExit(t, syscall.SIGKILL, -1)
	app.Next()
	if release >= "5.1.0" {
		d.recordAgain(t, app).expectScenario(t, roundedBlocks)
		return
	}
	recorder := d.startRecord(t, "-p", pidOf(app))
	app.Expect(t, "done")
	recorder.expectExit(t, syscall.SIGINT, 1, "never wrote", "an earlier daemon was killed")
}

// The daemon is ended between a client's connection and its opening messages.
func TestSlowGreetingIsReadToItsEnd(t *testing.T) {
	t.Parallel()
	d := newStockDevice(t, testkit.Native, "6.1")
	recorder := d.startRecord(t, "--startup", uniqueName("absent"))
	waitUntil(t, "the parameter is set", func() bool { return d.read("libc.hook_mode") != "" })
	conn, err := net.Dial("unix", d.socket)
	if err != nil {
		t.Fatal(err)
	}
	_ = recorder.Process.Signal(syscall.SIGINT)
	waitUntil(t, "the socket is gone", func() bool { return len(d.glob("hook")) == 0 })
	name := append([]byte("HookService"), make([]byte, 53)...)
	for _, part := range [][]byte{{1, 0, 0, 0, 72, 0, 0, 0}, name, {0, 0, 0, 0x10, 12, 0, 0, 0}, {1, 0, 0, 0}} {
		time.Sleep(20 * time.Millisecond)
		if _, err := conn.Write(part); err != nil {
			t.Errorf("an app would die of this: %v", err)
		}
	}
	_ = conn.Close()
	recorder.expectExit(t, 0, 1, "did not start")
}

func testReleasesCounting(t *testing.T, d *stockDevice, release string) {
	if r := d.recordAgain(t, d.startApp(t, "app", "all"), "mmap_disable=true"); r.MappingTotals.Allocations != 0 || r.Totals.Allocations != 222 {
		t.Errorf("with mmap_disable the mappings are %+v, and the heap %+v", r.MappingTotals, r.Totals)
	}
	if release >= "5.0.0" {
		d.recordAgain(t, d.startApp(t, "app", "late"), "--events").expectThrough(t, map[string]blocks{"second_owner": {1, 96, 96}})
	}
	if !strings.HasPrefix(release, "6.") {
		return
	}
	app := d.startApp(t, "app", "many")
	for _, interval := range []int{32768, 1024} {
		got := sumStacks(d.recordAgain(t, app, fmt.Sprint("sample_interval=", interval)).stacksThrough("malloc", "many_small")).Bytes
		if want := uint64(20000 * 128); got < want*8/10 || got > want*12/10 {
			t.Errorf("sampled every %d bytes, %d bytes are estimated as %d", interval, want, got)
		}
	}
}

func TestOnlyThreadOfAnIdleAppStaysRecordable(t *testing.T) {
	t.Parallel()
	d := newStockDevice(t, testkit.Native, "6.0")
	app := d.startApp(t, "app", "all", "rests")
	d.recordAgain(t, app)
	d.startRecord(t, "-p", pidOf(app), "--duration", "10ms").expectExit(t, 0, 1, "never connected")
	mustSucceed(t, os.Remove(d.output))

	recorder := d.startRecord(t, "-p", pidOf(app))
	waitUntil(t, "the recording has begun", func() bool { return len(d.glob("out.htrace")) == 1 })
	_, _ = io.WriteString(app.Input, "\n")
	stuck := time.AfterFunc(20*time.Second, func() { _ = app.Process.Kill() })
	defer stuck.Stop()
	app.Expect(t, "done")
	recorder.expectExit(t, syscall.SIGINT, 0)
	readTraces(t, d.output).expectScenario(t, roundedBlocks)
}

func TestStackThatTheClientCutsIsMarked(t *testing.T) {
	t.Parallel()
	for release, want := range map[string]string{"5.0.3": "complete", "5.1.0": "clients_reach"} {
		d := newStockDevice(t, testkit.Native, release)
		r := d.recordAgain(t, d.startApp(t, "app", "large"), "fp_unwind=true")
		large, small := r.expectStack(t, "below_large_frame"), r.expectStack(t, "leak")
		isNoted := strings.Contains(strings.Join(r.Notes, "\n"), "16 KiB of stack")
		if large.End != want || small.End != "complete" || isNoted != (want != "complete") {
			t.Errorf("on %s, %v ends with %s and %v with %s; the notes are %q", release, large.functions(), large.End, small.functions(), small.End, r.Notes)
		}
	}
}

func TestLateFreesOfFilteredBlocks(t *testing.T) {
	t.Parallel()
	d := newStockDevice(t, testkit.Native, "4.1")
	r := d.recordAgain(t, d.startApp(t, "app", "filtered"), "--events", "filter_size=50")
	r.expectThrough(t, map[string]blocks{"second_owner": {1, 96, 96}})
	if notes := strings.Join(r.Notes, "\n"); !strings.Contains(notes, "700 B counted as freed") || !strings.Contains(notes, "1 free from another thread") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestEventsAreDroppedOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	d := newStockDevice(t, testkit.Native, "6.0")
	config := d.write(t, "small.toml", "smb_pages = 1\nfp_unwind = true\nmax_stack_depth = 100")
	d.recordAgain(t, d.startApp(t, "app", "flood"), "-c", config).expectThrough(t, map[string]blocks{"churn": {20000, 800000, 0}})
	expectRun(t, 0, "ok", "check", "--max-leaked", "1G", d.output)
	d.recordAgain(t, d.startApp(t, "app", "all"), "blocked=false")
	expectRun(t, 1, "blocked = false", "check", "--max-leaked", "1G", d.output)
}

func TestTracedMemoryAloneIsNotNothing(t *testing.T) {
	t.Parallel()
	d := newStockDevice(t, testkit.Native, "6.0")
	app := d.startApp(t, "app", "all")
	recorder := d.startRecord(t, "-p", pidOf(app), "malloc_disable=true", "mmap_disable=true")
	app.Expect(t, "done")
	recorder.expectExit(t, syscall.SIGINT, 0, "2 traced blocks")
	said := recorder.messages.String() + testkit.MustRun(t, testkit.Binary(t), "report", d.output)
	if strings.Contains(said, "no allocation") {
		t.Errorf("with 2,560 traced bytes, record and report say:\n%s", said)
	}
}
