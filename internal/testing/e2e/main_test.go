// Package e2e tests the nativehook binary as its users run it.
package e2e

import (
	"flag"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"nativehook/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	// These tests wait much of their time for other processes. An explicit -parallel is parsed later, and wins.
	if !testkit.OnVirtualDevice() && flag.Set("test.parallel", strconv.Itoa(2*runtime.GOMAXPROCS(0))) != nil {
		panic("the testing package has no flag for parallelism")
	}
	// Under nohup the recorders would inherit an ignored SIGHUP, by which some tests end them.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	testkit.Main(m, testkit.ARM64, testkit.ARM)
}
