package e2e

import (
	"math/rand/v2"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"nativehook/internal/testing/testkit"
)

// TestAppThroughRandomStops ends recordings at random moments, and after every few checks that the next is exact.
// scripts/cycles sets NATIVEHOOK_CYCLES for a long run.
func TestAppThroughRandomStops(t *testing.T) {
	testkit.SkipIfShort(t)
	releases := []string{"4.1", "6.1"} // the two ways of starting again
	cycles, err := strconv.Atoi(os.Getenv("NATIVEHOOK_CYCLES"))
	if err != nil {
		cycles = 10
	}
	for i, release := range releases {
		t.Run(release, func(t *testing.T) {
			c := &cycler{newAppDevice(t, release), release, rand.New(rand.NewPCG(33, uint64(i))), 0}
			for done := 0; done < cycles/len(releases); done += stopsOfAnApp {
				c.cycleAnApp(t, (i+done/stopsOfAnApp)%2 == 0)
			}
		})
	}
}

// stopsOfAnApp is small, since the dangers are greatest while an app first loads the client.
const stopsOfAnApp = 5

// longestTimeToHook keeps a first start, which builds the binary and the client, from setting the pace.
const longestTimeToHook = 500 * time.Millisecond

type cycler struct {
	*appDevice
	release    string
	random     *rand.Rand
	timeToHook time.Duration // on this machine, lately
}

func (c *cycler) cycleAnApp(t *testing.T, isFromStart bool) {
	var app *spawnedApp
	began := time.Now()
	if name := newAppName(); isFromStart {
		recorder := c.awaitStart(t, name)
		app = c.spawnAs(t, name, "normal_hap")
		c.timeToHook = time.Since(began)
		c.expectExact(t, recorder)
	} else {
		app = c.spawn(t)
	}
	defer app.Close()
	if c.timeToHook == 0 {
		c.run(t, "doctor").expectExit(t, 0, 0)
		c.timeToHook = 2 * time.Since(began)
	}
	app.do(t, "spin 5000")

	for range stopsOfAnApp {
		ring := []string{"smb_pages=16", "smb_pages=1024"}[c.random.IntN(2)]
		recorder := c.startRecord(t, "-n", app.name, ring)
		if c.random.IntN(3) == 0 { // one in three is sure to be under way
			app.awaitHook(t, recorder.Process.Pid)
		}
		time.Sleep(time.Duration(c.random.Float64() * 1.2 * float64(min(c.timeToHook, longestTimeToHook))))
		_ = recorder.Process.Signal([]syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL}[c.random.IntN(3)])
		_ = recorder.Wait() // it may have recorded nothing
		app.do(t, "churn 100")
	}

	began = time.Now()
	recorder := c.hook(t, app)
	c.timeToHook = min(time.Since(began), 2*c.timeToHook)
	app.do(t, "work")
	c.expectExact(t, recorder)
	waitUntil(t, "every bind is removed", func() bool { return c.isLeftAsItWas(app) })
}

func (c *cycler) expectExact(t *testing.T, recorder deviceCommand) {
	t.Helper()
	recorder.expectExit(t, syscall.SIGINT, 0)
	report := readTraces(t, c.output)
	report.expectWork(t, c.release)
	if spinning := sumStacks(report.stacksThrough("malloc", "spin")); spinning.Leaked > 2 {
		t.Errorf("a thread that holds two blocks at most has %+v", spinning)
	}
}
