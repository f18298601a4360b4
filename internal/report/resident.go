package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"nativehook/internal/coverage"
	"nativehook/internal/profile"
)

// classes describes each class of resident memory.
var classes = [profile.Classes]struct{ key, title string }{
	profile.LiveBlocks:    {"heap_bytes", "live blocks"},
	profile.Pinned:        {"pinned_bytes", "pinned by live blocks"},
	profile.AllocatorFree: {"allocator_free_bytes", "free in the allocator"},
	profile.EarlierHeap:   {"earlier_heap_bytes", "heap that was not seen"},
	profile.OwnMappings:   {"mapping_bytes", "own mappings"},
	profile.Stacks:        {"stack_bytes", "stacks"},
	profile.Data:          {"data_bytes", "global data"},
	profile.MappedFiles:   {"file_bytes", "code and files"},
	profile.Profiler:      {"profiler_bytes", "nativehook"},
	profile.Other:         {"other_bytes", "other"},
}

// remedies say how each allocator is made to give free pages back.
var remedies = map[string]string{
	"glibc":    "call malloc_trim(0) after freeing much; with many threads, also try MALLOC_ARENA_MAX=2",
	"jemalloc": "set MALLOC_CONF=background_thread:true,dirty_decay_ms:1000, or call mallctl(\"arena.4096.purge\")",
	"tcmalloc": "call MallocExtension_ReleaseFreeMemory() after freeing much, or raise TCMALLOC_RELEASE_RATE",
	"mimalloc": "call mi_collect(true) after freeing much",
	"musl":     "it has no setting for this, and frees a group of blocks only as a whole",
}

// worthExplaining is the least difference between the heap and the resident size that leads a report.
const worthExplaining = 16 << 20

// isFarFromHeap is true if the heap's figures would mislead about a census, in either direction.
func isFarFromHeap(c *profile.Census) bool {
	smaller, larger := min(c.Own(), c.LiveHeap), max(c.Own(), c.LiveHeap)
	return larger-smaller > max(worthExplaining, smaller/2)
}

// A censusReader says what a census means.
type censusReader struct{ *Report }

// leads reports whether a census is worth the first place in a report that did not ask for it.
func (r censusReader) leads(process *profile.Process, c *profile.Census) bool {
	return !r.Compared && isFarFromHeap(c) && !r.isTeardown(process, c)
}

// isTeardown reports that a census differs from the heap mostly by what the program has just freed, on its way to freeing all and exiting.
func (r censusReader) isTeardown(process *profile.Process, c *profile.Census) bool {
	free, exit := c.Bytes[profile.AllocatorFree], process.Resident
	late := max(time.Second, (exit.Time-process.Started)/10)
	wasHeldLate := slices.ContainsFunc(process.Timeline, func(m profile.Moment) bool {
		return exit.Time-m.Time < late && m.Highest[profile.Heap] >= c.LiveHeap+free/2
	})
	if exit.Occasion != "exit" || free < (c.Own()-c.LiveHeap)/2 || !wasHeldLate {
		return false
	}
	return !slices.ContainsFunc(r.Sites, func(site profile.Site) bool {
		isLeft := r.Processes[site.Process] == process && site.Type == profile.Malloc && site.LeakedAllocations > 0
		return isLeft && !r.blame.origins.inStandardLibrary(r.Nodes[site.Node].Frame)
	})
}

// censusesToShow returns the census that explains a process, after its largest if that is much larger.
func (r censusReader) censusesToShow(process *profile.Process) []*profile.Census {
	explained, peak := process.Explained(), process.ResidentAtPeak
	if !r.Compared && peak.Own()-explained.Own() > max(worthExplaining/4, explained.Own()/4) {
		return []*profile.Census{peak, explained}
	}
	return []*profile.Census{explained}
}

// describeCensus says when a census was taken.
func (r censusReader) describeCensus(process *profile.Process, c *profile.Census) string {
	switch {
	case r.Compared:
		return "at the last census"
	case c != process.Resident && c == process.Explained():
		_, length := process.Longest()
		return "for the " + duration(length) + " that it stood longest"
	case c != process.Resident || r.ToMark == profile.AtPeak && c.Occasion != "mark":
		return "at the largest census, after " + duration(c.Time)
	case c.Occasion == "exit" || c.Occasion == "stop":
		return "at the " + c.Occasion
	}
	return "at the last census, after " + duration(c.Time)
}

// rankedClasses returns the classes that have anything, the largest first.
func rankedClasses(c *profile.Census) (ranked []profile.Class) {
	for class := range profile.Classes {
		if c.Bytes[class] != 0 {
			ranked = append(ranked, class)
		}
	}
	magnitude := func(class profile.Class) int64 { return max(c.Bytes[class], -c.Bytes[class]) }
	slices.SortStableFunc(ranked, func(a, b profile.Class) int { return cmp.Compare(magnitude(b), magnitude(a)) })
	return ranked
}

// findings says in sentences where most of a census is, and what would make it less.
func (r censusReader) findings(process *profile.Process, c *profile.Census) (sentences []string) {
	if r.Compared {
		return nil
	}
	for _, class := range rankedClasses(c) {
		if c.Bytes[class] >= c.Total/8 {
			sentences = append(sentences, size(c.Bytes[class])+" "+r.finding(process, c, class))
		}
	}
	untouched := c.LiveHeap - c.Bytes[profile.LiveBlocks]
	if c.Limited == "" && !r.Estimated && untouched > max(worthExplaining, c.LiveHeap/4) {
		sentences = append(sentences, size(untouched)+" of live blocks is not resident: it was never touched, or is swapped out")
	}
	for _, extra := range []struct {
		bytes   int64
		meaning string
	}{
		{c.LazyFree, "of this was given up with MADV_FREE, so the kernel takes it when it needs to"},
		{c.Swap, "more is in swap"},
		{c.HugeTLB, "more is in reserved huge pages, which the resident size leaves out"},
		{c.Drift, "was allocated or freed during the census, so a class can be off by that much"},
	} {
		if extra.bytes > c.Total/20 {
			sentences = append(sentences, size(extra.bytes)+" "+extra.meaning)
		}
	}
	if c.Limited != "" {
		sentences = append(sentences, "The heap could not be split into its classes: "+c.Limited)
	}
	return sentences
}

// finding returns the rest of a sentence that begins with a class's size.
func (r censusReader) finding(process *profile.Process, c *profile.Census, class profile.Class) string {
	switch class {
	case profile.LiveBlocks:
		return "is live blocks" + r.mostFrom(c, class, profile.Malloc) + " (--by resident)"
	case profile.Pinned:
		return r.pinnedFinding(c)
	case profile.AllocatorFree:
		return "is free inside the allocator" + r.remedyFor(process, c)
	case profile.EarlierHeap:
		return "is heap that cannot be split, since " + whyUnseen(process)
	case profile.OwnMappings:
		return "is the program's own mappings" + r.mostFrom(c, class, profile.Mmap) + " (--memory mappings --by resident)"
	case profile.Stacks:
		return "is threads' stacks; a stack stays as large as its deepest call made it, and after its thread's end until that is joined"
	case profile.Data:
		return "is the global variables of the program and its libraries"
	case profile.MappedFiles:
		return "is code and mapped files, which other processes can share and the kernel can drop"
	case profile.Profiler:
		return "is nativehook's own, and is not there when the program runs alone"
	}
	return "is in no class that is known"
}

// remedyFor advises nothing for memory that was in use until the process cleaned up for its exit.
func (r censusReader) remedyFor(process *profile.Process, c *profile.Census) string {
	longest, _ := process.Longest()
	wasFreedAtExit := c.Occasion == "exit" && longest.Bytes[profile.AllocatorFree] < c.Bytes[profile.AllocatorFree]/2 && longest.Own() >= c.Own()/2
	if wasFreedAtExit || r.isTeardown(process, c) {
		return "; it was in use until the end"
	}
	name, _, _ := strings.Cut(process.Allocator, " ")
	if remedies[name] == "" {
		return "; look for its setting that gives free pages back to the system"
	}
	return fmt.Sprintf(" (%s); %s", name, remedies[name])
}

func whyUnseen(process *profile.Process) string {
	switch covered := process.Coverage; {
	case covered.Has(coverage.Sampled, coverage.SomeBlocks, coverage.SomeMappings):
		return "some blocks were never seen; record with no sampling or filter"
	case covered.Has(coverage.Earlier):
		return "it was in use before the recording began; record the program from its start"
	case covered.Has(coverage.Inherited):
		return "it came from the parent at the fork, whose own census splits it"
	}
	return "some blocks were never seen"
}

// An ownLine is the shares of the stacks that have one own frame.
type ownLine struct {
	name string
	profile.Share
}

// largestOwnLine sums the shares of one type of site by their own frames.
func (r censusReader) largestOwnLine(c *profile.Census, kind profile.Type, weight func(profile.Share) int64) (largest ownLine) {
	const mostShares = 2000 // naming all would read the DWARF of every stack
	shares := slices.DeleteFunc(slices.Clone(c.Shares), func(s profile.Share) bool { return r.Sites[s.Site].Type != kind })
	slices.SortStableFunc(shares, func(a, b profile.Share) int { return cmp.Compare(weight(b), weight(a)) })
	sums := map[string]profile.Share{}
	for _, share := range shares[:min(len(shares), mostShares)] {
		own := r.blame.ownCall(r.Sites[share.Site].Node)
		name := r.blame.nameOf(own)
		if own.Source != "" {
			name += " (" + fileAndLine(own) + ")"
		}
		sum := profile.Share{Resident: sums[name].Resident + share.Resident, Pinned: sums[name].Pinned + share.Pinned}
		sums[name] = sum
		if weight(sum) > weight(largest.Share) {
			largest = ownLine{name, sum}
		}
	}
	return largest
}

func isNearlyAll(part, whole int64) bool { return part >= whole-whole/50 }

func (r censusReader) mostFrom(c *profile.Census, class profile.Class, kind profile.Type) string {
	line := r.largestOwnLine(c, kind, func(s profile.Share) int64 { return s.Resident })
	if line.name == "" {
		return ""
	}
	if isNearlyAll(line.Resident, c.Bytes[class]) {
		return " from " + line.name
	}
	return fmt.Sprintf(", %s of it from %s", size(line.Resident), line.name)
}

func (r censusReader) pinnedFinding(c *profile.Census) string {
	const advice = "; free those too, or give blocks that live long a pool of their own (--by pinned)"
	line := r.largestOwnLine(c, profile.Malloc, func(s profile.Share) int64 { return s.Pinned })
	switch {
	case line.name == "":
		return "is unused, on pages that live blocks keep resident"
	case isNearlyAll(line.Pinned, c.Bytes[profile.Pinned]):
		return fmt.Sprintf("is kept resident by %s of blocks from %s%s", size(line.Resident), line.name, advice)
	}
	return fmt.Sprintf("is kept resident by scattered blocks, %s of it by %s of blocks from %s%s", size(line.Pinned), size(line.Resident), line.name, advice)
}
