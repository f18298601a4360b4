package writer

import (
	"slices"

	"nativehook/internal/event"
	"nativehook/stats"
)

// AllocEvents and FreeEvents with a stack id are nearly all of a trace. So they are written
// many at a time, as whole words, into room that is known to be there.

// TakesOps reports whether Ops can stand in for Change.
func (t *Trace) TakesOps() bool {
	return t.options.Config.CallframeCompress && matchingWindow(t.options.Config) == 0
}

// Ops writes one thread's changes, as stats.Heap.ObserveOps gives them. It overwrites ops.
func (t *Trace) Ops(p *Process, thread *stats.Thread, ops []event.Op) {
	w := t.processIDs(p)
	if w.allocated != nil {
		ops = slices.DeleteFunc(ops, func(op event.Op) bool {
			c := stats.Change{Block: stats.Block{Addr: op.Addr}}
			if op.Kept == 0 {
				c.Fate = stats.Released
			}
			return w.fromEarlierPart(&c)
		})
	}
	ids := t.threadIDs(p, thread)
	for i := range ops {
		op := &ops[i]
		if op.Kept == 0 {
			op.At = 0
		} else if id := w.readyStack(stats.StackID(op.At)); id != 0 {
			op.At = id
		} else {
			op.At = t.eventStack(p, stats.StackID(op.At))
		}
	}
	t.heapEvents(ids, ops)
}

func (t *Trace) heapEvent(p *Process, thread *threadIDs, c *stats.Change) {
	op := event.Op{Addr: c.Addr, Size: c.Size, Time: c.Time, At: t.eventStack(p, c.Stack)}
	if c.Fate != stats.Released {
		op.Kept = 1
	}
	t.heapEvents(thread, []event.Op{op})
}

// longestHeapEvent is above what any takes.
const longestHeapEvent = 96

// An eventStart is how events begin, up to their nanoseconds, while those keep their length.
type eventStart struct {
	shortBytes
	second, until int64
	nanoseconds   varintForm
}

func (s *eventStart) moveTo(time int64) {
	s.second = time - int64(uint64(time)%1e9)
	s.shortBytes = short(append(appendUint([]byte{1<<3 | 2, 0}, 1, uint64(time)/1e9), 2<<3))
	s.nanoseconds = formOf(uint64(time - s.second))
	s.until = s.second + int64(min(s.nanoseconds.least+s.nanoseconds.count, 1e9))
}

// heapEvents writes ops whose At is a stack_id, or 0.
func (t *Trace) heapEvents(thread *threadIDs, ops []event.Op) {
	batch := slices.Grow(t.batch, len(ops)*longestHeapEvent+len(eventRoom{}))
	end := len(batch)
	batch = batch[:cap(batch)]
	for i := range ops {
		op, b := &ops[i], (*eventRoom)(batch[end:])
		time := t.nextTime(op.Time)
		if time >= t.start.until {
			t.start.moveTo(time)
		}
		at := b.putAs(b.put(0, &t.start.shortBytes), &t.start.nanoseconds, uint64(time-t.start.second))
		inner, head := at+2, &thread.heads[1]
		if b[at] = freeEvent<<3 | 2; op.Kept != 0 {
			b[at], head = allocEvent<<3|2, &thread.heads[0]
		}
		if at = b.put(inner, head); op.Addr-t.address.least < t.address.count {
			at = b.putAs(at, &t.address, op.Addr)
		} else {
			at, t.address = b.putVarint(at, op.Addr), formOf(op.Addr)
		}
		stackTag := byte(6 << 3)
		if op.Kept != 0 {
			b[at], stackTag = 4<<3, 7<<3
			if op.Size < smallLimit {
				at = b.putSmall(at+1, uint32(op.Size))
			} else {
				at = b.putVarint(at+1, op.Size)
			}
		}
		if b[at] = stackTag; op.At >= smallLimit {
			at = b.putVarint(at+1, uint64(op.At))
		} else if op.At != 0 {
			at = b.putSmall(at+1, op.At)
		}
		b[1], b[inner-1] = at-2, at-inner
		end += int(at)
	}
	t.batch = batch[:end]
	t.flushIfFull()
}
