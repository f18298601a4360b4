package testkit

import (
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
func Main(m *testing.M) {
	var err error
	buildDir, err = os.MkdirTemp("", "nativehook-test-")
	if err == nil {
		err = os.Chmod(buildDir, 0o755) // some tests run it as another user
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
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
	arch := b.arch
	if OnVirtualDevice() && arch == runtime.GOARCH {
		return "/usr/local/bin/nativehook" // a release build
	}
	if arch != runtime.GOARCH {
		SkipIfShort(t)
	}
	if buildDir == "" {
		t.Fatal("the package's TestMain must call testkit.Main")
	}
	once, _ := builds.LoadOrStore(b, sync.OnceValues(func() (string, error) {
		path := filepath.Join(buildDir, fmt.Sprint(arch, "-", b.detectsRaces), "nativehook")
		cmd := exec.Command("go", "build", "-o", path, ".")
		cmd.Dir = Root()
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH="+arch)
		if b.detectsRaces {
			cmd.Args = slices.Insert(cmd.Args, 2, "-race")
			cmd.Env = append(cmd.Env, "CGO_ENABLED=1")
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("go build: %w\n%s", err, out)
		}
		return path, nil
	}))
	path, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// hasRaceDetector reports whether the tests run with -race, which the binary then gets too.
func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
