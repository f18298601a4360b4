package pages

import (
	"errors"
	"iter"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/procfs"
)

// A Span is a range of addresses.
type Span struct{ Start, End uint64 }

// A Table is the page table of a process.
type Table struct {
	// CannotScan makes it read the entries of single pages, as it has to on a kernel older than 6.7.
	CannotScan bool

	// Needed, unless nil, yields the spans for which Resident has to be exact. Without a scan, the
	// search of vast regions is then bounded, and may miss lone pages elsewhere.
	Needed iter.Seq[Span]

	wastedReads int // of the bounded search
	file        *os.File
	found       *[256]struct{ start, end, _ uint64 }
}

// OpenTable opens a process's pagemap.
func OpenTable(pid int) (*Table, error) {
	file, err := os.Open(procfs.Path(pid, "pagemap"))
	if err != nil {
		return nil, err
	}
	return &Table{file: file, found: new([256]struct{ start, end, _ uint64 })}, nil
}

// Close closes the pagemap.
func (t *Table) Close() error { return t.file.Close() }

// A choice says which of the present pages are wanted, and whether swapped ones are too.
type choice struct {
	swapped, ofFiles bool
	mayMiss          bool // see Table.Needed
}

// Written returns the runs of pages that hold anything that the process wrote. The other
// pages of a private mapping hold zeros or a file's bytes, and may be terabytes.
func (t *Table) Written(r *Region) ([]Span, error) {
	return t.runs(r, choice{swapped: true, ofFiles: r.Shared})
}

// Resident returns the runs of pages that count in the region's RSS.
func (t *Table) Resident(r *Region) ([]Span, error) {
	return t.runs(r, choice{ofFiles: true, mayMiss: t.Needed != nil})
}

func (t *Table) runs(r *Region, wanted choice) ([]Span, error) {
	if !t.CannotScan {
		runs, err := t.scan(r, wanted)
		isUnknownRequest := errors.Is(err, unix.ENOTTY) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS)
		if !isUnknownRequest {
			return runs, err
		}
		t.CannotScan = true
	}
	return t.search(r, wanted)
}

// scanRequest is the kernel's struct pm_scan_arg.
type scanRequest struct {
	size, flags, start, end, walkEnd, runs, mostRuns, mostPages uint64
	inverted, allOf, anyOf, reported                            uint64
}

const (
	pagemapScan = 0xc0606610 // PAGEMAP_SCAN

	pageIsFile    = 1 << 2
	pageIsPresent = 1 << 3
	pageIsSwapped = 1 << 4
	pageIsZero    = 1 << 5 // the kernel's one page of zeros, which a read of untouched memory maps
	pageIsGuard   = 1 << 8 // from Linux 6.15
)

// scan asks the kernel for the runs, which takes no time where there are no page tables.
func (t *Table) scan(r *Region, wanted choice) ([]Span, error) {

	unwanted, anyOf := uint64(pageIsZero), uint64(pageIsPresent)
	if !wanted.ofFiles {
		unwanted |= pageIsFile
	}
	if wanted.swapped {
		anyOf |= pageIsSwapped
	}
	return t.scanFor(r, unwanted, anyOf)
}

// scanFor takes sets of the kernel's categories.
func (t *Table) scanFor(r *Region, unwanted, anyOf uint64) (runs []Span, err error) {
	var pinner runtime.Pinner
	pinner.Pin(t.found)
	defer pinner.Unpin()
	request := scanRequest{
		size: uint64(unsafe.Sizeof(scanRequest{})), end: r.End,
		runs: uint64(uintptr(unsafe.Pointer(t.found))), mostRuns: uint64(len(t.found)),
		inverted: unwanted, allOf: unwanted, anyOf: anyOf,
	}
	for request.start = r.Start; request.start < r.End; request.start = request.walkEnd {
		count, _, errno := unix.Syscall(unix.SYS_IOCTL, t.file.Fd(), pagemapScan, uintptr(unsafe.Pointer(&request)))
		if errno != 0 {
			return nil, errno
		}
		for _, run := range t.found[:count] {
			runs = AppendRun(runs, Span{run.start, run.end})
		}
		if int(count) < len(t.found) {
			break
		}
	}
	return runs, nil
}

// AppendRun adds a run that begins no lower than the last, and joins the two if they touch.
func AppendRun(runs []Span, run Span) []Span {
	if len(runs) == 0 || runs[len(runs)-1].End < run.Start {
		return append(runs, run)
	}
	last := &runs[len(runs)-1]
	last.End = max(last.End, run.End)
	return runs
}
