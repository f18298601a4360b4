package glibcheap

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"

	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/pages"
)

// Freed chunks wait in lists that begin in an arena's fast bins, or in a thread's cache. That is itself a
// block, with a count and a list for each size. It is known by its shape, so it is found even if its thread is gone.

// A cacheLayout is that of struct tcache_perthread_struct.
type cacheLayout struct {
	bins, countBytes uint64
	countsRoom       bool // a count is of the places that are left
}

var cacheLayouts = []cacheLayout{
	{64, 1, false}, // from 2.26
	{64, 2, false}, // from 2.30
	{76, 2, true},  // from 2.42
}

const (
	smallBins   = 64 // each is for one size
	newestKnown = 43
)

// dropCached takes out of the blocks those that are free, and the caches.
func (r *reading) dropCached(arenas []arena) error {
	r.isCached = make([]bool, len(r.Blocks))
	for _, a := range arenas {
		if err := r.markFastBins(a); err != nil {
			return err
		}
	}
	hasCache := false
	for i, block := range r.Blocks {
		for _, layout := range cacheLayouts {
			spare := block.End - block.Start - layout.bins*(layout.countBytes+r.word)
			if spare < 4*r.word && !r.isCached[i] && r.markCache(block.Start, layout) {
				r.isCached[i], hasCache = true, true
			}
		}
	}
	if !hasCache {
		if release := r.release(); release > newestKnown {
			return fmt.Errorf("the threads' caches of glibc 2.%d are not recognised", release)
		}
	}
	kept := r.Blocks[:0]
	for i, block := range r.Blocks {
		if !r.isCached[i] {
			kept = append(kept, block)
		}
	}
	r.Blocks = kept
	return nil
}

func (r *reading) markFastBins(a arena) error {
	if a.top-a.start < fastBins*r.word {
		return nil
	}
	overhead := 2 * r.word
	for bin := range uint64(fastBins) {
		head := r.at(a.top - (fastBins-bin)*r.word)
		if _, isWhole := r.markList(head, overhead, (bin+2)*overhead); !isWhole {
			return fmt.Errorf("the arena at %#x: its fast bin %d leads to no chunk of that size", a.start, bin)
		}
	}
	return nil
}

// markCache marks nothing unless a block is a cache with something in it.
func (r *reading) markCache(cache uint64, layout cacheLayout) bool {
	var members []int
	odd := map[uint64]int{} // how many bins are off their counts by each amount
	for bin := range layout.bins {
		size := (bin + 2) * 2 * r.word
		if bin >= smallBins {
			size = 0
		}
		count := r.bytesAt(cache+bin*layout.countBytes, layout.countBytes)
		list, isWhole := r.markList(r.at(cache+layout.bins*layout.countBytes+bin*r.word), 0, size)
		members = append(members, list...)
		if !isWhole {
			odd = nil
			break
		}
		if layout.countsRoom {
			odd[count+uint64(len(list))]++
		} else {
			odd[count-uint64(len(list))]++
		}
	}
	for difference, bins := range odd {
		// A thread may have been stopped between changing one list and its count.
		if isUsual := uint64(bins) >= layout.bins-1; isUsual && (difference != 0) == layout.countsRoom && (len(members) > 0 || layout.countsRoom) {
			return true
		}
	}
	for _, block := range members {
		r.isCached[block] = false
	}
	return false
}

// markList marks the blocks of a list whose pointers lie some bytes before them. A size of 0 allows any.
func (r *reading) markList(head, before, size uint64) (members []int, isWhole bool) {
	for pointer := head; pointer != 0; {
		i, isBlock := r.blockAt(pointer + before)
		if !isBlock || r.isCached[i] || size != 0 && r.chunkSize(r.Blocks[i]) != size {
			return members, false
		}
		r.isCached[i], members = true, append(members, i)
		// From 2.32 a pointer is mixed with its own address.
		stored := r.at(r.Blocks[i].Start)
		pointer = stored ^ r.Blocks[i].Start>>12
		if _, isBlock := r.blockAt(pointer + before); pointer != 0 && !isBlock {
			pointer = stored
		}
	}
	return members, true
}

var versionName = regexp.MustCompile(`GLIBC_2\.(\d{1,3})\x00`)

// release returns the newest that the C library names in its symbols, or 0.
func (r *reading) release() (newest int) {
	const dynamicTables = 1 << 20
	i := slices.IndexFunc(r.Regions, func(region pages.Region) bool { return libraries.IsLibc(region.Path) })
	if i < 0 {
		return 0
	}
	first := &r.Regions[i]
	text, _ := io.ReadAll(io.NewSectionReader(r.Memory, int64(first.Start), int64(min(first.End-first.Start, dynamicTables))))
	for _, match := range versionName.FindAllSubmatch(text, -1) {
		number, _ := strconv.Atoi(string(match[1]))
		newest = max(newest, number)
	}
	return newest
}
