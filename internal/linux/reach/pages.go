package reach

import (
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A pageTable tells which pages of a process hold anything that it wrote.
type pageTable struct {
	file       *os.File // its pagemap
	cannotScan bool     // the kernel is older than 6.7
}

// written returns the runs of such pages in a region. The other pages of a private mapping
// hold zeros or a file's bytes, and may be terabytes.
func (t *pageTable) written(r *region) ([]span, error) {
	if !t.cannotScan {
		runs, err := t.scan(r)
		isUnknownRequest := errors.Is(err, unix.ENOTTY) || errors.Is(err, unix.EINVAL)
		if !isUnknownRequest {
			return runs, err
		}
		t.cannotScan = true
	}
	return t.readEntries(r)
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
	pageIsZero    = 1 << 5
)

// scan asks the kernel for the runs, which takes no time where there are no page tables.
func (t *pageTable) scan(r *region) (runs []span, err error) {
	found := new([256]struct{ start, end, _ uint64 })
	var pinner runtime.Pinner
	pinner.Pin(found)
	defer pinner.Unpin()

	unwanted := uint64(pageIsZero)
	if !r.shared {
		unwanted |= pageIsFile
	}
	request := scanRequest{
		size: uint64(unsafe.Sizeof(scanRequest{})), end: r.End,
		runs: uint64(uintptr(unsafe.Pointer(found))), mostRuns: uint64(len(found)),
		inverted: unwanted, allOf: unwanted, anyOf: pageIsPresent | pageIsSwapped,
	}
	for request.start = r.Start; request.start < r.End; request.start = request.walkEnd {
		count, _, errno := unix.Syscall(unix.SYS_IOCTL, t.file.Fd(), pagemapScan, uintptr(unsafe.Pointer(&request)))
		if errno != 0 {
			return nil, errno
		}
		for _, run := range found[:count] {
			runs = appendRun(runs, span{run.start, run.end})
		}
		if int(count) < len(found) {
			break
		}
	}
	return runs, nil
}

// readEntries reads eight bytes for each page of the region.
func (t *pageTable) readEntries(r *region) (runs []span, err error) {
	const presentOrSwapped, isFile, pagesAtOnce = 3 << 62, 1 << 61, 1 << 15
	page := uint64(os.Getpagesize())
	entries := make([]byte, 8*min((r.End-r.Start)/page, pagesAtOnce))
	for base := r.Start; base < r.End; base += pagesAtOnce * page {
		count := min((r.End-base)/page, pagesAtOnce)
		if _, err := t.file.ReadAt(entries[:8*count], int64(base/page*8)); err != nil {
			return nil, err
		}
		for i := range count {
			entry := binary.LittleEndian.Uint64(entries[8*i:])
			if entry&presentOrSwapped != 0 && (r.shared || entry&isFile == 0) {
				runs = appendRun(runs, span{base + i*page, base + (i+1)*page})
			}
		}
	}
	return runs, nil
}

// appendRun adds a run that begins no lower than the last, and joins the two if they touch.
func appendRun(runs []span, run span) []span {
	if len(runs) == 0 || runs[len(runs)-1].end < run.start {
		return append(runs, run)
	}
	last := &runs[len(runs)-1]
	last.end = max(last.end, run.end)
	return runs
}
