package census

import (
	"sort"

	"nativehook/internal/linux/pages"
	"nativehook/stats"
)

// This file tells the program's own mappings from those in which an allocator keeps its heap.

// judgeMappings takes a mapping for an allocator's if the code that made it has ever made one that held a block.
func (c *count) judgeMappings() {
	mappers := c.process.Mappers
	for i := range c.mappings {
		if m := &c.mappings[i]; !mappers.IsAllocators(m.Site) && c.holdsBlocks(m.Block) {
			mappers.HeldBlock(m.Site)
			m.class = AllocatorFree // even if its code is not known
		}
	}
	for i := range c.mappings {
		m := &c.mappings[i]
		if mappers.IsAllocators(m.Site) {
			m.class = AllocatorFree
		} else if m.class == unclaimed && m.Type == stats.Mmap {
			m.class = Mapping
		}
	}
}

func (c *count) holdsBlocks(mapping stats.Block) bool {
	for _, p := range c.pages.within(spanOf(mapping)) {
		if p.class == Pinned {
			return true
		}
	}
	return false
}

// claimMappings leaves a file's mapping unclaimed, since its region says whether it is shared.
func (c *count) claimMappings(regions []pages.Region) {
	for _, m := range c.mappings {
		if m.class == Mapping && isStack(regions, m.Addr) {
			m.class = Stack
		}
		resident := c.pages.claim(spanOf(m.Block), m.class)
		if m.class != AllocatorFree {
			c.shares[m.Site].resident += resident
		}
	}
}

// isStack is for the stock client, which sees the C library map a thread's stack.
func isStack(regions []pages.Region, address uint64) bool {
	i := sort.Search(len(regions), func(i int) bool { return regions[i].End > address })
	for _, r := range regions[i:min(i+2, len(regions))] { // its guard may come first
		if hasPrefix(r.Path, "[anon:stack") {
			return r.Start-r.GuardBytes <= address
		}
	}
	return false
}

// mappingOver returns the one live mapping that covers a region. If there is none, the result is unclaimed.
func (c *count) mappingOver(r *pages.Region) liveMapping {
	i := sort.Search(len(c.mappings), func(i int) bool { return c.mappings[i].Addr > r.Start }) - 1
	if i < 0 || spanOf(c.mappings[i].Block).End+c.pages.size <= r.End {
		return liveMapping{}
	}
	return c.mappings[i]
}
