package hook

import (
	"time"

	"nativehook/internal/event"
)

// The client of 4.1 reads the clock, and logs a free, after the call. With filter_size it logs
// the frees of filtered blocks too. So a free that comes soon after another thread's malloc at its
// address may be for that block, or for a filtered one that had the address before. Unless its
// time is the earlier one, nothing tells which. It is taken for the known block's, and counted here.

// longestDelay is how long after its call a free is still thought able to arrive.
const longestDelay = int64(time.Second)

// Doubts are the frees that may have released the wrong block.
type Doubts struct{ Frees, Bytes uint64 }

type youngBlock struct {
	size uint64
	time int64
	tid  uint32
}

// A doubter keeps the live blocks of the last one or two delays.
type doubter struct {
	Doubts
	newer, older map[uint64]youngBlock
	newerSince   int64
}

func newDoubter() *doubter { return &doubter{newer: map[uint64]youngBlock{}} }

func (d *doubter) observe(ev *event.Event) {
	switch ev.Kind {
	case event.Malloc:
		if ev.Time-d.newerSince > longestDelay || ev.Time < d.newerSince-longestDelay { // or the clock was set back
			d.older, d.newer, d.newerSince = d.newer, map[uint64]youngBlock{}, ev.Time
		}
		delete(d.older, ev.Addr)
		d.newer[ev.Addr] = youngBlock{ev.Size, ev.Time, ev.TID}
	case event.Free:
		d.observeFree(ev, d.newer)
		d.observeFree(ev, d.older)
	}
}

func (d *doubter) observeFree(ev *event.Event, blocks map[uint64]youngBlock) {
	block, isYoung := blocks[ev.Addr]
	isSurelyLate := ev.TimeOrders && ev.Time < block.time // so it releases nothing
	if !isYoung || isSurelyLate {
		return
	}
	delete(blocks, ev.Addr)
	if ev.TID != block.tid && ev.Time-block.time <= longestDelay {
		d.Frees++
		d.Bytes += block.size
	}
}

// Doubts returns what has been in doubt so far. Only Drain's goroutine may call it.
func (s *Stock) Doubts() Doubts {
	if s.filter.doubter == nil {
		return Doubts{}
	}
	return s.filter.doubter.Doubts
}
