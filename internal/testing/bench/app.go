package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"nativehook/internal/testing/ohos"
)

// inApp compares our client as OpenHarmony's hook with the preloaded one, and with the stock stand-in.
func inApp(checkout string) {
	if os.Geteuid() != 0 {
		fmt.Println("\nThe section `app` is left out: it takes root.")
		return
	}
	sources := filepath.Join(checkout, "internal", "testing")
	output("musl-gcc", "-O2", "-fno-builtin", "-fno-optimize-sibling-calls", "-Wl,--eh-frame-hdr", "-o", "plain", sources+"/ohos/testdata/plain.c")
	output("cc", "-O2", "-fno-optimize-sibling-calls", "-DRELEASE=600", "-o", "stock-app", sources+"/testkit/testdata/stock/app.c")
	d := newAppDevice()
	defer d.close()

	const calls, stockCalls = 5000000, 100000
	table("In an app, 30 frames: added CPU for a malloc and its free, in ns", "Stack in use",
		"Preloaded: program", "and daemon", "In an app: app", "and daemon", "In an app, times preloaded", "Stock stand-in, DWARF: app")
	for _, kib := range []int{2, 30, 100} {
		plain := []string{"./plain", fmt.Sprint(calls), fmt.Sprint(kib)}
		var program, preloaded, app, hooked, ratios, stock []float64
		for range 3 * *runs {
			bare := numberAfter("", output(plain...))
			own, all := measureLaunched(ours(plain...))
			program, preloaded = append(program, (own-bare)/calls), append(preloaded, (all-bare)/calls)
			own, all = d.measure(fmt.Sprintf("measure %d %d", calls, kib))
			app, hooked = append(app, own/calls), append(hooked, all/calls)
			ratios = append(ratios, hooked[len(hooked)-1]/preloaded[len(preloaded)-1])
			stock = append(stock, numberAfter("", output("./stock-app", "measure", fmt.Sprint(stockCalls), fmt.Sprint(kib)))/stockCalls)
		}
		ns := func(values []float64) string { return fmt.Sprintf("%.0f", median(values)) }
		row(fmt.Sprint(kib, " KiB"), ns(program), ns(preloaded), ns(app), ns(hooked), fmt.Sprintf("%.2f", median(ratios)), ns(stock))
	}
}

func cpuNanoseconds(ended *exec.Cmd) float64 {
	return float64(ended.ProcessState.UserTime() + ended.ProcessState.SystemTime())
}

// measureLaunched returns the CPU time that a program prints, and that of the whole command.
func measureLaunched(argv []string) (own, all float64) {
	cmd, cancel := limited(argv)
	defer cancel()
	own = numberAfter("", string(must(cmd.Output())))
	recorded("ours.htrace")
	return own, cpuNanoseconds(cmd)
}

type appDevice struct {
	root    *ohos.Root
	console *net.UnixListener
	spawner *ohos.Spawner
}

func newAppDevice() *appDevice {
	files := must(ohos.Build(func(name string, args ...string) string {
		output(append([]string{"musl-gcc", "-o", name}, args...)...)
		return must(filepath.Abs(name))
	}))
	d := &appDevice{root: must(ohos.NewRoot(must(filepath.Abs(must(os.MkdirTemp(".", "root"))))))}
	check(d.root.Install(files, "6.1"))
	d.console = must(net.ListenUnix("unix", &net.UnixAddr{Name: d.root.Path(ohos.Console)}))
	check(os.Chmod(d.root.Path(ohos.Console), 0o666))
	d.spawner = must(d.root.StartSpawner("6.1", d.console))
	return d
}

func (d *appDevice) close() {
	check(d.spawner.Close())
	check(d.console.Close())
	d.root.Close()
}

// measure has a new app obey a command, bare and then recorded. It returns the added CPU time of the app, and that with the daemon's.
func (d *appDevice) measure(command string) (own, all float64) {
	app := must(d.spawner.Spawn("com.example.bench", "-", ""))
	defer app.Close()
	bare := numberAfter("", must(app.Tell(command)))

	trace := must(filepath.Abs("app.htrace"))
	daemon := exec.Command(must(filepath.Abs("nativehook")), "record", "--quiet", "--client", "native", "-p", fmt.Sprint(app.PID), "-o", trace)
	var messages strings.Builder
	daemon.Stderr = &messages
	check(d.root.Start(daemon))
	for deadline := time.Now().Add(time.Minute); !app.SharesRingWith(daemon.Process.Pid) && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	must(app.Ask("settle"))
	own = numberAfter("", must(app.Tell(command))) - bare
	_ = daemon.Process.Signal(syscall.SIGINT) // if it has failed, Wait says so
	if err := daemon.Wait(); err != nil {
		check(fmt.Errorf("%w: %s", err, &messages))
	}
	if calls := numberAfter("measure", command); recorded(trace).Allocations < calls {
		check(fmt.Errorf("the trace has fewer than %v allocations", calls))
	}
	return own, own + cpuNanoseconds(daemon)
}
