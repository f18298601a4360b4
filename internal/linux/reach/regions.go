package reach

import "nativehook/internal/linux/pages"

type region struct{ pages.Region }

func readRegions(pid int, table *pages.Table) ([]region, error) {
	all, err := pages.Regions(pid)
	all = table.SplitAtGuards(all)
	regions := make([]region, len(all))
	for i := range all {
		regions[i].Region = all[i]
	}
	return regions, err
}

// isTouched reports whether some of the region may be resident or swapped out.
func (r *region) isTouched() bool { return r.RSS+r.Swap+r.HugeTLB > 0 || r.MayHaveGuards }

// mayHoldPointers leaves out what was never written, devices, and our ring. What the
// process may do with a region now says nothing about what it has stored there.
func (r *region) mayHoldPointers() bool {
	return (r.isTouched() || r.Shared) && !r.Device && r.Path != "/memfd:nativehook"
}

// written returns the runs of pages in which the process has stored anything.
func (r *region) written(table *pages.Table) ([]span, error) {
	runs, err := table.Written(&r.Region)
	spans := make([]span, len(runs))
	for i, run := range runs {
		spans[i] = span{run.Start, run.End}
	}
	return spans, err
}
