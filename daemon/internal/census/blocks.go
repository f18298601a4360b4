package census

import (
	"nativehook/internal/linux/pages"
	"nativehook/stats"
)

// This file lays the live blocks over the resident pages.

// addressBits leaves out the top byte, in which an allocator on arm64 may keep a tag.
const addressBits = 1<<56 - 1

func spanOf(b stats.Block) pages.Span {
	start := b.Addr & addressBits
	return pages.Span{Start: start, End: start + min(b.Size, addressBits)}
}

// live yields the blocks and the mappings.
func (p Process) live(yield func(stats.Block) bool) {
	for _, b := range p.Unrecorded {
		if !yield(stats.Block{Type: stats.Malloc, Addr: b.Start, Size: b.End - b.Start}) {
			return
		}
	}
	p.Heap.Live()(yield)
}

// heapBlocks yields where the live heap blocks are.
func (p Process) heapBlocks(yield func(pages.Span) bool) {
	for b := range p.live {
		if b.Type == stats.Malloc && !yield(spanOf(b)) {
			return
		}
	}
}

// inBatches passes the live blocks and mappings to visit, with their pages in the processor's cache.
func (c *count) inBatches(visit func([]stats.Block)) {
	batch := make([]stats.Block, 0, 512)
	flush := func() {
		c.pages.fetch(batch)
		visit(batch)
		batch = batch[:0]
	}
	for b := range c.process.live {
		batch = append(batch, b)
		if len(batch) == cap(batch) {
			flush()
		}
	}
	flush()
}

// placeBlocks counts the resident bytes of each block. It also collects the mappings.
func (c *count) placeBlocks(batch []stats.Block) {
	for _, b := range batch {
		switch b.Type {
		case stats.Malloc:
			c.shares[b.Site].resident += c.placeBlock(spanOf(b))
		case stats.Mmap, stats.FileMap:
			c.mappings = append(c.mappings, liveMapping{Block: b})
		}
	}
}

func (c *count) placeBlock(block pages.Span) (resident uint64) {
	size := c.pages.size
	if c.pages.isOnOnePage(block) { // as nearly all are
		return c.pages.at(block.Start).hold(block.End-block.Start, size)
	}
	for start, p := range c.pages.within(block) {
		resident += p.hold(min(block.End, start+size)-max(block.Start, start), size)
	}
	return resident
}

// hold puts part of a block on a page, and returns how many of its bytes are resident there.
func (p *page) hold(bytes, pageSize uint64) uint64 {
	if p.age == absent {
		return 0
	}
	bytes = min(bytes, pageSize-uint64(p.used)) // a client that lies can make blocks overlap
	p.class = Pinned
	p.used += uint32(bytes)
	p.blocks++
	return bytes
}

// sharePinned charges the rest of each page, evenly, to the blocks on it. Only a block's first and last page can have a rest.
// It uses the pages' counts up, so it comes last.
func (c *count) sharePinned(batch []stats.Block) {
	size := c.pages.size
	for _, b := range batch {
		if b.Type != stats.Malloc {
			continue
		}
		block := spanOf(b)
		pinned := c.pages.at(block.Start).takeShare(size)
		if !c.pages.isOnOnePage(block) {
			pinned += c.pages.at(block.End - 1).takeShare(size)
		}
		c.shares[b.Site].pinned += pinned
	}
}

// takeShare returns one block's part of the rest. The parts add up exactly, since each is taken from what is left.
func (p *page) takeShare(pageSize uint64) uint64 {
	if p.blocks == 0 || p.age == usedEarlier {
		return 0
	}
	share := (uint32(pageSize) - p.used) / uint32(p.blocks)
	p.used += share
	p.blocks--
	return uint64(share)
}
