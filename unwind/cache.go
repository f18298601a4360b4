package unwind

// A step is what the cache knows about one pc.
type step struct {
	pc uint64 // 0 in an empty slot
	Rule
	exact      bool // part of the key: the pc was looked up as it is
	trampoline bool // the pc is a function's first byte, planted as a return address
	inLink     bool // but for the return address, which is still in the link register, Rule holds
	row        *row // decoded only once a full walk needs it
}

// ruleCache is an open-addressed table of steps, at most half full.
type ruleCache struct {
	slots []step
	used  int
}

const (
	minCacheSlots = 1 << 8
	maxCacheSlots = 1 << 19 // a full cache of this size starts again
)

// slot returns the step for a pc, or the empty slot where it belongs.
func (c *ruleCache) slot(pc uint64, exact bool) *step {
	for i := uint(pc * 0x9e3779b97f4a7c15 >> 40); ; i++ {
		if s := &c.slots[i&uint(len(c.slots)-1)]; s.pc == pc && s.exact == exact || s.pc == 0 {
			return s
		}
	}
}

func (c *ruleCache) add(s step) *step {
	if 2*c.used >= len(c.slots) {
		if len(c.slots) >= maxCacheSlots {
			c.slots = nil
		}
		c.rebuild(2*len(c.slots), func(uint64) bool { return true })
	}
	c.used++
	slot := c.slot(s.pc, s.exact)
	*slot = s
	return slot
}

// drop forgets the steps for a range, and for a return address just past it.
func (c *ruleCache) drop(start, end uint64) {
	c.rebuild(len(c.slots), func(pc uint64) bool { return pc < start || pc > end })
}

func (c *ruleCache) rebuild(size int, keep func(pc uint64) bool) {
	old := c.slots
	c.slots, c.used = make([]step, max(size, minCacheSlots)), 0
	for _, s := range old {
		if s.pc != 0 && keep(s.pc) {
			*c.slot(s.pc, s.exact) = s
			c.used++
		}
	}
}
