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
// Only the events themselves say when: the daemon may read them much later.
const (
	debtLife = int64(time.Second)
	// A free that waits for room in the ring can be passed by events from much later.
	// So a debt outlives this many of them, unless its own free's time rules it out.
	debtEvents = 1 << 17
)

type debt struct {
	count uint64
	// Of the allocation that overtook.
	time  int64
	event uint64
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

	// births has the time of each live block, where times order events. A late free is then
	// known even if its own block never was, so that no debt arose.
	births        map[uint64]int64
	clockWentBack bool

	events uint64
	latest int64
}

func (d *debts) owe(addr uint64, time int64) {
	d.blocks[addr] = debt{d.blocks[addr].count + 1, time, d.events}
}

func (d *debts) pay(addr uint64) {
	owed := d.blocks[addr]
	if owed.count <= 1 {
		delete(d.blocks, addr)
		return
	}
	owed.count--
	d.blocks[addr] = owed
}

// follow keeps the time and the order of the events.
func (d *debts) follow(ev *event.Event, t *Thread) {
	d.events++
	d.latest = max(d.latest, ev.Time)
	if !ev.TimeOrders {
		return
	}
	if ev.Time < t.latestTime { // the clock was set back, so earlier times say nothing
		clear(d.births)
		d.clockWentBack = true
	}
	t.latestTime = ev.Time
	if ev.Kind == event.Malloc && ev.Addr != 0 {
		d.births[ev.Addr] = ev.Time
	}
}

func (d *debts) hasLapsed(owed debt) bool {
	return d.latest > owed.time+debtLife && d.events > owed.event+debtEvents
}

// isLate reports whether a free belongs to an older block than the one at its address.
func (h *Heap) isLate(ev *event.Event) bool {
	_, isOwed := h.debts.blocks[ev.Addr]
	isOlder := ev.TimeOrders && ev.Time < h.debts.births[ev.Addr]
	switch {
	case isOlder && !isOwed:
		h.Health.UnknownFrees++
	case isOlder || isOwed && h.paysDebt(ev):
		h.debts.pay(ev.Addr)
	default:
		delete(h.debts.births, ev.Addr)
		return false
	}
	return true
}

// paysDebt judges a free at an address that is owed one.
func (h *Heap) paysDebt(ev *event.Event) bool {
	owed := h.debts.blocks[ev.Addr]
	hasOwnTime := ev.TID != 0
	if hasOwnTime && ev.Time > owed.time+debtLife || !hasOwnTime && h.debts.hasLapsed(owed) {
		h.lapse(ev.Addr)
		return false
	}
	cameAfter := ev.Early && (ev.Time == 0 || ev.Time > owed.time)
	return !cameAfter && !h.isMadeBy(ev.Addr, ev.TID)
}

func (h *Heap) isMadeBy(addr uint64, tid uint32) bool {
	i := h.heap.find(addr)
	return h.heap.slots[i].addr != 0 && h.threads.all[h.heap.at(i).thread].TID == tid
}

func (h *Heap) lapseDebts() {
	for addr, owed := range h.debts.blocks {
		if h.debts.hasLapsed(owed) {
			h.lapse(addr)
		}
	}
}

func (h *Heap) lapse(addr uint64) {
	h.Health.LapsedFrees += h.debts.blocks[addr].count
	delete(h.debts.blocks, addr)
}

// oweMunmaps notes the live mappings that a new one lies over.
func (h *Heap) oweMunmaps(ev *event.Event) {
	for p := range h.mappings.within(ev.Addr, ev.Addr+ev.Size) {
		if len(h.debts.mappings) == maxMappingDebts {
			h.debts.mappings = slices.Delete(h.debts.mappings, 0, 1)
		}
		h.debts.mappings = append(h.debts.mappings, mappingDebt{release{addr: p.of.addr, size: p.of.size, before: h.mappings.made}, ev.TID, ev.Time})
	}
}

// releaseOf says what a munmap gives up.
func (h *Heap) releaseOf(munmap *event.Event) release {
	r := release{addr: munmap.Addr, size: munmap.Size, before: h.madeBefore(munmap)}
	if munmap.TimeOrders && !h.debts.clockWentBack {
		r.time = munmap.Time
	}
	return r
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
