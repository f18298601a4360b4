package trace

import (
	"io"
	"os"
	"testing"

	"nativehook/internal/report"
)

// BenchmarkReport reads the trace that NATIVEHOOK_TRACE names, and writes its plain report.
func BenchmarkReport(b *testing.B) {
	path := os.Getenv("NATIVEHOOK_TRACE")
	if path == "" {
		b.Skip("NATIVEHOOK_TRACE is not set")
	}
	for b.Loop() {
		p, err := Read([]string{path}, Options{})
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
