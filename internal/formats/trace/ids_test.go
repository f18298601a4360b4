package trace

import (
	"os"
	"path/filepath"
	"testing"

	"nativehook/internal/formats/pb"
)

func TestAFollowerForgetsTheIDsOfEndedChildren(t *testing.T) {
	const children = 3*mostEndedInAFollower + 10
	oneSite := func(process, node uint32) *pb.Sites {
		return &pb.Sites{Process: []uint32{process}, Node: []uint32{node}, Type: []uint32{0}, End: []uint32{0}, Tag: make([][]byte, 1), Expanded: make([]bool, 1)}
	}
	records := [][]byte{ownStart(ownRecording(0))}
	for i := range uint32(children) {
		records = append(records, batch(&pb.Extension{
			Processes: []*pb.Process{{Id: i + 2, Pid: int32(100 + i), Name: []byte("child")}},
			Frames:    &pb.Frames{Module: []uint32{1}, Address: []uint64{1}, Name: []uint32{1}, Kind: make([]pb.FrameKind, 1)},
			Nodes:     &pb.Nodes{CallerDistance: []uint32{0}, Frame: []uint32{i + 3}},
			Sites:     oneSite(i+2, i+3),
			Intervals: []*pb.Interval{{Process: i + 2, ElapsedNs: second, Last: true}},
		}))
	}
	// The parent goes on with a frame, a node and a site from before all that.
	deeper := batch(&pb.Extension{Nodes: &pb.Nodes{CallerDistance: []uint32{children + 1}, Frame: []uint32{2}}, Sites: oneSite(1, children+3)})
	records = append(records, deeper, interval(2, 1, 1, 1, 1, 1, 1), interval(3, children+3, 2, 2, 2, 3, 3))
	path := filepath.Join(t.TempDir(), "live.htrace")
	if err := os.WriteFile(path, section(0, records...), 0o600); err != nil {
		t.Fatal(err)
	}

	follower := new(Follower)
	p, err := follower.Read([]string{path}, nil)
	if err != nil {
		t.Fatal(err)
	}
	live := map[int]int64{} // by the depth of the stack
	for _, site := range p.Sites {
		live[len(functions(p, site.Node))] += site.LeakedBytes
	}
	if live[2] != 100 || live[3] != 200 {
		t.Errorf("the parent holds %v", live)
	}
	ids := follower.files[0].idTables
	if kept := max(len(ids.frames.stretches), len(ids.nodes.stretches), len(ids.sites.stretches)); kept > 12 || ids.nodes.find(3) != nil {
		t.Errorf("the ids of %d batches are kept", kept)
	}
}
