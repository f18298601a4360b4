package profile

import (
	"cmp"
	"slices"
	"time"
)

const (
	worthTelling = 4 << 20
	// A state that is gone sooner was only passed through, and a census has met it by chance.
	shortestStanding = 50 * time.Millisecond
)

// A standing is a time in which a process's censuses said much the same.
type standing struct {
	first, last *Census
	length      time.Duration
}

// HasPinned reports whether pinned bytes are known, at least on the pages that were first used in the recording.
func (c *Census) HasPinned() bool {
	return c.Limited == "" && (c.Bytes[EarlierHeap] == 0 || c.Bytes[Pinned] != 0)
}

// differsMuch is true if more than a part of one census would have to move to make it the other.
func (c *Census) differsMuch(other *Census, part int64) bool {
	var difference int64
	for class, bytes := range c.Bytes {
		if Class(class) != Profiler {
			difference += max(bytes-other.Bytes[class], other.Bytes[class]-bytes)
		}
	}
	return difference > max(worthTelling, max(c.Total, other.Total)/part)
}

// hasHeapNear reports whether the census could have been taken with so much live.
func (c *Census) hasHeapNear(live int64) bool {
	return max(live-c.LiveHeap, c.LiveHeap-live) <= max(worthTelling, c.Total/10)
}

// divideTime shares the time between two censuses by which of them the heap was near. Some may be neither's.
func divideTime(earlier, later *Census, timeline []Moment) (ofEarlier, ofLater time.Duration) {
	since, live := earlier.Time, earlier.LiveHeap
	holdUntil := func(end time.Duration) {
		if earlier.hasHeapNear(live) {
			ofEarlier += end - since
		} else if later.hasHeapNear(live) {
			ofLater += end - since
		}
	}
	first, _ := slices.BinarySearchFunc(timeline, since, func(m Moment, t time.Duration) int { return cmp.Compare(m.Time, t) })
	for i := first; i < len(timeline) && timeline[i].Time < later.Time; i++ {
		holdUntil(timeline[i].Time)
		since, live = timeline[i].Time, timeline[i].Live[Heap]
	}
	holdUntil(later.Time)
	return ofEarlier, ofLater
}

// stand takes the censuses in order of time. One that the process has outgrown by the next gains no time.
func (r *Residence) stand(c *Census, timeline []Moment) {
	next := standing{first: c, last: c}
	if first := r.standing.first; first != nil {
		var held time.Duration
		held, next.length = divideTime(r.standing.last, c, timeline)
		if c.Own() < first.Own()+max(worthTelling, first.Own()/4) {
			r.standing.length += held
		}
		if !c.differsMuch(first, 5) {
			next.first = first
			next.length += r.standing.length
		}
	}
	for _, s := range []standing{r.standing, next} {
		if s.length >= max(r.longest.length, shortestStanding) {
			r.longest = s
		}
	}
	r.standing = next
}

// Longest returns the census that stood longest, and for how long. It is nil without any.
func (r *Residence) Longest() (*Census, time.Duration) {
	if r.longest.last == nil {
		return r.Resident, 0
	}
	return r.longest.last, r.longest.length
}

// Explained returns the census that matters. That is the last, unless the process had cleaned up for
// its exit by then: what it held while it worked is then in the one that stood longest.
func (r *Residence) Explained() *Census {
	last := r.Resident
	if last == nil || last.Occasion != "exit" {
		return last
	}
	inUse := func(c *Census) int64 { return c.Bytes[LiveBlocks] + c.Bytes[Pinned] + c.Bytes[OwnMappings] }
	longest, _ := r.Longest()
	if inUse(longest) > 2*inUse(last) && longest.differsMuch(last, 4) {
		return longest
	}
	return last
}

// EndAtPeak makes the largest census the last.
func (r *Residence) EndAtPeak() { r.Resident, r.longest = r.ResidentAtPeak, standing{} }
