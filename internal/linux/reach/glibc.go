package reach

import (
	"os"
	"slices"
	"sort"
	"strconv"

	"nativehook/internal/heapgraph"
	"nativehook/internal/linux/procfs"
)

// This file knows glibc's allocator. A chunk begins two words before its block: the size of the
// chunk below if that is free, and its own size, whose lowest bit says that the chunk below is not.

const (
	// smallestMappedChunk is where glibc begins to map a block by itself.
	smallestMappedChunk = 128 << 10
	largestCachedChunk  = 0x410
	// largestHeapHeader is more than comes before a heap's first chunk, even with its arena.
	largestHeapHeader = 4096
)

// arenas returns the memory that glibc cuts its chunks from: the program break, and the heaps of its other arenas.
func (s *scan) arenas() []span {
	var ofBreak []span // which is several regions once it has grown after a fork
	for _, r := range s.regions {
		if r.Path == "[heap]" { // which can include the end of the program's bss
			ofBreak = append(ofBreak, span{max(r.Start, s.firstBreak()), r.End})
		}
	}
	return slices.Concat(s.heaps, newSpanSet(ofBreak))
}

// findHeaps looks for the header of an arena's heap at each aligned address of a written run.
// Reading anywhere else would give the process a page table for each address that is tried.
func (s *scan) findHeaps(r *region, run span) {
	if !r.IsAnonymous() || !r.Writable {
		return
	}
	heapBytes := uint64(64 << 20)
	if s.WordSize == 4 {
		heapBytes = 1 << 20
	}
	for at := (run.start + heapBytes - 1) &^ (heapBytes - 1); at < run.end; at += heapBytes {
		arena := s.wordAt(at, 0)
		previous := s.wordAt(at, 1)
		size := s.wordAt(at, 2)
		usable := s.wordAt(at, 3)
		if arena%heapBytes-1 < 128 && previous%heapBytes == 0 && size-1 < usable && usable <= min(heapBytes, r.End-at) {
			s.heaps = append(s.heaps, span{at, at + usable})
		}
	}
}

func (s *scan) firstBreak() uint64 {
	const startBrk = 47
	fields := procfs.Stat(s.PID)
	if len(fields) <= startBrk {
		return 0
	}
	address, _ := strconv.ParseUint(fields[startBrk], 10, 64)
	return address
}

// isChunkLink reports whether a pointer is to glibc's header for the chunk after a block. Its first word is the
// block's last, so the allocator's lists point into blocks. Blocks that our client did not clear may have such leftovers.
func (s *scan) isChunkLink(address uint64, target heapgraph.Link, inAllocator bool) bool {
	if !inAllocator && !s.HasFoundBlocks {
		return false
	}
	b, word := &s.blocks[target.Block()], s.word64()
	return address > b.Addr && (address-b.Addr)%(2*word) == 0 && address+word >= b.End() && (inAllocator || b.Owner == 0)
}

// walkArenas goes through the chunks, where some blocks are not known. A chunk in use that is no known block stays a root.
func (s *scan) walkArenas(arenas []span) (unused, inDoubt []span) {
	for _, arena := range arenas {
		if len(s.pointersIn(arena)) == 0 {
			continue
		}
		walk := chunkWalk{scan: s, words: wordReader{scan: s}}
		if walk.through(arena) {
			unused = append(unused, newSpanSet(walk.unknown).outside(arena)...)
			inDoubt = append(inDoubt, walk.cached...)
		} else {
			inDoubt = append(inDoubt, arena)
		}
	}
	return unused, inDoubt
}

// pointersIn returns those outside all blocks that lie in some memory.
func (s *scan) pointersIn(memory span) []heapgraph.Root {
	first := sort.Search(len(s.outside), func(i int) bool { return s.outside[i].At >= memory.start })
	rest := s.outside[first:]
	return rest[:sort.Search(len(rest), func(i int) bool { return rest[i].At >= memory.end })]
}

// A chunkWalk lists the chunks that seem to be in use, are no known blocks, and hold pointers.
type chunkWalk struct {
	*scan
	words   wordReader
	unknown []span
	cached  []span // those of them that may be in one of glibc's caches, which keep a free chunk marked as in use
}

// through tries each place where the first chunk may be, since the size of what comes before differs between releases.
func (w *chunkWalk) through(arena span) bool {
	alignment := 2 * w.word64()
	for first := (arena.start + alignment - 1) &^ (alignment - 1); first < min(arena.start+largestHeapHeader, arena.end); first += alignment {
		if w.from(first, arena.end) {
			return true
		}
	}
	return false
}

// from reports whether the chunks that begin at an address lead to the end of their arena. The memory is the process's, so they may not.
func (w *chunkWalk) from(chunk, end uint64) bool {
	const belowInUse, flags = 1, 7
	word := w.word64()
	w.unknown, w.cached = nil, nil
	header := w.words.at(chunk + word)
	if header&belowInUse == 0 {
		return false
	}
	for {
		size := header &^ flags
		if size < 2*word || size%(2*word) != 0 || size > end-chunk {
			return false
		}
		next := chunk + size
		if next+2*word > end {
			return !w.hasBlockIn(span{chunk, end}) // the last chunk is free
		}
		header = w.words.at(next + word)
		if header&^flags == 0 { // a heap that has shrunk, or has been left for another, ends before its mapping does
			return w.isPageEnd(next) && !w.hasBlockIn(span{chunk, end})
		}
		if header&belowInUse == 0 && w.words.at(next) != size {
			return false
		}
		if header&belowInUse != 0 {
			w.addInUse(span{chunk + 2*word, next + word})
		}
		chunk = next
	}
}

// isPageEnd allows for the empty header that closes a heap.
func (w *chunkWalk) isPageEnd(address uint64) bool {
	return -address%uint64(os.Getpagesize()) <= 2*w.word64()
}

func (w *chunkWalk) addInUse(block span) {
	if len(w.pointersIn(block)) == 0 || w.hasBlockIn(block) {
		return
	}
	w.unknown = append(w.unknown, block)
	// From glibc 2.32 a cached chunk begins with the next one's address, mixed with its own.
	link := w.words.at(block.start) ^ block.start>>12
	isLink := link == 0 || link%(2*w.word64()) == 0 && w.regionAt(link) != nil && w.regionAt(block.start>>12^link) == nil
	if block.end-block.start <= largestCachedChunk && isLink {
		w.cached = append(w.cached, block)
	}
}
