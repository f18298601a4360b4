package reach

import (
	"encoding/binary"
	"math"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"nativehook/internal/heapgraph"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/testing/testkit"
	"nativehook/unwind"
)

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
	result, err := Read(process, []heapgraph.Block{{Addr: block, Size: 8}})
	if err != nil {
		t.Fatal(err)
	}
	result.Close()
	if grown := pageTableKiB() - before; grown > 8<<10 {
		t.Errorf("the scan has added %d KiB of page tables", grown)
	}
}

func TestTheJemallocOfADeviceIsNoRoot(t *testing.T) {
	for _, hasUnknownBlocks := range []bool{false, true} {
		s := &scan{regions: make([]region, 2), outside: []heapgraph.Root{{At: 0x1008}, {At: 0x2008}}}
		s.UnknownBlocks = hasUnknownBlocks
		s.regions[0].Mapping = unwind.Mapping{Start: 0x1000, End: 0x2000, Path: "[anon:native_heap:jemalloc]"}
		s.regions[1].Mapping = unwind.Mapping{Start: 0x2000, End: 0x3000, Path: "[anon:ArkTS Heap]"}
		if s.sortOutside(); len(s.outside) != 1 || s.outside[0].At != 0x2008 || (len(s.doubtful) == 1) != hasUnknownBlocks {
			t.Errorf("with unknown blocks %v, the roots are %v and the doubtful ones %v", hasUnknownBlocks, s.outside, s.doubtful)
		}
	}
}
