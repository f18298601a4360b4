package census

import (
	"sort"

	"nativehook/internal/linux/pages"
)

// Earlier is the private memory that a process had when its recording began. A block from before
// lies there, so the pages that were first used since can be judged as in a launch.
type Earlier struct {
	regions  []pages.Span // ascending
	resident []pages.Span
}

// ReadEarlier returns nil if the page tables cannot be read.
func ReadEarlier(pid int) *Earlier {
	regions, err := pages.Regions(pid)
	if err != nil {
		return nil
	}
	table, err := pages.OpenTable(pid)
	if err != nil {
		return nil
	}
	defer table.Close()
	e := new(Earlier)
	for i := range regions {
		r := &regions[i]
		if !r.IsAnonymous() && r.Path != "[heap]" {
			continue
		}
		e.regions = append(e.regions, pages.Span{Start: r.Start, End: r.End})
		if r.RSS+r.Swap == 0 {
			continue
		}
		written, err := table.Written(r)
		if err != nil {
			return nil
		}
		e.resident = append(e.resident, written...)
	}
	return e
}

func (e *Earlier) overlaps(r *pages.Region) bool {
	i := sort.Search(len(e.regions), func(i int) bool { return e.regions[i].End > r.Start })
	return i < len(e.regions) && e.regions[i].Start < r.End
}

func (c *count) setEarlierApart() {
	if c.process.Earlier == nil {
		return
	}
	for _, span := range c.process.Earlier.resident {
		for _, p := range c.pages.within(span) {
			p.age = usedEarlier
		}
	}
}
