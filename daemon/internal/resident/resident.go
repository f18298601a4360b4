// Package resident takes the censuses of a process's resident memory, and decides when: at the
// exit, at a stop, at a mark, as the resident size reaches new highs, and now and then, so that a
// killed process leaves a recent one.
package resident

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"nativehook/daemon/internal/census"
	"nativehook/daemon/internal/feature"
	"nativehook/daemon/internal/unrecorded"
	"nativehook/internal/coverage"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/pages"
	"nativehook/internal/linux/procfs"
	"nativehook/stats"
	"nativehook/writer"
)

// Censuses is the feature.
type Censuses struct {
	feature.Idle
	feature.Parts
	// HasOnlyGlibc, unless nil, reports that glibc's structures list every block of the process.
	HasOnlyGlibc func() bool

	mappers      *census.Mappers
	schedule     schedule
	clientMemory map[pages.Span]bool
	earlier      *census.Earlier // nil unless it ran before, and then from the first Act
	hasActed     bool
	isOver       bool   // the last one has been taken, or none can be
	wantsRetake  string // the occasion of a last one that may have lacked blocks

	largest, latest *pb.Census
	ofMarks         []*pb.Census // until they are written

	drifting       *pb.Census // its drift is known after the next drain
	turnoverBefore uint64
}

// New returns the feature. Unless it is wanted, it takes no census.
func New(parts feature.Parts, mappers *census.Mappers, isWanted bool) *Censuses {
	return &Censuses{Parts: parts, mappers: mappers, clientMemory: map[pages.Span]bool{}, isOver: !isWanted}
}

// Observe implements feature.Feature.
func (c *Censuses) Observe(ev *event.Event) {
	switch ev.Kind {
	case event.ThreadStart:
		c.addClientMemory(ev.Addr, ev.Size)
	case event.Counted: // the tally's pages are gone
		c.schedule.largestRSS = ownBytes(c.largest)
	case event.Exiting:
		c.takeLast("exit")
	}
}

// addClientMemory takes the mapping in which our client keeps a new thread's state.
func (c *Censuses) addClientMemory(start, size uint64) {
	const mostThreads, largest = 1 << 16, 1 << 20
	if start != 0 && size <= largest && len(c.clientMemory) < mostThreads {
		c.clientMemory[pages.Span{Start: start, End: start + size}] = true
	}
}

// Act implements feature.Feature.
func (c *Censuses) Act() {
	c.measureDrift()
	if !c.hasActed && !c.isOver && c.Subject.Coverage().LacksOnlyEarlierBlocks() {
		c.earlier = census.ReadEarlier(procfs.WithMemory(c.Subject.PID))
	}
	c.hasActed = true
	s := &c.schedule
	if c.isOver || time.Since(s.polledAt) < pollPeriod {
		return
	}
	before := s.polledRSS
	s.polledAt = time.Now()
	s.polledRSS = procfs.Resident(c.Subject.PID)
	if c.Subject.Gone() {
		return
	}
	age := time.Since(c.Subject.Began)
	sinceLatest := age
	if c.latest != nil {
		sinceLatest = c.Subject.Elapsed() - time.Duration(c.latest.ElapsedNs)
	}
	if occasion := s.due(before, age, sinceLatest); occasion != "" {
		c.take(occasion)
	}
}

// Stop implements feature.Feature.
func (c *Censuses) Stop() { c.takeLast("stop") }

// Finish implements feature.Feature.
func (c *Censuses) Finish() { c.measureDrift() }

// TakeForMark takes a census that will be written whatever its size.
func (c *Censuses) TakeForMark() {
	if c.take("mark") {
		c.ofMarks = append(c.ofMarks, c.latest)
	}
}

func (c *Censuses) takeLast(occasion string) {
	if c.isOver {
		return
	}
	// The walk reads all of the heap, which must not make a short-lived child of a large parent much slower.
	const walkedInASecond, share = 1 << 30, 20
	cost := time.Duration(float64(procfs.Resident(c.Subject.PID)) / walkedInASecond * float64(time.Second))
	if c.Subject.IsForked && time.Since(c.Subject.Began) < share*cost || !c.takeWithEarlierBlocks(occasion) {
		c.take(occasion)
		c.wantsRetake = occasion
	}
	c.isOver = true
}

// takeWithEarlierBlocks asks glibc's structures for the blocks from before an attach or a fork. While the process runs, they may not add up.
func (c *Censuses) takeWithEarlierBlocks(occasion string) bool {
	if c.HasOnlyGlibc == nil || !c.HasOnlyGlibc() || !c.Subject.Coverage().LacksOnlyEarlierBlocks() {
		return false
	}
	found, err := unrecorded.Find(procfs.WithMemory(c.Subject.PID), c.Subject.Arch.WordSize, c.Heap)
	if err != nil {
		return false
	}
	defer found.Close()
	return c.takeKnowing(occasion, found.Blocks)
}

// RetakeLast is for a process that stands still. It replaces a last census that lacked the earlier blocks.
func (c *Censuses) RetakeLast() {
	if c.wantsRetake != "" && c.takeWithEarlierBlocks(c.wantsRetake) {
		c.wantsRetake = ""
	}
}

// TakeOnly takes the one census of a process whose heap is empty, given all of its blocks.
func (c *Censuses) TakeOnly(blocks []pages.Span) {
	c.isOver = c.isOver || c.takeKnowing("stop", blocks)
	c.drifting = nil // nothing tells what it does meanwhile
}

// take reports whether there is a new census.
func (c *Censuses) take(occasion string) bool { return !c.isOver && c.takeKnowing(occasion, nil) }

// takeKnowing takes the blocks that the heap lacks, or nil.
func (c *Censuses) takeKnowing(occasion string, found []pages.Span) bool {
	c.measureDrift()
	began := time.Now()
	defer func() { c.schedule.charge(time.Since(began)) }()
	pid := procfs.WithMemory(c.Subject.PID)
	covered := c.Subject.Coverage()
	if !covered.LacksOnlyEarlierBlocks() {
		c.earlier = nil
	}
	process := census.Process{
		PID:             pid,
		Heap:            c.Heap,
		HasUnseenBlocks: covered.HasUnknownBlocks() || covered.Has(coverage.SomeMappings),
		Earlier:         c.earlier,
		ClientMemory:    slices.Collect(maps.Keys(c.clientMemory)),
		Mappers:         c.mappers,
	}
	heap, _ := c.Heap.Totals(stats.Malloc)
	if found != nil {
		process.Unrecorded, process.HasUnseenBlocks, process.Earlier = found, false, nil
		for _, b := range found {
			heap.LiveBytes += b.End - b.Start
		}
	}
	taken, err := census.Take(process)
	if c.Subject.Gone() {
		return false
	}
	if errors.Is(err, fs.ErrPermission) {
		c.isOver = true
		c.Subject.Notef("%s has no census of its resident memory: %v", c.Subject, err)
	}
	if err != nil {
		return false
	}
	taken.ElapsedNs = uint64(c.Subject.Elapsed())
	taken.Occasion = occasion
	taken.LiveHeapBytes = heap.LiveBytes
	c.keep(taken)
	return true
}

func (c *Censuses) keep(taken *pb.Census) {
	c.latest, c.schedule.latestRSS = taken, taken.TotalBytes
	if ownBytes(taken) >= ownBytes(c.largest) {
		c.largest = taken
	}
	c.schedule.largestRSS = ownBytes(c.largest) + taken.ProfilerBytes
	c.drifting = taken
	c.turnoverBefore = c.turnover()
}

// ownBytes leaves out our pages, which come and go with the tally. It takes nil.
func ownBytes(taken *pb.Census) uint64 { return taken.GetTotalBytes() - taken.GetProfilerBytes() }

// turnover counts the bytes that have been allocated, and again those that have been released.
func (c *Censuses) turnover() (bytes uint64) {
	for _, kind := range []stats.Type{stats.Malloc, stats.Mmap} {
		totals, _ := c.Heap.Totals(kind)
		bytes += 2*totals.AllocatedBytes - totals.LiveBytes
	}
	return bytes
}

// measureDrift follows a drain, which has brought what the process did during a census.
func (c *Censuses) measureDrift() {
	if c.drifting != nil {
		c.drifting.DriftBytes = min(c.turnover()-c.turnoverBefore, c.drifting.TotalBytes)
		c.drifting = nil
	}
}

// Describe gives the censuses that matter, oldest first. It holds back one whose drift is not known yet.
func (c *Censuses) Describe(status *writer.Status) {
	all := append([]*pb.Census{c.largest, c.latest}, c.ofMarks...)
	all = slices.DeleteFunc(all, func(taken *pb.Census) bool { return taken == nil || taken == c.drifting })
	slices.SortFunc(all, func(a, b *pb.Census) int { return cmp.Compare(a.ElapsedNs, b.ElapsedNs) })
	status.Censuses = slices.Compact(all)
}

// Written implements feature.Feature.
func (c *Censuses) Written(status *writer.Status) {
	c.ofMarks = slices.DeleteFunc(c.ofMarks, func(taken *pb.Census) bool { return slices.Contains(status.Censuses, taken) })
}
