package testkit

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

var (
	buildDir string
	builds   sync.Map // build → func() (string, error)
)

// Main is the TestMain of a package that uses Binary: it removes the builds afterwards.
// Before a whole run it starts those for these machines, which would else hold up the tests that need them.
func Main(m *testing.M, ahead ...Machine) {
	var err error
	buildDir, err = os.MkdirTemp("", "nativehook-test-")
	if err == nil {
		err = os.Chmod(buildDir, 0o755) // some tests run it as another user
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)

	var building sync.WaitGroup
	defer building.Wait()
	flag.Parse()
	if !testing.Short() && flag.Lookup("test.run").Value.String() == "" && !OnVirtualDevice() {
		building.Go(func() {
			for _, machine := range ahead {
				_, _ = build{arch: machine.Arch}.once() // a test that needs it reports the error
			}
		})
	}
	m.Run()
}

// Binary returns the path of nativehook built for this machine.
func Binary(t testing.TB) string { return BinaryFor(t, runtime.GOARCH) }

// BinaryFor returns the path of nativehook built for a GOARCH, once for all tests of a package.
func BinaryFor(t testing.TB, arch string) string {
	t.Helper()
	return built(t, build{arch, arch == runtime.GOARCH && hasRaceDetector()})
}

// QuickBinary is Binary without the race detector, for the reports that only read a test's result.
func QuickBinary(t testing.TB) string { return built(t, build{arch: runtime.GOARCH}) }

type build struct {
	arch         string
	detectsRaces bool
}

func built(t testing.TB, b build) string {
	t.Helper()
	if OnVirtualDevice() && b.arch == runtime.GOARCH {
		return "/usr/local/bin/nativehook" // a release build
	}
	if b.arch != runtime.GOARCH {
		SkipIfShort(t)
	}
	if buildDir == "" {
		t.Fatal("the package's TestMain must call testkit.Main")
	}
	path, err := b.once()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// once builds the binary, or waits for whoever does.
func (b build) once() (path string, err error) {
	once, _ := builds.LoadOrStore(b, sync.OnceValues(func() (string, error) {
		path := filepath.Join(buildDir, fmt.Sprint(b.arch, "-", b.detectsRaces), "nativehook")
		cmd := exec.Command("go", "build", "-o", path, ".")
		cmd.Dir = Root()
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH="+b.arch)
		if b.detectsRaces {
			cmd.Args = slices.Insert(cmd.Args, 2, "-race")
			cmd.Env = append(cmd.Env, "CGO_ENABLED=1")
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("go build: %w\n%s", err, out)
		}
		return path, nil
	}))
	return once.(func() (string, error))()
}

// hasRaceDetector reports whether the tests run with -race, which the binary then gets too.
func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
