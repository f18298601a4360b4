package stats

import (
	"slices"
	"time"

	"nativehook/internal/event"
)

// The stock client logs a free after the call, so another thread's allocation at
// that address can overtake it. The old block is then released at once, and the
// address is owed one free, which will release nothing.
//
// A debt is false when that free was dropped or never reported, and would swallow
// a real one. So the thread that made the new block never pays it, and it lapses.
const debtLife = int64(time.Second)

type debt struct {
	count uint64
	time  int64 // of the allocation that overtook
}

// A mappingDebt is owed the munmap of exactly one older mapping.
type mappingDebt struct {
	release
	tid  uint32
	time int64
}

// maxMappingDebts bounds the list: each MAP_FIXED over a mapping adds a false debt.
const maxMappingDebts = 64

type debts struct {
	blocks   map[uint64]debt
	mappings []mappingDebt
}

func (d *debts) owe(addr uint64, time int64) {
	d.blocks[addr] = debt{d.blocks[addr].count + 1, time}
}

// paysDebt reports whether this free is a late one.
func (h *Heap) paysDebt(ev *event.Event) bool {
	d, owed := h.debts.blocks[ev.Addr]
	switch {
	case !owed:
		return false
	case ev.Time > d.time+debtLife:
		h.Health.LapsedFrees += d.count
		delete(h.debts.blocks, ev.Addr)
		return false
	case ev.Early && (ev.Time == 0 || ev.Time > d.time):
		return false
	}
	if i := h.heap.find(ev.Addr); h.heap.slots[i].addr != 0 && h.threads.all[h.heap.at(i).thread].TID == ev.TID {
		return false
	}
	if d.count--; d.count == 0 {
		delete(h.debts.blocks, ev.Addr)
	} else {
		h.debts.blocks[ev.Addr] = d
	}
	return true
}

func (h *Heap) lapseDebts(now int64) {
	for addr, d := range h.debts.blocks {
		if now > d.time+debtLife {
			h.Health.LapsedFrees += d.count
			delete(h.debts.blocks, addr)
		}
	}
}

// oweMunmaps notes the live mappings that a new one lies over.
func (h *Heap) oweMunmaps(ev *event.Event) {
	for p := range h.mappings.within(ev.Addr, ev.Addr+ev.Size) {
		if len(h.debts.mappings) == maxMappingDebts {
			h.debts.mappings = slices.Delete(h.debts.mappings, 0, 1)
		}
		h.debts.mappings = append(h.debts.mappings, mappingDebt{release{p.of.addr, p.of.size, h.mappings.made}, ev.TID, ev.Time})
	}
}

// madeBefore returns the first mapping that a munmap must leave alone: the one
// that overtook it if it is late, and otherwise none.
func (h *Heap) madeBefore(ev *event.Event) uint64 {
	i := slices.IndexFunc(h.debts.mappings, func(d mappingDebt) bool {
		return d.addr == ev.Addr && d.size == ev.Size && d.tid != ev.TID &&
			ev.Time <= d.time+debtLife && (!ev.Early || ev.Time <= d.time)
	})
	if i < 0 {
		return h.mappings.made + 1
	}
	before := h.debts.mappings[i].before
	h.debts.mappings = slices.Delete(h.debts.mappings, i, i+1)
	h.Health.ReplacedBlocks++
	return before
}
