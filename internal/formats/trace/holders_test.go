package trace

import (
	"io"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
	"nativehook/internal/report"
)

// someHolders are a global with a list of two, and a ring of two.
func someHolders() *pb.Holders {
	return &pb.Holders{
		Modules: []*pb.Module{{Path: []byte("/bin/app")}}, Classes: [][]byte{[]byte("Conn")},
		Places:  []*pb.Place{{Module: 1, Address: 64, Name: []byte("g_list")}},
		Holders: []*pb.Holder{{Places: []uint32{1}}, {Kind: pb.HolderKind_CYCLE, Dropped: 1}},
		Held: &pb.HeldBlocks{
			Holder: []uint32{1, 2, 2}, Parent: []uint32{0, 0, 2}, Site: []uint32{1, 0, 0}, Class: []uint32{0, 1, 0}, Blocks: []uint64{2, 1, 1},
			Bytes: []uint64{200, 30, 20}, ByMiddle: make([]uint64, 3), ClosesRing: []bool{false, false, true}, IsRest: make([]bool, 3),
		},
		Types: &pb.BlockTypes{Class: []uint32{1}, Size: []uint64{0}, Blocks: []uint64{1}, Bytes: []uint64{30}},
	}
}

// checkedEarly is a cut trace whose one site had 250 bytes at a leak check, and 1,000 later.
func checkedEarly(holders *pb.Holders) []byte {
	interval := func(seconds, bytes uint64) *pb.Interval {
		one := []uint64{bytes}
		return &pb.Interval{
			Process: 1, ElapsedNs: seconds * second, Heap: &pb.Ledger{LiveBytes: bytes, PeakBytes: bytes},
			Sites: &pb.SiteRows{SiteDistance: []uint32{1}, Allocations: one, AllocatedBytes: one, LiveAllocations: one, LiveBytes: one, Temporaries: one, PeakBytes: one},
		}
	}
	check := interval(1, 250)
	check.Holders = holders
	check.Reachability = &pb.Reachability{Site: []uint32{1}, LostBytes: []uint64{30}, IndirectlyLostBytes: []uint64{20}, ReachableBytes: []uint64{200}}
	return section(0, configRecord(&pb.NativeHookConfig{StatisticsInterval: 1}), batch(&pb.Extension{
		Recording: &pb.Recording{FormatVersion: 1, StartNs: 1}, Processes: []*pb.Process{{Id: 1, Pid: 7}},
		Frames:    &pb.Frames{Module: []uint32{0}, Address: []uint64{16}, Name: []uint32{0}, Kind: []pb.FrameKind{0}},
		Nodes:     &pb.Nodes{CallerDistance: []uint32{0}, Frame: []uint32{1}},
		Sites:     &pb.Sites{Process: []uint32{1}, Node: []uint32{1}, Type: []uint32{0}, End: []uint32{0}, Tag: [][]byte{nil}, Expanded: []bool{false}},
		Intervals: []*pb.Interval{check, interval(2, 1000)},
	}))
}

func TestWhatCameAfterAnEarlyCheckIsUnchecked(t *testing.T) {
	p := mustRead(t, Options{}, checkedEarly(someHolders()))
	if heap := p.Totals(profile.Heap); heap.LostBytes != 30 || heap.ReachableBytes != 200 || heap.UncheckedBytes != 750 || len(p.Processes[0].Holders.Rows) != 3 {
		t.Errorf("got %+v", heap)
	}
}

func TestDamagedHoldersAreRefused(t *testing.T) {
	for want, damage := range map[string]func(*pb.Holders){
		"row 3: it refers to":    func(m *pb.Holders) { m.Held.Parent[2] = 3 },
		"row 2: it refers to":    func(m *pb.Holders) { m.Held.Parent[1] = 1 }, // of another holder
		"row 1: site 9":          func(m *pb.Holders) { m.Held.Site[0] = 9 },
		"holder 1: it refers to": func(m *pb.Holders) { m.Places[0].Module = 2 },
		"type 1: it refers to":   func(m *pb.Holders) { m.Types.Class[0] = 2 },
		errUnequalLists.Error():  func(m *pb.Holders) { m.Held.Bytes = nil },
	} {
		m := someHolders()
		damage(m)
		if _, err := readBytes(t, Options{}, checkedEarly(m)); err == nil || !strings.Contains(err.Error(), "holders: "+want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzHolders(f *testing.F) {
	f.Add(marshal(someHolders()))
	f.Fuzz(func(t *testing.T, message []byte) {
		m := new(pb.Holders)
		if proto.Unmarshal(message, m) != nil {
			return
		}
		for _, format := range report.Formats {
			p, err := readBytes(t, Options{}, checkedEarly(m))
			if err != nil {
				return
			}
			if format == report.Text {
				p.Subtract(mustRead(t, Options{}, checkedEarly(someHolders())))
			}
			r, err := report.New(p, report.Options{Format: format, By: "retained"})
			if err == nil {
				err = r.Write(io.Discard)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
	})
}
