// Package pages reads which memory of a process the kernel holds: its regions from smaps, and
// their pages from pagemap. Its cost grows with the page tables, and not with what is only reserved.
package pages

import (
	"bufio"
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"nativehook/internal/linux/procfs"
	"nativehook/unwind"
)

// ErrGone says that the process has no memory any more.
var ErrGone = errors.New("it was killed")

// A Region is a mapping, what the process may do with it, and how many of its bytes the kernel holds.
type Region struct {
	unwind.Mapping
	Readable, Writable bool
	Shared             bool   // writes to it go to its file, which keeps them when the page table does not
	Device             bool   // reading it can have effects
	GuardBytes         uint64 // of memory that cannot be touched and lies just below, as below a thread's stack
	MayHaveGuards      bool   // see Table.SplitAtGuards

	RSS, PSS, Swap uint64
	Anonymous      uint64 // of RSS: in a file's region, what has been copied on a write
	WithOthers     uint64 // of RSS: on pages that another process has too
	LazyFree       uint64 // of RSS: given up with MADV_FREE, and not yet taken by the kernel
	HugeTLB        uint64 // on reserved huge pages, which RSS leaves out
}

// IsAnonymous reports whether the region is private memory with no file and no name of the kernel's.
func (r *Region) IsAnonymous() bool { return r.Path == "" || strings.HasPrefix(r.Path, "[anon:") }

// Regions returns those of a process, in ascending order.
func Regions(pid int) ([]Region, error) {
	file, err := os.Open(procfs.Path(pid, "smaps"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var regions []Region
	lines := bufio.NewScanner(file)
	lines.Buffer(make([]byte, 16<<10), 1<<20)
	for lines.Scan() {
		key, value, _ := bytes.Cut(lines.Bytes(), []byte(" "))
		if bytes.HasSuffix(key, []byte(":")) && len(regions) > 0 {
			regions[len(regions)-1].describe(key, value)
			continue
		}
		parsed, err := unwind.ParseMaps(lines.Bytes())
		if err != nil || len(parsed) != 1 {
			return nil, errors.Join(errors.New("its maps cannot be parsed"), err)
		}
		regions = appendRegion(regions, Region{Mapping: parsed[0], Readable: value[0] == 'r', Writable: len(value) > 1 && value[1] == 'w'})
	}
	if len(regions) == 0 {
		return nil, ErrGone
	}
	return regions, lines.Err()
}

func appendRegion(regions []Region, r Region) []Region {
	// The file is read in pieces. A region that has grown in between can come again.
	for len(regions) > 0 && regions[len(regions)-1].End > r.Start {
		regions = regions[:len(regions)-1]
	}
	if len(regions) > 0 {
		below := &regions[len(regions)-1]
		if !below.Readable && below.End == r.Start {
			r.GuardBytes = below.End - below.Start
		}
	}
	return append(regions, r)
}

// describe takes in one of the lines that follow a mapping in smaps.
func (r *Region) describe(key, value []byte) {
	switch string(key) {
	case "Rss:":
		r.RSS = parseSize(value)
	case "Pss:":
		r.PSS = parseSize(value)
	case "Swap:":
		r.Swap = parseSize(value)
	case "Anonymous:":
		r.Anonymous = parseSize(value)
	case "LazyFree:":
		r.LazyFree = parseSize(value)
	case "Shared_Clean:", "Shared_Dirty:":
		r.WithOthers += parseSize(value)
	case "Shared_Hugetlb:", "Private_Hugetlb:":
		r.HugeTLB += parseSize(value)
	case "VmFlags:":
		flags := strings.Fields(string(value))
		r.MayHaveGuards = slices.Contains(flags, "gu") || slices.Contains(flags, "nh") // before Linux 6.19, only that it may be a stack
		r.Shared = slices.Contains(flags, "sh")
		isInDev := strings.HasPrefix(r.Path, "/dev/") && r.Path != "/dev/zero" && !strings.HasPrefix(r.Path, "/dev/shm/")
		r.Device = isInDev || slices.Contains(flags, "io") || slices.Contains(flags, "pf")
	}
}

func parseSize(value []byte) uint64 {
	kib, _ := strconv.ParseUint(string(bytes.Trim(value, " kB")), 10, 64) // the kernel writes a number
	return kib << 10
}
