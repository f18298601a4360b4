package writer

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/event"
	"nativehook/internal/formats/pb/field"
	"nativehook/internal/stacks"
	"nativehook/stats"
)

// AllocEvents and FreeEvents with a stack id are nearly all of a trace. So they are written
// many at a time, as whole words, into room that is known to be there.

// TakesOps reports whether Ops can stand in for Change.
func (t *Trace) TakesOps() bool {
	return t.options.Config.CallframeCompress && matchingWindow(t.options.Config) == 0
}

// Ops writes one thread's changes, as stats.Heap.ObserveOps gives them.
func (t *Trace) Ops(p *Process, thread *stats.Thread, ops []event.Op) {
	w := t.processIDs(p)
	if w.allocated != nil {
		ops = t.withoutEarlierParts(w, ops)
	}
	ids := t.threadIDs(p, thread)
	stackIDs := t.stackIDs[:len(ops)]
	for i := range ops {
		stackIDs[i] = 0
		if ops[i].IsFree() {
			continue
		}
		stack := stacks.ID(ops[i].Stack)
		stackIDs[i] = w.readyStack(stack)
		if stackIDs[i] == 0 {
			stackIDs[i] = t.eventStack(p, stack)
		}
	}
	t.heapEvents(ids, ops, stackIDs)
}

// withoutEarlierParts returns the ops that concern blocks of this part of the trace.
func (t *Trace) withoutEarlierParts(w *processIDs, ops []event.Op) []event.Op {
	t.ops = t.ops[:0]
	for _, op := range ops {
		change := stats.Change{Block: stats.Block{Addr: op.Addr}}
		if op.IsFree() {
			change.Fate = stats.Released
		}
		if !w.fromEarlierPart(&change) {
			t.ops = append(t.ops, op)
		}
	}
	return t.ops
}

func (t *Trace) heapEvent(p *Process, thread *threadIDs, c *stats.Change) {
	op := event.Op{Addr: c.Addr, Size: c.Size, Time: c.Time}
	if c.Fate != stats.Released {
		op.Kept = 1 // which makes it an allocation
	}
	t.heapEvents(thread, []event.Op{op}, []uint32{t.eventStack(p, c.Stack)})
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
	b, _ := openField(nil, field.BatchNativeHookDataEvents)
	b = appendUint(b, field.NativeHookDataTvSec, uint64(time)/1e9)
	s.shortBytes = short(append(b, field.NativeHookDataTvNsec<<3))
	s.nanoseconds = formOf(uint64(time - s.second))
	s.until = s.second + int64(min(s.nanoseconds.least+s.nanoseconds.count, 1e9))
}

// heapEvents writes ops, each with its stack_id or 0.
func (t *Trace) heapEvents(thread *threadIDs, ops []event.Op, stackIDs []uint32) {
	batch := slices.Grow(t.batch, len(ops)*longestHeapEvent+len(eventRoom{}))
	end := len(batch)
	batch = batch[:cap(batch)]
	for i := range ops {
		op, b := &ops[i], (*eventRoom)(batch[end:])
		time := t.nextTime(op.Time)
		if time >= t.start.until {
			t.start.moveTo(time)
		}
		at := b.put(0, &t.start.shortBytes)
		at = b.putAs(at, &t.start.nanoseconds, uint64(time-t.start.second))

		const hasLength = byte(protowire.BytesType)
		eventTag := field.NativeHookDataFreeEvent<<3 | hasLength
		head := &thread.freeHead
		stackTag := byte(field.FreeEventStackId << 3)
		if !op.IsFree() {
			eventTag = field.NativeHookDataAllocEvent<<3 | hasLength
			head = &thread.allocHead
			stackTag = field.AllocEventStackId << 3
		}
		b[at] = eventTag
		inner := at + 2 // past the tag and the length
		at = b.put(inner, head)

		if op.Addr-t.address.least < t.address.count {
			at = b.putAs(at, &t.address, op.Addr)
		} else {
			at = b.putVarint(at, op.Addr)
			t.address = formOf(op.Addr)
		}
		if !op.IsFree() {
			b[at] = field.AllocEventSize << 3
			if op.Size < smallLimit {
				at = b.putSmall(at+1, uint32(op.Size))
			} else {
				at = b.putVarint(at+1, op.Size)
			}
		}
		b[at] = stackTag // with no id after it, the next event overwrites it
		if stackIDs[i] >= smallLimit {
			at = b.putVarint(at+1, uint64(stackIDs[i]))
		} else if stackIDs[i] != 0 {
			at = b.putSmall(at+1, stackIDs[i])
		}

		b[1], b[inner-1] = at-2, at-inner // the lengths of the NativeHookData and of its event
		end += int(at)
	}
	t.batch = batch[:end]
	t.flushIfFull()
}
