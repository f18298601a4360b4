package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"nativehook/internal/openharmony/device"
	"nativehook/internal/testing/browser"
	"nativehook/internal/testing/standinhdc"
	"nativehook/internal/testing/testkit"
)

// unpackRelease unpacks a system's archive into a folder with an awkward name, and returns the program in it.
func unpackRelease(t *testing.T, system string) string {
	dist := os.Getenv("NATIVEHOOK_RELEASE")
	if dist == "" {
		testkit.Skip(t, testkit.Slow, "scripts/installs runs it")
	}
	archives, _ := filepath.Glob(filepath.Join(dist, "nativehook-[0-9]*-"+system+"-"+runtime.GOARCH+".*"))
	if len(archives) != 1 {
		t.Fatalf("the archives for %s are %q", system, archives)
	}
	dir, program := filepath.Join(t.TempDir(), "我的 tools"), "nativehook"
	mustSucceed(t, os.Mkdir(dir, 0o755))
	if system == "windows" {
		program += ".exe"
		testkit.MustRun(t, "unzip", "-q", archives[0], "-d", dir)
	} else {
		testkit.MustRun(t, "tar", "-xf", archives[0], "-C", dir)
	}
	folders, _ := filepath.Glob(filepath.Join(dir, "*"))
	return filepath.Join(folders[0], program)
}

// A cabledDevice is the virtual device, as its laptop sees it. The two leave each other files in the cable's folder.
type cabledDevice struct{ standinhdc.Cable }

func (c cabledDevice) path(name string) string { return filepath.Join(string(c.Cable), name) }

// await is more patient than waitUntil, since a boot is emulated.
func (c cabledDevice) await(t *testing.T, sign string) {
	t.Helper()
	for began := time.Now(); time.Since(began) < 10*time.Minute; time.Sleep(100 * time.Millisecond) {
		if _, err := os.Stat(c.path(sign)); err == nil {
			return
		}
		if _, err := os.Stat(string(c.Cable)); err != nil { // the device is off
			break
		}
	}
	t.Fatalf("the other end of the cable never said %q", sign)
}

// bootWithCable boots the virtual device, which runs TestTheDeviceEndOfTheCable.
func bootWithCable(t *testing.T, binary string) cabledDevice {
	scratch := t.TempDir()
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Minute)
	boot := exec.CommandContext(ctx, filepath.Join(testkit.Root(), "scripts", "device"), "-b", binary, "test", "TestTheDeviceEndOfTheCable")
	boot.Env, boot.Stdout, boot.Stderr = append(os.Environ(), "TMPDIR="+scratch), os.Stdout, os.Stderr
	mustSucceed(t, boot.Start())
	ended := make(chan error, 1)
	go func() { ended <- boot.Wait() }()
	for {
		select {
		case err := <-ended:
			cancel()
			t.Fatalf("the device did not come up: %v", err)
		case <-time.After(time.Second):
		}
		if cables, _ := filepath.Glob(filepath.Join(scratch, "*", "shared", "cable")); len(cables) > 0 {
			device := cabledDevice{standinhdc.Cable(cables[0])}
			t.Cleanup(func() {
				defer cancel()
				if put(t, device.path("power off"), ""); <-ended != nil {
					t.Error("the device's end failed")
				}
			})
			return device
		}
	}
}

// TestTheDeviceEndOfTheCable is hdcd, and runs the app that the laptop has built.
func TestTheDeviceEndOfTheCable(t *testing.T) {
	if !testkit.OnVirtualDevice() {
		testkit.Skip(t, testkit.OtherMachine, "scripts/installs runs it on the virtual device")
	}
	apps := newAppDevice(t, "6.0")
	d := apps.confined
	shared := strings.Split(contentsOf(t, "/etc/device"), "\n")[1]
	cable := cabledDevice{standinhdc.Cable(filepath.Join(shared, "cable"))}
	mustSucceed(t, os.Mkdir(string(cable.Cable), 0o777))
	for name, text := range map[string]string{
		"param": standInParam, "const.ohos.fullname": fullNameOf("6.0"), "const.debuggable": "1", "const.product.cpu.abilist": "arm64-v8a",
	} {
		d.write(t, "system/bin/"+name, text+"\n")
	}
	go cable.Serve(t.Context(), standinhdc.LocalShell([]string{"PATH=/system/bin:/bin:/usr/bin"}))

	spawned := apps.spawnAs(t, "com.example.native", "normal_hap")
	put(t, cable.path("com.example.native is ready"), "")
	cable.await(t, "the recorder is sent")
	waitUntil(t, "the app has the recorder's ring", func() bool { return slices.ContainsFunc(device.Named("nativehook-pushed"), spawned.SharesRingWith) })
	spawned.do(t, "settle", "work")
	put(t, cable.path("com.example.native is done"), "")

	cable.await(t, "app is built")
	mustSucceed(t, os.Remove(socketPath("console"))) // the apps with the stock client make their own
	testkit.WriteProgram(t, d.app, []byte(contentsOf(t, cable.path("app"))))
	for _, name := range []string{"com.example.app", "com.example.other"} {
		app := d.startAppAsUser(t, name, "all")
		put(t, cable.path(name+" is ready"), "")
		for _, step := range []string{"done", "unhooked"} {
			app.Expect(t, step)
			put(t, cable.path(name+" is "+step), "")
		}
	}
	cable.await(t, "power off")
}

func TestFromAnArchiveToAPageThroughTheVirtualDevice(t *testing.T) {
	binary := unpackRelease(t, "linux")
	project, app := buildDevEcoProject(t, testkit.ARM64)
	device := bootWithCable(t, filepath.Join(filepath.Dir(binary), "nativehook-linux-arm64"))
	l := newLaptop(t, standinhdc.Start(t, device.Shell, string(device.Cable)), buildHDC(t, "linux"), binary)
	recordWithOurClient(t, l, device)

	put(t, device.path("app"), contentsOf(t, app))
	put(t, device.path("app is built"), "")
	device.await(t, "com.example.app is ready")
	run := l.start(t, "record", "--device", "-n", "com.example.app", "-o", "app.htrace")
	device.await(t, "com.example.app is done")
	run.pressControlC()
	t.Log(run.expectExit(t, 0, "222 allocations", "next: nativehook report app.htrace"))
	device.await(t, "com.example.app is unhooked")
	reportOn(t, l.path("app.htrace"), "--symbols", project).expectScenario(t, roundedBlocks)
	expectResult(t, l.command(t, "report", "app.htrace", "--symbols", project, "-o", "app.html"), 0)
	expectOwnLineOnPage(t, l.path("app.html"))

	device.await(t, "com.example.other is ready")
	t.Log(expectResult(t, l.command(t, "doctor", "--device"), 0, "on arm64", "a root build, and we are root", "com.example.other can be recorded"))
	var left strings.Builder
	if device.Shell(t.Context(), "cd /data/local/tmp; echo nativehook-*", &left); left.String() != "nativehook-pushed\n" {
		t.Errorf("the device has %s", &left)
	}

	run = l.start(t, "record", "--device", "-n", "com.example.other", "-o", "other.htrace")
	device.await(t, "com.example.other is done")
	l.Unplug()
	said := run.expectExit(t, 1, "the link to the device was lost")
	t.Log(said)
	device.await(t, "com.example.other is unhooked")
	waitUntil(t, "the trace on the device is closed", func() bool {
		device.Shell(t.Context(), "cp "+folderToFetch(t, said)+"/trace.htrace "+device.path("left.htrace"), os.Stdout)
		return !reportOn(t, device.path("left.htrace")).Incomplete
	})
	reportOn(t, device.path("left.htrace"), "--symbols", project).expectScenario(t, roundedBlocks)
}

func recordWithOurClient(t *testing.T, l *laptop, device cabledDevice) {
	device.await(t, "com.example.native is ready")
	run := l.start(t, "record", "--device", "--client", "native", "-n", "com.example.native", "-o", "native.htrace")
	run.await(t, "sending nativehook")
	run.await(t, "recording on")
	put(t, device.path("the recorder is sent"), "")
	device.await(t, "com.example.native is done")
	run.pressControlC()
	t.Log(run.expectExit(t, 0))
	readTraces(t, l.path("native.htrace")).expectThrough(t, map[string]blocks{"leak": {10, 1000, 1000}})
}

func expectOwnLineOnPage(t *testing.T, page string) {
	t.Helper()
	tab := browser.Start(t)
	tab.Open("file://" + page)
	tab.Expect("body", leakingPlace(t))
	tab.Expect("body", leakingLine)
}
