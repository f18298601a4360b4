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
		} else if stack := int(op.At); stack < len(w.nodes) && w.nodes[stack]&hasStack != 0 {
			op.At = w.nodes[stack].id()
		} else {
			op.At = t.eventStack(p, stats.StackID(stack))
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

// heapEvents writes ops whose At is a stack_id, or 0.
func (t *Trace) heapEvents(thread *threadIDs, ops []event.Op) {
	batch := slices.Grow(t.batch, len(ops)*longestHeapEvent+len(eventRoom{}))
	end, last := len(batch), t.lastTime
	batch = batch[:cap(batch)]
	for i := range ops {
		op, b := &ops[i], (*eventRoom)(batch[end:])
		last = max(last+1, op.Time) // see nextTime
		if uint64(last)-t.second >= 1e9 || t.secondField.length == 0 {
			t.second = uint64(last) / 1e9 * 1e9
			t.secondField = short(append(appendUint([]byte{1<<3 | 2, 0}, 1, uint64(last)/1e9), 2<<3))
		}
		at := b.put(0, &t.secondField)
		at = b.putWord(at, spread(uint64(last)-t.second))
		inner, stackTag := at+2, byte(7<<3)
		if op.Kept == 0 {
			b[at], stackTag = freeEvent<<3|2, 6<<3
			at = b.put(inner, &thread.heads[1])
		} else {
			b[at] = allocEvent<<3 | 2
			at = b.put(inner, &thread.heads[0])
		}
		if op.Addr < 1<<56 {
			at = b.putWord(at, spread(op.Addr))
		} else {
			at = b.putVarint(at, op.Addr)
		}
		if op.Kept != 0 {
			if b[at] = 4 << 3; op.Size < 1<<14 {
				at = b.putSmall(at+1, uint16(op.Size))
			} else {
				at = b.putVarint(at+1, op.Size)
			}
		}
		if op.At != 0 {
			b[at] = stackTag
			at = b.putWord(at+1, spread(uint64(op.At)))
		}
		b[1], b[inner-1] = at-2, at-inner
		end += int(at)
	}
	t.batch, t.lastTime = batch[:end], last
	t.flushIfFull()
}
