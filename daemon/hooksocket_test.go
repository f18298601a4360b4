package daemon

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"nativehook/configs"
	"nativehook/internal/openharmony/device"
	"nativehook/internal/testing/testkit"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func stockOptions(t testing.TB, assignments ...string) Options {
	config := configs.New()
	config.Output = filepath.Join(t.TempDir(), "out")
	for _, assignment := range append([]string{"blocked=true", "smb_pages=16", "callframe_compress=true"}, assignments...) {
		if err := config.Set(assignment); err != nil {
			t.Fatal(err)
		}
	}
	return Options{Config: must(ResolveStock(config, configs.Release41, false))}
}

// listenForTest keeps the test away from this system's parameters.
func listenForTest(t *testing.T, socket string) *HookSocket {
	t.Setenv("PATH", t.TempDir())
	this := device.This
	device.This = device.Device{}
	server := must(OpenHookSocket(HookSocketOptions{Socket: socket, Release: configs.Release41}))
	t.Cleanup(func() { _, device.This = server.Close(), this })
	return server
}

func startStockApp(t *testing.T, program, socket string) *testkit.Talker {
	app := testkit.StartTalker(t, testkit.AMD64.Command(t, program, socket, "all"))
	app.Expect(t, "ready")
	return app
}

// startSession records an app, and returns the function that stops and gives its number of allocations.
func startSession(t *testing.T, server *HookSocket, app *testkit.Talker, options Options) func() uint64 {
	session := must(NewSession(options))
	targets := server.HookTargets(session)
	if err := errors.Join(targets.Signal(app.Process.Pid), session.Begin()); err != nil {
		t.Fatal(err)
	}
	app.Expect(t, "done")
	return func() uint64 {
		if err := errors.Join(targets.Close(), session.Finish()); err != nil {
			t.Fatal(err)
		}
		app.Expect(t, "unhooked")
		return session.Summaries()[0].Heap.Allocations
	}
}

func TestSessionsShareAServer(t *testing.T) {
	socket, program := filepath.Join(t.TempDir(), "s"), testkit.AMD64.StockApp(t, "4.1")
	one, other, server := startStockApp(t, program, socket), startStockApp(t, program, socket), listenForTest(t, socket)
	stopOne := startSession(t, server, one, stockOptions(t))
	stopOther := startSession(t, server, other, stockOptions(t, "filter_size=2000"))

	session := must(NewSession(stockOptions(t)))
	third := server.HookTargets(session)
	if err := third.Signal(one.Process.Pid); !strings.Contains(fmt.Sprint(err), "recorded already") {
		t.Errorf("choosing a process twice gives %v", err)
	}
	if first, second := third.Await("one name"), third.Await("another"); first != nil || !errors.Is(second, ErrStartupTaken) {
		t.Errorf("awaiting two names gives %v and %v", first, second)
	}
	if _, err := OpenHookSocket(HookSocketOptions{Socket: socket}); !strings.Contains(fmt.Sprint(err), "another daemon") {
		t.Errorf("a second server gives %v", err)
	}
	if err := errors.Join(third.Close(), session.Finish()); err != nil {
		t.Error(err)
	}

	// The app's reallocs are not filtered, so the filter leaves them and one large block.
	if got := [3]uint64{stopOne(), startSession(t, server, one, stockOptions(t))(), stopOther()}; got != [3]uint64{222, 222, 4} {
		t.Errorf("the sessions saw %v allocations", got)
	}
}

func TestCyclesOnInitsSocketLeaveNothingBehind(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	app := startStockApp(t, testkit.AMD64.StockApp(t, "4.1"), socket)
	fd := must(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	defer unix.Close(fd)
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: socket}); err != nil {
		t.Fatal(err)
	}
	t.Setenv("OHOS_SOCKET_hook_unix_socket", fmt.Sprint(fd))
	server, options := listenForTest(t, ""), stockOptions(t, "statistics_interval=1")
	useAfter := func(cycles int) [3]int {
		for range cycles {
			if got := startSession(t, server, app, options)(); got != 222 {
				t.Fatalf("%d allocations, want 222", got)
			}
		}
		time.Sleep(3 * pollPeriod) // for the goroutines that watch a signalled process
		maps := string(must(os.ReadFile("/proc/self/maps")))
		return [3]int{len(must(os.ReadDir("/proc/self/fd"))), runtime.NumGoroutine(), strings.Count(maps, "/app\n") + strings.Count(maps, "memfd")}
	}
	if before, after := useAfter(1), useAfter(100); after != before {
		t.Errorf("descriptors, goroutines and mappings went from %v to %v", before, after)
	}
}
