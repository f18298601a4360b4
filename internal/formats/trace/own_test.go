package trace

import (
	"io"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
	"nativehook/internal/report"
)

func ownRecording(part uint32) *pb.Recording {
	return &pb.Recording{FormatVersion: 1, StartNs: 1000 * second, Part: part}
}

// ownStart defines site 1 as f<main and site 2 as main.
func ownStart(recording *pb.Recording) []byte {
	return batch(symbolName(7, 1, "main"), &pb.Extension{
		Recording: recording, Processes: []*pb.Process{{Id: 1, Pid: 7, Name: []byte("app")}},
		Modules: []*pb.Module{{Path: []byte("/app")}}, Names: []*pb.FunctionName{{Id: 2, Name: []byte("f")}},
		Frames: &pb.Frames{Module: []uint32{1, 1}, Address: []uint64{1, 2}, Name: []uint32{1, 2}, Kind: make([]pb.FrameKind, 2)},
		Nodes:  &pb.Nodes{CallerDistance: []uint32{0, 1}, Frame: []uint32{1, 2}},
		Sites: &pb.Sites{
			Process: []uint32{1, 1}, Node: []uint32{2, 1}, Type: []uint32{0, 0}, End: []uint32{2, 0}, Tag: make([][]byte, 2), Expanded: make([]bool, 2),
		},
	})
}

// interval has one row, for a site with blocks of 100 bytes. total and peak count blocks too.
func interval(seconds uint64, site uint32, allocations, live, atPeak, total, peak uint64) []byte {
	return batch(&pb.Extension{Intervals: []*pb.Interval{{
		Process: 1, ElapsedNs: seconds * second, Heap: &pb.Ledger{Allocations: seconds, LiveBytes: 100 * total, PeakBytes: 100 * peak},
		Sites: &pb.SiteRows{
			SiteDistance: []uint32{site}, Allocations: []uint64{allocations}, AllocatedBytes: []uint64{100 * allocations},
			LiveAllocations: []uint64{live}, LiveBytes: []uint64{100 * live}, Temporaries: []uint64{0}, PeakBytes: []uint64{100 * atPeak},
		},
	}}})
}

var finished = batch(&pb.Extension{Finished: true})

func ownTrace() []byte {
	return section(0, ownStart(ownRecording(0)), interval(1, 1, 5, 2, 5, 2, 5), interval(2, 2, 9, 1, 9, 3, 11), finished)
}

func TestQuietSiteHeldItsLiveBytesAtALaterPeak(t *testing.T) {
	p := mustRead(t, Options{}, ownTrace())
	expectSites(t, p, "7 malloc[] f<main 5/500 2/200 200", "7 malloc[] main 9/900 1/100 900")
	if p.Incomplete || p.Sites[0].End != 2 {
		t.Errorf("incomplete: %v, end: %v", p.Incomplete, p.Sites[0].End)
	}
}

func TestAProcessHasTheTitleThatItShowedLongest(t *testing.T) {
	records := [][]byte{ownStart(ownRecording(0))}
	for i, title := range []string{"master", "worker", "worker", "worker", "worker is shutting down"} {
		records = append(records, batch(&pb.Extension{Intervals: []*pb.Interval{{Process: 1, ElapsedNs: uint64(i+1) * second, Title: []byte(title)}}}))
	}
	if got := mustRead(t, Options{}, section(0, records...)).Processes[0].Title; got != "worker" {
		t.Errorf("the title is %q", got)
	}
}

func TestAnIntervalAfterThePreviewDoesNotHideWhatStayed(t *testing.T) {
	marked := batch(&pb.Extension{Intervals: []*pb.Interval{{Process: 1, ElapsedNs: 2 * second, Mark: &pb.Mark{Name: []byte("warm"), Number: 1}}}})
	present, _ := proto.Marshal(&pb.Interval{Process: 1, ElapsedNs: 3 * second, Survivors: &pb.Survivors{
		Site: []uint32{1}, AfterMark: []uint32{1}, Allocations: []uint64{2}, Bytes: []uint64{200},
	}})
	options := Options{FromMark: "warm", Running: true, Previews: []*pb.Preview{{StartNs: 1000 * second, Pid: 7, ElapsedNs: 3 * second, Interval: present}}}
	p := mustRead(t, options, section(0, ownStart(ownRecording(0)), interval(1, 1, 5, 2, 5, 2, 5), marked, interval(4, 1, 7, 2, 5, 2, 5)))
	if stayed := p.Totals(profile.Heap).LeakedBytes; stayed != 200 {
		t.Errorf("%d bytes stayed, with the notes %q", stayed, p.Notes)
	}
}

func TestReachability(t *testing.T) {
	checked := batch(&pb.Extension{Intervals: []*pb.Interval{{Process: 1, ElapsedNs: 3 * second, Last: true, Reachability: &pb.Reachability{
		Site: []uint32{1, 2}, LostBytes: []uint64{100, 0}, IndirectlyLostBytes: []uint64{100, 0}, ReachableBytes: []uint64{0, 100},
	}}}})
	p := mustRead(t, Options{}, slices.Concat(ownTrace(), checked))
	totals := p.Totals(profile.Heap)
	if !p.LeakChecked() || totals.LostBytes != 100 || totals.IndirectlyLostBytes != 100 || p.Sites[1].ReachableBytes != 100 || len(p.Notes) > 0 {
		t.Errorf("totals %+v, sites %+v, notes %q", totals, p.Sites, p.Notes)
	}
	if p = mustRead(t, Options{}, ownTrace()); p.LeakChecked() || len(p.Notes) != 1 {
		t.Errorf("a part with no last interval has the notes %q", p.Notes)
	}
}

func TestCutAnywhere(t *testing.T) {
	data := ownTrace()
	for length := headerSize + len(ownStart(ownRecording(0))); length < len(data); length++ {
		p := mustRead(t, Options{}, data[:length])
		if leaked := p.Totals(profile.Heap).LeakedBytes; !p.Incomplete || leaked != p.Sites[0].LeakedBytes+p.Sites[1].LeakedBytes {
			t.Fatalf("at %d bytes: incomplete %v, leaked %d", length, p.Incomplete, leaked)
		}
	}
}

func TestRotatedPartsAreNotAddedUp(t *testing.T) {
	later := section(0, ownStart(ownRecording(1)), interval(3, 1, 6, 3, 2, 4, 11), interval(4, 2, 9, 1, 9, 4, 11), finished)
	p := mustRead(t, Options{}, later, ownTrace())
	expectSites(t, p, "7 malloc[] f<main 6/600 3/300 200", "7 malloc[] main 9/900 1/100 900")
	if len(p.Processes) != 1 || len(p.Processes[0].Timeline) != 4 || p.Totals(profile.Heap).LeakedBytes != 400 {
		t.Errorf("got %+v", p.Processes)
	}
	if p = mustRead(t, Options{}, ownTrace(), ownTrace()); len(p.Processes) != 2 || p.Totals(profile.Heap).PeakBytes != 2200 {
		t.Errorf("two first parts are two processes, but got %+v", p.Processes)
	}
}

func TestWindowReplaysOurEvents(t *testing.T) {
	recording := ownRecording(0)
	recording.EveryEvent = true
	p := mustRead(t, Options{From: time.Second}, section(0, ownStart(recording), batch(
		at{0.5, &pb.AllocEvent{Pid: 7, Addr: 16, Size: 1, StackId: 2}}, at{2, &pb.AllocEvent{Pid: 7, Addr: 32, Size: 5, StackId: 2}},
		at{2, &pb.MmapEvent{Pid: 7, Addr: 0x10000, Size: 0x2000, StackId: 1}},
		at{3, &pb.MunmapEvent{Pid: 7, Addr: 0x10000, Size: 0x2000, ReleasedAddr: 0x10000, ReleasedSize: 0x1000}},
		at{3, &pb.MmapEvent{Pid: 7, Addr: 0x11000, Size: 0x1000, StackId: 1, Remainder: true}},
	), finished))
	expectSites(t, p, "7 malloc[] f<main 1/5 1/5 5", "7 mmap[] main 1/8192 1/4096 8192")
	if p.Sites[0].End != 2 || p.Processes[0].Name != "app" || p.Incomplete {
		t.Errorf("the extension was not used: %+v", p)
	}
}

// FuzzRead also writes every report of whatever loads. Inputs leave out the header, which is mostly zeros.
func FuzzRead(f *testing.F) {
	for _, data := range stockModes() {
		f.Add(data[headerSize:], uint8(0))
	}
	f.Add(statisticsTrace(&pb.NativeHookConfig{SampleInterval: 64})[headerSize:], uint8(1))
	f.Add(ownTrace()[headerSize:], uint8(0))
	f.Add(resources()[headerSize:], uint8(0))
	f.Add(ownTrace()[headerSize:], uint8(1))
	f.Fuzz(func(t *testing.T, records []byte, from uint8) {
		p, err := readBytes(t, Options{From: time.Duration(from%3) * time.Second}, slices.Concat(section(0), records))
		if err != nil {
			return
		}
		for _, options := range []report.Options{{}, {Group: "function"}, {Format: "json"}, {Format: "folded"}, {Format: "pprof"}, {Format: "html"}} {
			r, err := report.New(p, options)
			if err == nil {
				err = r.Write(io.Discard)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
	})
}
