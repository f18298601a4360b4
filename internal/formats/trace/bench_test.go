package trace

import (
	"io"
	"math"
	"os"
	"testing"

	"nativehook/internal/report"
	"nativehook/internal/testing/testkit"
)

// BenchmarkReport reads the trace that NATIVEHOOK_TRACE names, and writes its plain
// report. With NATIVEHOOK_REPLAY set, it replays the events as for a time window.
func BenchmarkReport(b *testing.B) {
	path := os.Getenv("NATIVEHOOK_TRACE")
	if path == "" {
		testkit.Skip(b, testkit.NoRealInputs, "NATIVEHOOK_TRACE is not set")
	}
	var options Options
	if os.Getenv("NATIVEHOOK_REPLAY") != "" {
		options.To = math.MaxInt64
	}
	for b.Loop() {
		p, err := Read([]string{path}, options)
		if err != nil {
			b.Fatal(err)
		}
		r, err := report.New(p, report.Options{})
		if err == nil {
			err = r.Write(io.Discard)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
