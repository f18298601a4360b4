package reach

import (
	"encoding/binary"
	"math"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/procfs"
	"nativehook/internal/testing/testkit"
	"nativehook/unwind"
)

func TestClassify(t *testing.T) {
	for name, tc := range map[string]struct {
		links [][2]int // in order of their first block
		roots []uint32
		want  []State
	}{
		"a list that runs backwards": {[][2]int{{1, 0}, {2, 1}}, nil, []State{IndirectlyLost, IndirectlyLost, Lost}},
		"a cycle has one lost block": {[][2]int{{0, 1}, {1, 2}, {2, 0}}, nil, []State{Lost, IndirectlyLost, IndirectlyLost}},
		"a cycle entered past its first block keeps that one lost, as in memcheck": {[][2]int{{0, 1}, {1, 0}, {2, 1}}, nil, []State{Lost, IndirectlyLost, Lost}},
		"a root outranks a leak": {[][2]int{{0, 1}, {1, 2}}, []uint32{1}, []State{Lost, Reachable, Reachable}},
	} {
		g := newGraph([]Block{{Addr: 16, Size: 8}, {Addr: 32, Size: 8}, {Addr: 48, Size: 8}})
		for _, link := range tc.links {
			g.link(link[0], uint32(link[1]))
		}
		g.classify(tc.roots, nil)
		if got := []State{g.blocks[0].State, g.blocks[1].State, g.blocks[2].State}; !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}

// Reading an untouched page would cost the process a page table, and the scan its time.
func TestReservedAddressSpaceIsNotRead(t *testing.T) {
	const terabyte, block = math.MaxInt >> 23, 0x7654321000
	reserved, err := unix.Mmap(-1, 0, terabyte, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		testkit.Skip(t, testkit.NoPrivilege, "reserve a terabyte:", err)
	}
	defer unix.Munmap(reserved) //nolint:errcheck // the test is over
	binary.LittleEndian.PutUint64(reserved, block)

	pageTableKiB := func() int { return procfs.Numbers(os.Getpid(), "VmPTE")[0] }
	before := pageTableKiB()
	process := Process{
		PID: os.Getpid(), WordSize: 8,
		IsAllocator: func(string) bool { return false },
		OpenMapped:  func(unwind.Mapping) (*os.File, error) { return nil, os.ErrNotExist },
	}
	if _, err := Classify(process, []Block{{Addr: block, Size: 8}}); err != nil {
		t.Fatal(err)
	}
	if grown := pageTableKiB() - before; grown > 8<<10 {
		t.Errorf("the scan has added %d KiB of page tables", grown)
	}
}
