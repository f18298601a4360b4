package pages

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"unsafe"

	"nativehook/internal/testing/testkit"

	"golang.org/x/sys/unix"
)

// sparseRegion reserves memory, and writes to the pages with these numbers, which ascend.
func sparseRegion(t *testing.T, pages int, written []int) (*Region, []Span) {
	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, pages*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE) // a kernel may have no huge pages
	r := &Region{RSS: uint64(len(written) * page)}
	r.Start = uint64(uintptr(unsafe.Pointer(&memory[0])))
	r.End = r.Start + uint64(len(memory))
	var runs []Span
	for _, number := range written {
		memory[number*page] = 1
		runs = AppendRun(runs, Span{r.Start + uint64(number*page), r.Start + uint64((number+1)*page)})
	}
	return r, runs
}

func tableWithoutScan(t *testing.T) *Table {
	table, err := OpenTable(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = table.Close() })
	table.CannotScan = true
	return table
}

func TestSearchFindsEveryWrittenPage(t *testing.T) {
	random := rand.New(rand.NewPCG(29, 0))
	for range 30 {
		pages := 1 + random.IntN(7*pagesOfAStretch)
		var written []int
		for range 1 + random.IntN(6) {
			written = append(written, random.IntN(pages), min(random.IntN(8)*pagesOfAStretch, pages-1))
		}
		slices.Sort(written)
		r, want := sparseRegion(t, pages, slices.Compact(written))
		if got, err := tableWithoutScan(t).Written(r); err != nil || !slices.Equal(got, want) {
			t.Fatalf("in %d pages: found %x (%v), want %x", pages, got, err, want)
		}
	}
}

func TestSearchOfATerabyteIsShort(t *testing.T) {
	if unsafe.Sizeof(0) < 8 {
		testkit.Skip(t, testkit.OtherMachine, "a 32-bit process has no terabyte")
	}
	const pages, lone, needed = 8192 * pagesOfAStretch, 1001 * pagesOfAStretch, 3003 * pagesOfAStretch
	r, want := sparseRegion(t, pages, []int{0, 1, pages / 2, pages - 1})
	table := tableWithoutScan(t)
	if got, _ := table.Written(r); !slices.Equal(got, want) || table.wastedReads > 4 {
		t.Errorf("found %x with %d empty reads, want %x", got, table.wastedReads, want)
	}

	r, want = sparseRegion(t, pages, []int{lone, needed})
	table.Needed = slices.Values(want[1:])
	if got, _ := table.Resident(r); !slices.Equal(got, want[1:]) || table.wastedReads > mostWastedReads+2 {
		t.Errorf("the bounded search found %x with %d empty reads, want %x", got, table.wastedReads, want[1:])
	}
}
