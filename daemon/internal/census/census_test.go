package census

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/pages"
	"nativehook/internal/stacks"
	"nativehook/internal/testing/testkit"
	"nativehook/stats"
)

var pageSize = uint64(os.Getpagesize())

func ownProcess(t testing.TB) Process {
	heap := stats.NewHeap(stats.Options{})
	t.Cleanup(heap.Close)
	return Process{PID: os.Getpid(), Heap: heap, Mappers: NewMappers(heap, nil, nil)}
}

func mapAnonymous(t testing.TB, size uint64) (memory []byte, address uint64) {
	memory, err := unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		testkit.Skip(t, testkit.NoPrivilege, err)
	}
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE)
	return memory, uint64(uintptr(unsafe.Pointer(&memory[0])))
}

func expectSum(t *testing.T, c *pb.Census) {
	t.Helper()
	sum := c.HeapBytes + c.PinnedBytes + c.AllocatorFreeBytes + c.EarlierHeapBytes + c.MappingBytes +
		c.StackBytes + c.DataBytes + c.FileBytes + c.ProfilerBytes + c.OtherBytes
	if sum != c.TotalBytes || sum == 0 {
		t.Errorf("the classes do not add up: %v", c)
	}
}

// Random blocks on randomly touched pages, against a count of each byte.
func TestAgainstACountOfEachByte(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 22))
		const pageCount = 1500
		memory, base := mapAnonymous(t, pageCount*pageSize)
		isTouched := make([]bool, pageCount)
		for page := range isTouched {
			if isTouched[page] = random.IntN(3) > 0; isTouched[page] {
				memory[uint64(page)*pageSize] = 1
			}
		}
		p, used := ownProcess(t), make([]uint64, pageCount)
		for at := uint64(0); ; {
			at += 8 * random.Uint64N(1<<random.IntN(12))
			size := 1 + random.Uint64N(1<<random.IntN(17))
			if at+size > uint64(len(memory)) {
				break
			}
			p.Heap.Apply(&event.Event{Kind: event.Malloc, TID: 1, Addr: base + at, Size: size}, 0)
			for end := at + size; at < end; at++ {
				used[at/pageSize]++
			}
			at = (at + 7) &^ 7
		}
		var want share
		for page, bytes := range used {
			if isTouched[page] && bytes > 0 {
				want.resident += bytes
				want.pinned += pageSize - bytes
			}
		}
		c, err := Take(p)
		if err != nil {
			t.Fatal(err)
		}
		got := share{c.Sites.ResidentBytes[0], c.Sites.PinnedBytes[0]}
		if expectSum(t, c); c.Sites.SiteDistance[0] != 1 || got != want || c.HeapBytes != want.resident || c.PinnedBytes != want.pinned {
			t.Fatalf("seed %d: the site has %+v and the classes %v, want %+v", seed, got, c, want)
		}
	}
}

func TestAnOlderKernelFindsTheSamePages(t *testing.T) {
	memory, base := mapAnonymous(t, 64*pageSize)
	for _, page := range []uint64{3, 4, 40} {
		memory[page*pageSize] = 1 + memory[(page+10)*pageSize] // a read maps the page of zeros
	}
	region := &pages.Region{}
	region.Start, region.End = base, base+64*pageSize
	want := []pages.Span{{Start: base + 3*pageSize, End: base + 5*pageSize}, {Start: base + 40*pageSize, End: base + 41*pageSize}}
	for _, cannotScan := range []bool{false, true} {
		table, err := pages.OpenTable(os.Getpid())
		if err != nil {
			t.Fatal(err)
		}
		table.CannotScan = cannotScan
		if got, err := table.Resident(region); err != nil || !slices.Equal(got, want) {
			t.Errorf("without the scan is %v: %x (%v), want %x", cannotScan, got, err, want)
		}
		_ = table.Close()
	}
}

func TestWithoutPageTablesSmapsStillCounts(t *testing.T) {
	p := ownProcess(t)
	memory, base := mapAnonymous(t, 8<<20)
	_ = unix.Mprotect(memory[:pageSize], unix.PROT_NONE) // keeps it a region of its own
	_ = unix.Mprotect(memory[len(memory)-int(pageSize):], unix.PROT_NONE)
	clear(memory[1<<20 : 3<<20])
	p.Heap.Apply(&event.Event{Kind: event.Mmap, TID: 1, Addr: base, Size: 8 << 20}, 0)
	regions, _ := pages.Regions(p.PID)
	c := withoutPages(p, regions, os.ErrPermission)
	if expectSum(t, c); c.MappingBytes != 2<<20 || c.EarlierHeapBytes == 0 || c.FileBytes == 0 || len(c.Limited) == 0 || c.Sites != nil {
		t.Errorf("%+v", c)
	}
}

// BenchmarkCensus takes one census of 10 GiB resident, which holds 10 million blocks.
func BenchmarkCensus(b *testing.B) {
	const blocks, stride = 10_000_000, 1072
	memory, base := mapAnonymous(b, blocks*stride)
	for at := 0; at < len(memory); at += int(pageSize) {
		memory[at] = 1
	}
	_ = unix.Madvise(memory[:pageSize], unix.MADV_DONTNEED) // so that the page tables have to be read
	p := ownProcess(b)
	for i := range uint64(blocks) {
		p.Heap.Apply(&event.Event{Kind: event.Malloc, TID: 1, Addr: base + i*stride, Size: 1000}, stacks.ID(i%stacks.Roots))
	}
	for b.Loop() {
		if c, err := Take(p); err != nil || c.HeapBytes < blocks*999 {
			b.Fatal(c, err)
		}
	}
}
