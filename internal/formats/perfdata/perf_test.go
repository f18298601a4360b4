package perfdata

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nativehook/internal/formats/fields"
	"nativehook/internal/profile"
	"nativehook/internal/testing/testkit"
	"nativehook/unwind"
)

// recordSpin runs Linux perf on testdata/spin.c.
func recordSpin(t testing.TB) string {
	testkit.Need(t, "perf")
	program, path := testkit.Compile(t, "gcc", "spin", "-O2", "-pthread", "testdata/spin.c"), filepath.Join(t.TempDir(), "perf.data")
	result := testkit.Run(t, "perf", "record", "--no-buildid-cache", "-e", "cpu-clock:u", "-F", "2000", "--call-graph", "dwarf", "-o", path, program)
	if result.Status != 0 {
		testkit.Skip(t, testkit.NoPrivilege, "perf record:", result.Stderr)
	}
	return path
}

// recordingToMeasure is $PERF_DATA, or else a fresh one.
func recordingToMeasure(b *testing.B) string {
	if path := os.Getenv("PERF_DATA"); path != "" {
		return path
	}
	return recordSpin(b)
}

// An outcome is a sample's stack as perf script prints it: the file offset and file of each frame.
type outcome struct {
	id     string // thread and time
	frames []string
	key    profile.SiteKey
}

func outcomes(t testing.TB, path string, opts Options) (all []outcome) {
	play(t, path, opts, func(a *analysis, key profile.SiteKey) {
		o := outcome{id: fmt.Sprintf("%d %d.%09d:", a.sample.tid, a.sample.time/1e9, a.sample.time%1e9), key: key}
		for _, l := range a.links {
			site := unwind.Frame{PC: l.pc, Exact: l.exact}.Site()
			if at, ok := l.process.space.Locate(site); ok && !l.inKernel {
				o.frames = append(o.frames, fmt.Sprintf("%x (%s)", site-at.Start+at.Offset, at.Path))
			}
		}
		all = append(all, o)
	})
	return all
}

// agreement returns the share of samples whose user frames are those of perf script.
func agreement(t testing.TB, path string) float64 {
	theirs := map[string][]string{}
	script := testkit.MustRun(t, "perf", "script", "-i", path, "-F", "tid,time,ip,dso", "--ns", "--no-inline", "--max-stack", "512")
	for block := range strings.SplitSeq(strings.TrimSpace(script), "\n\n") {
		var lines []string
		for line := range strings.Lines(block) {
			if line = strings.Join(strings.Fields(line), " "); !strings.HasPrefix(line, "ffff") { // the kernel, and a mark for "no more"
				lines = append(lines, line)
			}
		}
		theirs[lines[0]] = lines[1:]
	}
	ours, differing := outcomes(t, path, Options{}), 0
	for _, o := range ours {
		if !slices.Equal(o.frames, theirs[o.id]) {
			if differing++; differing <= 3 {
				t.Logf("%s ends with %v\nours: %q\nperf: %q", o.id, o.key.End, o.frames, theirs[o.id])
			}
		}
	}
	return float64(len(ours)-differing) / float64(max(len(ours), len(theirs)))
}

// An expansion counts the samples that a full copy unwinds completely, by what a short copy makes of them.
type expansion struct{ samples, whole, completed, expanded, wrong float64 }

func measureExpansion(t testing.TB, path string, copySize uint64, overlap int) (e expansion) {
	f, data := &file{}, must(os.ReadFile(path))
	must(0, f.parse(data))
	for _, rec := range must(f.inOrder()) {
		var s sample
		if rec.kind == recordSample && s.parse(rec.body, f.eventOf(rec), f.recorder) && len(s.stack) > 0 {
			size := rec.body[len(rec.body)-s.unread-8:]
			le.PutUint64(size, min(copySize, (&fields.Reader{Rest: size}).U64()))
		}
	}
	short := save(t, data)
	defer os.Remove(short)
	full := outcomes(t, path, Options{})
	for i, o := range outcomes(t, short, Options{Overlap: overlap}) {
		truth := full[i]
		if truth.key.End != unwind.Complete {
			continue
		}
		e.samples++
		switch {
		case o.key.End == unwind.Complete && o.key.Expanded:
			e.completed++
		case o.key.End == unwind.Complete:
			e.whole++
		}
		if o.key.Expanded {
			e.expanded++
		}
		if len(o.frames) > len(truth.frames) || !slices.Equal(o.frames, truth.frames[:len(o.frames)]) || o.key.End == unwind.Complete && len(o.frames) != len(truth.frames) {
			if e.wrong++; !o.key.Expanded {
				t.Fatalf("%s: an unmarked stack is wrong: %q, not %q", o.id, o.frames, truth.frames)
			}
		}
	}
	return e
}

func TestRecordingOfLinuxPerf(t *testing.T) {
	path := recordSpin(t)
	if share := agreement(t, path); share < 0.9 { // a short run has a larger share of start-up, where perf loses its way
		t.Errorf("%.1f%% of samples have the frames of perf script", 100*share)
	}
	if e := measureExpansion(t, path, 1536, 1); e.completed == 0 || e.whole == e.samples {
		t.Errorf("expansion: %+v", e)
	}
}

func BenchmarkAgreementWithPerfScript(b *testing.B) {
	path := recordingToMeasure(b)
	for b.Loop() {
		b.ReportMetric(100*agreement(b, path), "%same")
	}
}

func BenchmarkExpansion(b *testing.B) {
	path := recordingToMeasure(b)
	for _, copySize := range []uint64{512, 1024, 2048} {
		for _, overlap := range []int{1, 3} {
			b.Run(fmt.Sprintf("copy=%d/overlap=%d", copySize, overlap), func(b *testing.B) {
				for b.Loop() {
					e := measureExpansion(b, path, copySize, overlap)
					b.ReportMetric(100*e.whole/e.samples, "%whole-before")
					b.ReportMetric(100*(e.whole+e.completed)/e.samples, "%whole-after")
					b.ReportMetric(100*e.wrong/max(e.expanded, 1), "%of-guesses-wrong")
				}
			})
		}
	}
}
