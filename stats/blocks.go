package stats

import (
	"math"
	"math/bits"
	"unsafe"

	"nativehook/internal/tables"
)

// A block is a live allocation.
type block struct {
	size   uint64
	site   SiteID
	thread uint32
}

// A slot holds a block in 16 bytes. The few that do not fit have size wide, and
// are in blockTable.wide.
type slot struct {
	addr   uint64 // 0 is empty
	site   SiteID
	size   uint16
	thread uint16
}

const (
	wide      = math.MaxUint16
	slotBytes = int(unsafe.Sizeof(slot{}))
	minSlots  = 1 << 10
)

// blockTable maps addresses to live blocks by linear probing.
type blockTable struct {
	slots []slot
	shift uint8
	room  int // insertions left before it grows
	wide  map[uint64]block
}

// home keeps the blocks of one 256-byte span next to each other: allocators hand
// out neighbours in turn, so they then share cache lines.
func (t *blockTable) home(addr uint64) int {
	return int((addr>>8)*tables.Golden>>(t.shift&63)+addr>>4&15) & (len(t.slots) - 1)
}

func (t *blockTable) after(i int) int { return (i + 1) & (len(t.slots) - 1) }

// find returns the slot that holds addr, or the empty one where it belongs.
func (t *blockTable) find(addr uint64) int {
	i := t.home(addr)
	for a := t.slots[i].addr; a != addr && a != 0; a = t.slots[i].addr {
		i = t.after(i)
	}
	return i
}

func (t *blockTable) at(i int) block {
	s := &t.slots[i]
	if s.size == wide {
		return t.wide[s.addr]
	}
	return block{uint64(s.size), s.site, uint32(s.thread)}
}

// put fills an empty slot.
func (t *blockTable) put(i int, addr uint64, b block) {
	t.slots[i] = slot{addr, b.site, uint16(b.size), uint16(b.thread)}
	t.room--
	if b.size >= wide || b.thread > wide || t.room == 0 {
		t.finishPut(i, b)
	}
}

// finishPut does the rare part of filling a slot: a block that is wide, or a table that is full.
func (t *blockTable) finishPut(i int, b block) {
	if b.size >= wide || b.thread > wide {
		t.slots[i].size = wide
		t.wide[t.slots[i].addr] = b
	}
	if t.room == 0 {
		t.resize(2 * len(t.slots))
	}
}

// replaceAt puts another block of the same size in a slot.
func (t *blockTable) replaceAt(i int, b block) {
	s := &t.slots[i]
	s.thread = uint16(b.thread)
	if s.size == wide || b.thread > wide {
		s.size = wide
		t.wide[s.addr] = b
	}
}

// remove empties a slot, and moves up those that had probed past it.
func (t *blockTable) remove(hole int) {
	slots, mask := t.slots, len(t.slots)-1
	for i := (hole + 1) & mask; slots[i].addr != 0; i = (i + 1) & mask {
		if (i-t.home(slots[i].addr))&mask >= (i-hole)&mask {
			slots[hole], hole = slots[i], i
		}
	}
	slots[hole] = slot{}
	t.room++
}

// resize moves to a larger table. Slots keep their order, so the old pages are
// given back as fast as the new ones fill, and the two never add up.
func (t *blockTable) resize(count int) {
	old := t.slots
	t.slots = tables.New[slot](count)
	t.shift = uint8(64 - bits.TrailingZeros(uint(count)))
	// Small tables are sparse for speed. Large ones stay under 40 bytes a block.
	t.room = count / 16 * 13
	if count < 1<<19 {
		t.room = count / 4
	}
	if t.wide == nil {
		t.wide = map[uint64]block{}
	}
	const chunk = tables.HugePage / slotBytes
	for i, s := range old {
		if s.addr != 0 {
			t.slots[t.find(s.addr)] = s
			t.room--
		}
		if (i+1)%chunk == 0 {
			tables.Release(old[i+1-chunk : i+1])
		}
	}
	tables.Discard(&old)
}
