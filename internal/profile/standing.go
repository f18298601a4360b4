package profile

import "time"

const worthTelling = 4 << 20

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

// stand takes the censuses in order of time. Each is taken to hold until the next, unless the process has grown meanwhile.
func (r *Residence) stand(c *Census) {
	if first := r.standing.first; first != nil && c.Total < first.Total+max(worthTelling, first.Total/4) {
		r.standing.length = c.Time - r.standing.first.Time
	}
	goesOn := r.standing.first != nil && !c.differsMuch(r.standing.first, 5)
	if goesOn {
		r.standing.last = c
	}
	if r.standing.length > r.longest.length {
		r.longest = r.standing
	}
	if !goesOn {
		r.standing = standing{first: c, last: c}
	}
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
