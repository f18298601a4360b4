// Package census accounts for every resident byte of a process. It joins the kernel's page
// tables with the blocks and mappings that are live, and so needs to know nothing of the allocator.
//
// Each byte of a region's RSS goes to exactly one Class, so the classes add up to the kernel's figure.
package census

import (
	"cmp"
	"fmt"
	"os"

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

// A Census is the resident memory of one process at one moment.
type Census struct {
	RSS, PSS, Swap    uint64
	LazyFree, HugeTLB uint64 // see pages.Region
	Bytes             [classes]uint64
	// Sites has the share of each site, by its id. It is nil if the page tables could not be read.
	Sites []Share
	// Limited, unless empty, says why the heap is not split into its classes.
	Limited string
}

// A Share is what one site's blocks or mappings hold.
type Share struct{ Resident, Pinned uint64 }

// A Process is what is known of one, apart from what the kernel says.
type Process struct {
	PID  int
	Heap *stats.Heap
	// HasUnseenBlocks says that some blocks are unknown, as after an attach or with sampling.
	HasUnseenBlocks bool
	// ClientMemory are anonymous mappings of our client.
	ClientMemory []pages.Span
	// Mapper returns an id for the code that made a site's mappings, and whether that is known to be an allocator's.
	Mapper func(stats.SiteID) (id uint32, isAllocator bool)
}

// A Taker takes the censuses of one process.
type Taker struct {
	// allocatorMappers are the callers of mmap whose memory has held a heap block.
	allocatorMappers map[uint32]bool
}

// Take reads the kernel's tables, and joins them with the heap. The process may run meanwhile.
func (t *Taker) Take(p Process) (*Census, error) {
	regions, err := pages.Regions(p.PID)
	if err != nil {
		return nil, err
	}
	table, err := pages.OpenTable(p.PID)
	if err != nil {
		return t.withoutPages(p, regions, err), nil
	}
	defer table.Close()
	resident := newResidentPages(uint64(os.Getpagesize()))
	for i := range regions {
		if err := resident.addRegion(&regions[i], table.Resident); err != nil {
			return t.withoutPages(p, regions, err), nil
		}
	}
	return t.join(p, regions, resident), nil
}

// withoutPages gives what smaps alone allows.
func (t *Taker) withoutPages(p Process, regions []pages.Region, why error) *Census {
	p.HasUnseenBlocks = true
	c := t.join(p, regions, newResidentPages(uint64(os.Getpagesize())))
	c.Sites = nil
	c.Limited = fmt.Sprintf("its page tables cannot be read: %v", why)
	return c
}

// A count is one census under way.
type count struct {
	*Census
	process  Process
	pages    *residentPages
	mappings []liveMapping // ascending
}

type liveMapping struct {
	stats.Block
	class Class
}

func (t *Taker) join(p Process, regions []pages.Region, resident *residentPages) *Census {
	c := &count{Census: &Census{Sites: make([]Share, p.Heap.SiteCount()+1)}, process: p, pages: resident}
	c.inBatches(c.placeBlocks)
	t.judgeMappings(c)
	c.claimMappings(regions)
	for _, span := range p.ClientMemory {
		resident.claim(span, Profiler)
	}
	modules := modulePaths(regions)
	for i := range regions {
		c.addRegion(&regions[i], kindOf(regions, i, modules))
	}
	if p.HasUnseenBlocks {
		c.Bytes[EarlierHeap] += c.Bytes[Pinned] + c.Bytes[AllocatorFree]
		c.Bytes[Pinned], c.Bytes[AllocatorFree] = 0, 0
	} else {
		c.inBatches(c.sharePinned)
	}
	return c.Census
}

// addRegion gives out exactly the region's RSS.
func (c *count) addRegion(r *pages.Region, kind regionKind) {
	c.RSS += r.RSS
	c.PSS += r.PSS
	c.Swap += r.Swap
	c.LazyFree += r.LazyFree
	c.HugeTLB += r.HugeTLB
	if r.RSS == 0 {
		return
	}
	var bytes [classes]uint64
	counted := uint64(0)
	leading := kind.leading
	for _, p := range c.pages.within(pages.Span{Start: r.Start, End: r.End}) {
		counted += c.pages.size
		if p.class != unclaimed {
			leading = unclaimed
		}
		bytes[Heap] += uint64(p.used)
		bytes[cmp.Or(p.class, leading)] += c.pages.size - uint64(p.used)
	}
	// Some pages may have gone since smaps was read, or the page tables are hidden.
	rest := cmp.Or(c.classOfWhole(r), leading)
	bytes[rest] += r.RSS - counted

	owner := kind.owner
	if owner == unclaimed {
		owner = c.ownerOfAnonymous(bytes[Heap]+bytes[Pinned] > 0)
	}
	bytes[owner] += bytes[unclaimed]
	if kind.isModule { // what the loader has relocated, and then protected, is data too
		relocated := min(r.Anonymous, bytes[File])
		bytes[File] -= relocated
		bytes[Data] += relocated
	}
	for class := Heap; class < classes; class++ {
		c.Bytes[class] += bytes[class]
	}
}

// ownerOfAnonymous judges memory that no call which we saw has mapped. Nearly all of that is
// the C library's, for its malloc; the rest is the loader's, or from raw system calls.
func (c *count) ownerOfAnonymous(holdsBlocks bool) Class {
	if holdsBlocks || c.process.HasUnseenBlocks {
		return AllocatorFree
	}
	return Other
}
