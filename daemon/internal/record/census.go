package record

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"time"

	"nativehook/internal/census"
	"nativehook/internal/event"
	"nativehook/internal/linux/pages"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/stacks"
	"nativehook/stats"
	"nativehook/writer"
)

// This file decides when a census of resident memory is taken: at the exit, at a stop, as the
// resident size reaches new highs, and now and then, so that a killed process leaves a recent one.

const (
	// The censuses that we choose the time of may take this part of a recording, and a little to begin with.
	censusShareOfTime = 200
	censusAllowance   = 10 * time.Millisecond

	residentPollPeriod = 50 * time.Millisecond
	smallestNewHigh    = 1 << 20
	shortestRefresh    = time.Second
)

type censuses struct {
	taker           census.Taker
	largest, latest *writer.Census
	ofMarks         []*writer.Census // until they are written
	clientMemory    map[pages.Span]bool

	polledAt      time.Time
	polledRSS     uint64
	highestRSS    uint64
	spent         time.Duration
	spentOnLatest time.Duration
	isOver        bool // the last one has been taken, or none can be

	drifting       *writer.Census // its drift is known after the next drain
	turnoverBefore uint64
}

// takeCensusIfDue is called between two drains.
func (l *Loop) takeCensusIfDue() {
	c := &l.censuses
	if c.isOver || time.Since(c.polledAt) < residentPollPeriod {
		return
	}
	before := c.polledRSS
	c.polledAt = time.Now()
	c.polledRSS = procfs.Resident(l.target.PID)
	if l.client.Ended() { // so the pid may be another program's
		return
	}
	c.highestRSS = max(c.highestRSS, c.polledRSS)
	age := time.Since(l.began)
	sinceLatest := age
	if c.latest != nil {
		sinceLatest = time.Since(l.options.Began) - time.Duration(c.latest.Elapsed)
	}
	if occasion := c.due(before, age, sinceLatest); occasion != "" {
		l.takeCensus(occasion)
	}
}

// due returns the occasion for a census now, or "". before is the resident size at the poll before this one.
func (c *censuses) due(before uint64, age, sinceLatest time.Duration) string {
	if before == 0 {
		return ""
	}
	var largest uint64
	if c.largest != nil {
		largest = c.largest.RSS
	}
	isNewHigh := c.polledRSS > largest+max(smallestNewHigh, largest/50)
	hasLevelled := c.polledRSS <= before+before/100
	budget := censusAllowance + age/censusShareOfTime
	switch {
	// The one that matters is at the top, so a slow one on the way up must not use up its time.
	case isNewHigh && hasLevelled && c.spent-c.spentOnLatest <= budget:
		return "high"
	case c.spent > budget:
		return ""
	case isNewHigh && c.polledRSS > largest+largest/2: // while it grows fast, a census is soon outdated
		return "high"
	case sinceLatest > max(shortestRefresh, age/4):
		return "interval"
	}
	return ""
}

// takeLastCensus is for the moment of an exit or a stop.
func (l *Loop) takeLastCensus(occasion string) {
	l.takeCensus(occasion)
	l.censuses.isOver = true
}

func (l *Loop) takeCensus(occasion string) {
	c := &l.censuses
	if c.isOver || l.options.Config.NoCensus || l.out.Trace == nil {
		return
	}
	began := time.Now()
	defer func() {
		c.spentOnLatest = time.Since(began)
		c.spent += c.spentOnLatest
	}()
	pid := procfs.WithMemory(l.target.PID)
	taken, err := c.taker.Take(census.Process{
		PID:             pid,
		Heap:            l.heap,
		HasUnseenBlocks: l.hasUnseenBlocks(),
		ClientMemory:    slices.Collect(maps.Keys(c.clientMemory)),
		Mapper:          l.mapperOf,
	})
	highest := l.highestRSSOfKernel(pid)
	if l.client.Ended() {
		return
	}
	if errors.Is(err, fs.ErrPermission) {
		c.isOver = true
		l.notef("%s has no census of its resident memory: %v", l.title(), err)
	}
	if err != nil {
		return
	}
	heap, _ := l.heap.Totals(stats.Malloc)
	c.latest = &writer.Census{Census: taken, Elapsed: int64(time.Since(l.options.Began)), Occasion: occasion, LiveHeapBytes: heap.LiveBytes}
	if c.largest == nil || taken.RSS > c.largest.RSS {
		c.largest = c.latest
	}
	c.highestRSS = max(c.highestRSS, taken.RSS, highest)
	c.drifting, c.turnoverBefore = c.latest, l.turnover()
}

// highestRSSOfKernel misses no spike, but counts from the start of the program.
func (l *Loop) highestRSSOfKernel(pid int) uint64 {
	kib := procfs.Numbers(pid, "VmHWM")
	if len(kib) == 0 || l.beganLate() {
		return 0
	}
	return uint64(kib[0]) << 10
}

func (l *Loop) beganLate() bool {
	return l.target.Info.Attached == "signal" || l.target.Info.Attached == "ptrace"
}

func (l *Loop) hasEarlierBlocks() bool {
	return l.traits.HasEarlierBlocks != nil && l.traits.HasEarlierBlocks()
}

func (l *Loop) hasUnseenBlocks() bool {
	config := l.options.Config.Hook
	isFiltered := l.leavesOutBlocks() || config.MallocDisable || config.MmapDisable || config.FilterSize < 0
	return l.beganLate() || l.hasEarlierBlocks() || isFiltered || l.client.Lost() > 0
}

// turnover counts the bytes that have been allocated, and again those that have been released.
func (l *Loop) turnover() (bytes uint64) {
	for _, kind := range []stats.Type{stats.Malloc, stats.Mmap} {
		totals, _ := l.heap.Totals(kind)
		bytes += 2*totals.AllocatedBytes - totals.LiveBytes
	}
	return bytes
}

// measureDrift is called after a drain, which has brought what the process did during a census.
func (l *Loop) measureDrift() {
	c := &l.censuses
	if c.drifting != nil {
		c.drifting.Drift = min(l.turnover()-c.turnoverBefore, c.drifting.RSS)
		c.drifting = nil
	}
}

// noteClientMemory takes the mapping in which our client keeps a new thread's state.
func (l *Loop) noteClientMemory(start *event.Event) {
	const mostThreads, largest = 1 << 16, 1 << 20
	c := &l.censuses
	if c.clientMemory == nil {
		c.clientMemory = map[pages.Span]bool{}
	}
	if start.Addr != 0 && start.Size <= largest && len(c.clientMemory) < mostThreads {
		c.clientMemory[pages.Span{Start: start.Addr, End: start.Addr + start.Size}] = true
	}
}

var allocatorLibrary = regexp.MustCompile(`/lib(jemalloc|tcmalloc|mimalloc)[^/]*$`)

// mapperOf returns the frame that called mmap.
func (l *Loop) mapperOf(site stats.SiteID) (frame uint32, isAllocator bool) {
	stack := l.heap.Site(site).Stack
	if stack < stacks.Roots {
		return 0, false
	}
	frame, _ = l.shown.Code.Stacks.Node(stack)
	module := l.shown.Code.Frames[frame].Module
	return frame, module != nil && allocatorLibrary.MatchString(module.Path)
}

func (l *Loop) isAllocatorsMapping(site stats.SiteID) bool {
	mapper, isAllocator := l.mapperOf(site)
	return isAllocator || l.censuses.taker.HasHeldBlocks(mapper)
}

func (l *Loop) takeCensusForMark() {
	c := &l.censuses
	before := c.latest
	l.takeCensus("mark")
	if c.latest != before {
		c.ofMarks = append(c.ofMarks, c.latest)
	}
}

// toWrite returns the censuses that matter, oldest first. It holds back one whose drift is not known yet.
func (c *censuses) toWrite(isLastInterval bool) []*writer.Census {
	all := append([]*writer.Census{c.largest, c.latest}, c.ofMarks...)
	all = slices.DeleteFunc(all, func(taken *writer.Census) bool { return taken == nil || taken == c.drifting && !isLastInterval })
	slices.SortFunc(all, func(a, b *writer.Census) int { return cmp.Compare(a.Elapsed, b.Elapsed) })
	return slices.Compact(all)
}

// forgetWritten is called after an interval.
func (c *censuses) forgetWritten() {
	c.ofMarks = slices.DeleteFunc(c.ofMarks, func(taken *writer.Census) bool { return taken != c.drifting })
}
