package reach

import (
	"bufio"
	"errors"
	"os"
	"slices"
	"strings"

	"nativehook/internal/linux/procfs"
	"nativehook/unwind"
)

// A region is a mapping and what the process may do with it.
type region struct {
	unwind.Mapping
	readable, writable bool
	guarded            bool // memory that cannot be touched lies just below, as below a thread's stack
	touched            bool // some of it is resident or swapped out
	shared             bool // writes to it go to its file, which keeps them when the page table does not
	device             bool // reading it can have effects
}

// readRegions parses smaps, whose cost grows with the page tables and not with what is reserved.
func readRegions(pid int) ([]region, error) {
	file, err := os.Open(procfs.Path(pid, "smaps"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var regions []region
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		key, value, _ := strings.Cut(lines.Text(), " ")
		if strings.HasSuffix(key, ":") && len(regions) > 0 {
			regions[len(regions)-1].describe(key, value)
			continue
		}
		parsed, err := unwind.ParseMaps(lines.Bytes())
		if err != nil || len(parsed) != 1 {
			return nil, errors.Join(errors.New("its maps cannot be parsed"), err)
		}
		r := region{Mapping: parsed[0], readable: strings.HasPrefix(value, "r"), writable: strings.HasPrefix(value[1:], "w")}
		if len(regions) > 0 {
			below := regions[len(regions)-1]
			r.guarded = !below.readable && below.End == r.Start
		}
		regions = append(regions, r)
	}
	if len(regions) == 0 {
		return nil, errKilled
	}
	return regions, lines.Err()
}

// describe takes in one of the lines that follow a mapping in smaps.
func (r *region) describe(key, value string) {
	switch key {
	case "Rss:", "Swap:", "Shared_Hugetlb:", "Private_Hugetlb:":
		r.touched = r.touched || strings.TrimSpace(value) != "0 kB"
	case "VmFlags:":
		flags := strings.Fields(value)
		r.shared = slices.Contains(flags, "sh")
		isInDev := strings.HasPrefix(r.Path, "/dev/") && r.Path != "/dev/zero" && !strings.HasPrefix(r.Path, "/dev/shm/")
		r.device = isInDev || slices.Contains(flags, "io") || slices.Contains(flags, "pf")
	}
}

func (r *region) isAnonymous() bool { return r.Path == "" || strings.HasPrefix(r.Path, "[anon:") }

// mayHoldPointers leaves out what was never written, devices, and our ring. What the
// process may do with a region now says nothing about what it has stored there.
func (r *region) mayHoldPointers() bool {
	return (r.touched || r.shared) && !r.device && r.Path != "/memfd:nativehook"
}
