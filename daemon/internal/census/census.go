// Package census accounts for every resident byte of a process. It joins the kernel's page
// tables with the blocks and mappings that are live, and so needs to know nothing of the allocator.
//
// Each byte of a region's RSS goes to exactly one Class, so the classes add up to the kernel's figure.
package census

import (
	"cmp"
	"fmt"
	"os"

	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/pages"
	"nativehook/stats"
)

// A Class is what a resident byte is used for.
type Class uint8

// The classes.
const (
	unclaimed     Class = iota
	Heap                // of live blocks
	Pinned              // the rest of a page that holds part of a live block
	AllocatorFree       // the allocator's pages with no live block
	EarlierHeap         // the two above, where some blocks were never seen
	Mapping             // the program's own anonymous and shared mappings
	Stack
	Data // modules' writable data and bss
	File // code, and other mapped files
	Profiler
	Other
	classes
)

// A share is what one site's blocks or mappings hold.
type share struct{ resident, pinned uint64 }

// A Process is what is known of one, apart from what the kernel says.
type Process struct {
	PID  int
	Heap *stats.Heap
	// Unrecorded, unless nil, are all the blocks that glibc has handed out and the heap lacks. No site has their shares.
	Unrecorded []pages.Span
	// HasUnseenBlocks says that some blocks are unknown, as after an attach or with sampling.
	HasUnseenBlocks bool
	// Earlier, unless nil, says that those lie only in the memory that it has.
	Earlier *Earlier
	// ClientMemory are anonymous mappings of our client.
	ClientMemory []pages.Span
	Mappers      *Mappers
}

// Take reads the kernel's tables, and joins them with the heap. The process may run meanwhile.
// The result's sites have the heap's ids.
func Take(p Process) (*pb.Census, error) {
	regions, err := pages.Regions(p.PID)
	if err != nil {
		return nil, err
	}
	table, err := pages.OpenTable(p.PID)
	if err != nil {
		return withoutPages(p, regions, err), nil
	}
	defer table.Close()
	table.Needed = p.heapBlocks
	regions = table.SplitAtGuards(regions)
	resident := newResidentPages(uint64(os.Getpagesize()))
	for i := range regions {
		if err := resident.addRegion(&regions[i], table.Resident); err != nil {
			return withoutPages(p, regions, err), nil
		}
	}
	return join(p, regions, resident), nil
}

// withoutPages gives what smaps alone allows.
func withoutPages(p Process, regions []pages.Region, why error) *pb.Census {
	p.HasUnseenBlocks, p.Earlier = true, nil
	c := join(p, regions, newResidentPages(uint64(os.Getpagesize())))
	c.Sites = nil
	c.Limited = []byte(fmt.Sprintf("its page tables cannot be read: %v", why))
	return c
}

// A count is one census under way.
type count struct {
	result   *pb.Census
	bytes    [classes]uint64
	shares   []share // by site
	process  Process
	pages    *residentPages
	mappings []liveMapping // ascending
}

type liveMapping struct {
	stats.Block
	class Class
}

func join(p Process, regions []pages.Region, resident *residentPages) *pb.Census {
	c := &count{result: new(pb.Census), shares: make([]share, p.Heap.SiteCount()+1), process: p, pages: resident}
	c.inBatches(c.placeBlocks)
	c.judgeMappings()
	c.claimMappings(regions)
	for _, span := range p.ClientMemory {
		resident.claim(span, Profiler)
	}
	c.setEarlierApart()
	modules := modulePaths(regions)
	for i := range regions {
		c.addRegion(&regions[i], kindOf(regions, i, modules))
	}
	if p.HasUnseenBlocks && p.Earlier == nil {
		c.bytes[EarlierHeap] += c.bytes[Pinned] + c.bytes[AllocatorFree]
		c.bytes[Pinned], c.bytes[AllocatorFree] = 0, 0
	} else {
		c.inBatches(c.sharePinned)
	}
	return c.message()
}

func (c *count) message() *pb.Census {
	m := c.result
	m.HeapBytes = c.bytes[Heap]
	m.PinnedBytes = c.bytes[Pinned]
	m.AllocatorFreeBytes = c.bytes[AllocatorFree]
	m.EarlierHeapBytes = c.bytes[EarlierHeap]
	m.MappingBytes = c.bytes[Mapping]
	m.StackBytes = c.bytes[Stack]
	m.DataBytes = c.bytes[Data]
	m.FileBytes = c.bytes[File]
	m.ProfilerBytes = c.bytes[Profiler]
	m.OtherBytes = c.bytes[Other]
	m.Sites = new(pb.CensusSites)
	previous := 0
	for site, s := range c.shares {
		if s == (share{}) || site == 0 {
			continue
		}
		m.Sites.SiteDistance = append(m.Sites.SiteDistance, uint32(site-previous))
		m.Sites.ResidentBytes = append(m.Sites.ResidentBytes, s.resident)
		m.Sites.PinnedBytes = append(m.Sites.PinnedBytes, s.pinned)
		previous = site
	}
	return m
}

// addRegion gives out exactly the region's RSS.
func (c *count) addRegion(r *pages.Region, kind regionKind) {
	c.result.TotalBytes += r.RSS
	c.result.PssBytes += r.PSS
	c.result.SwapBytes += r.Swap
	c.result.LazyFreeBytes += r.LazyFree
	c.result.HugeTlbBytes += r.HugeTLB
	if r.RSS == 0 {
		return
	}
	var bytes [classes]uint64
	var counted, earlierUnclaimed uint64
	leading := kind.leading
	for _, p := range c.pages.within(pages.Span{Start: r.Start, End: r.End}) {
		counted += c.pages.size
		if p.class != unclaimed {
			leading = unclaimed
		}
		bytes[Heap] += uint64(p.used)
		switch class, rest := cmp.Or(p.class, leading), c.pages.size-uint64(p.used); {
		case p.age == usedEarlier && (class == Pinned || class == AllocatorFree):
			bytes[EarlierHeap] += rest
		case p.age == usedEarlier && class == unclaimed:
			earlierUnclaimed += rest
		default:
			bytes[class] += rest
		}
	}
	// Some pages may have gone since smaps was read, or lie lost in a vast region, or the page tables are hidden.
	whole := c.mappingOver(r)
	bytes[cmp.Or(whole.class, leading)] += r.RSS - counted
	if whole.class == Mapping {
		c.shares[whole.Site].resident += r.RSS - counted
	}

	owner := kind.owner
	if owner == unclaimed {
		owner = c.ownerOfAnonymous(r, bytes[Heap]+bytes[Pinned] > 0)
	}
	bytes[owner] += bytes[unclaimed]
	if owner == AllocatorFree {
		owner = EarlierHeap
	}
	bytes[owner] += earlierUnclaimed
	written := min(r.Anonymous, bytes[File]) // the kernel cannot drop a private copy of a file's page
	bytes[File] -= written
	if kind.isModule { // what the loader has relocated, and then protected
		bytes[Data] += written
	} else {
		bytes[Mapping] += written
	}
	for class := Heap; class < classes; class++ {
		c.bytes[class] += bytes[class]
	}
}

// ownerOfAnonymous judges memory that no call which we saw has mapped. Nearly all of that is
// the C library's, for its malloc; the rest is the loader's, or from raw system calls.
func (c *count) ownerOfAnonymous(r *pages.Region, holdsBlocks bool) Class {
	switch {
	case c.process.Unrecorded != nil: // glibc's arenas are known by their places, and its other mappings are all blocks
		return Mapping
	case holdsBlocks:
		return AllocatorFree
	case c.process.Earlier != nil && !c.process.Earlier.overlaps(r):
		return Other
	case c.process.HasUnseenBlocks:
		return EarlierHeap
	}
	return Other
}
