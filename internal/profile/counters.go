package profile

// Counters are the totals of a site, a thread or a ledger. They are signed so that
// they can also be differences.
type Counters struct {
	Allocations, AllocatedBytes    int64
	LeakedAllocations, LeakedBytes int64 // not freed when the recording ended
	PeakAllocations, PeakBytes     int64 // held when their process's ledger was at its peak
	Temporaries                    int64
	GrowthBytes                    int64 // see Profile.MeasureGrowth

	Samples, Period int64 // CPU samples, which have no other counter, and the sum of their periods

	// At the last census. See Class.
	ResidentBytes, PinnedBytes int64

	// After a leak check, these add up to LeakedBytes.
	LostBytes, IndirectlyLostBytes, ReachableBytes    int64
	UncheckedBytes                                    int64 // that no leak check could judge
	LostBlocks, IndirectlyLostBlocks, ReachableBlocks int64

	DroppedBytes int64 // see Profile.ChargeLost
}

// GrowthWasFreed reports whether most of what was gained had been given back by the end, as a
// cache is at a clean exit.
func (c *Counters) GrowthWasFreed() bool { return c.GrowthBytes > 0 && c.LeakedBytes < c.GrowthBytes/2 }

// Add adds other to c.
func (c *Counters) Add(other Counters) { c.addTimes(1, other) }

// Subtract takes other from c.
func (c *Counters) Subtract(other Counters) { c.addTimes(-1, other) }

func (c *Counters) addTimes(sign int64, other Counters) {
	c.Allocations += sign * other.Allocations
	c.AllocatedBytes += sign * other.AllocatedBytes
	c.LeakedAllocations += sign * other.LeakedAllocations
	c.LeakedBytes += sign * other.LeakedBytes
	c.PeakAllocations += sign * other.PeakAllocations
	c.PeakBytes += sign * other.PeakBytes
	c.Temporaries += sign * other.Temporaries
	c.GrowthBytes += sign * other.GrowthBytes
	c.Samples += sign * other.Samples
	c.Period += sign * other.Period
	c.ResidentBytes += sign * other.ResidentBytes
	c.PinnedBytes += sign * other.PinnedBytes
	c.LostBytes += sign * other.LostBytes
	c.IndirectlyLostBytes += sign * other.IndirectlyLostBytes
	c.ReachableBytes += sign * other.ReachableBytes
	c.DroppedBytes += sign * other.DroppedBytes
	c.UncheckedBytes += sign * other.UncheckedBytes
	c.LostBlocks += sign * other.LostBlocks
	c.IndirectlyLostBlocks += sign * other.IndirectlyLostBlocks
	c.ReachableBlocks += sign * other.ReachableBlocks
}
