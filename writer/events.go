package writer

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/event"
	"nativehook/stats"
)

// threadIDs is what a thread's events have in common.
type threadIDs struct {
	name   string
	nameID uint32
	owner  []byte // the fields pid and tid, encoded
	// The start of an AllocEvent and of a FreeEvent: owner, the name id, and the tag of the address.
	heads [2]shortBytes
}

// renamedThreads is above every tid. A ThreadNameMap's id is the tid, unless that is taken.
const renamedThreads = 1 << 23

func (t *Trace) threadIDs(p *Process, thread *stats.Thread) *threadIDs {
	if known := p.written.threads; int(thread.ID) < len(known) && known[thread.ID].owner != nil && known[thread.ID].name == thread.Name {
		return &known[thread.ID]
	}
	return t.defineThread(p, thread)
}

func (t *Trace) defineThread(p *Process, thread *stats.Thread) *threadIDs {
	ids := entry(&p.written.threads, thread.ID)
	ids.owner = appendUint(appendUint([]byte{}, 1, uint64(uint32(p.Info.Pid))), 2, uint64(thread.ShownTID))
	if ids.name != thread.Name {
		ids.name, ids.nameID = thread.Name, thread.ShownTID
		for next := uint32(renamedThreads + len(t.ids.threadNames)); ids.nameID == 0 || t.ids.threadNames[ids.nameID]; next++ {
			ids.nameID = next
		}
		t.ids.threadNames[ids.nameID] = true
		t.defineName(threadNameMap, p, ids.nameID, ids.name)
	}
	for i, nameField := range []protowire.Number{6, 5} {
		ids.heads[i] = short(append(appendUint(slices.Clone(ids.owner), nameField, uint64(ids.nameID)), 3<<3))
	}
	return ids
}

// heapEvent writes an AllocEvent or a FreeEvent with a stack id. These are nearly all
// of a trace, so it stores whole words into room that it knows is there.
func (t *Trace) heapEvent(thread *threadIDs, c *stats.Change, stackID uint32) {
	time := uint64(t.nextTime(c.Time))
	if time-t.second >= 1e9 || t.secondField.length == 0 {
		t.second = time / 1e9 * 1e9
		t.secondField = short(append(appendUint([]byte{1<<3 | 2, 0}, 1, time/1e9), 2<<3))
	}
	if cap(t.batch)-len(t.batch) < len(eventRoom{}) {
		t.batch = slices.Grow(t.batch, batchBytes)
	}
	b := (*eventRoom)(t.batch[len(t.batch):cap(t.batch)])
	at := b.putVarint(b.put(0, &t.secondField), time-t.second)
	kind, head, stackField := byte(allocEvent), &thread.heads[0], byte(7)
	if c.Fate == stats.Released {
		kind, head, stackField = freeEvent, &thread.heads[1], 6
	}
	b[at] = kind<<3 | 2
	inner := at + 2
	at = b.putVarint(b.put(inner, head), c.Addr)
	if kind == allocEvent {
		b[at] = 4 << 3
		at = b.putVarint(at+1, c.Size)
	}
	if stackID != 0 {
		b[at] = stackField << 3
		at = b.putVarint(at+1, uint64(stackID))
	}
	b[1], b[inner-1] = at-2, at-inner
	t.batch = t.batch[:len(t.batch)+int(at)]
	t.flushIfFull()
}

// Change implements Output.
func (t *Trace) Change(p *Process, c *stats.Change) {
	if w := t.processIDs(p); w.allocated != nil && w.fromEarlierPart(c) {
		return
	}
	thread, stack, released := t.threadIDs(p, c.Thread), c.Stack, c.Fate == stats.Released
	if c.Type == stats.Malloc && t.config.CallframeCompress {
		t.heapEvent(thread, c, t.eventStack(p, stack))
		return
	}
	var label string
	if c.Type != stats.Malloc && !released {
		site := p.Heap.Site(c.Site)
		label, stack = mappingLabel(site), site.Stack
	}
	stackID := t.eventStack(p, stack)
	if c.Type == stats.Mmap || c.Type == stats.FileMap {
		if delete(p.written.untagged, c.Addr); !released && label == "" {
			p.written.untagged[c.Addr] = c.Size
		}
	}

	// The events differ in which fields they have; the last three are always frames, name and stack.
	kind, framesField := byte(allocEvent), byte(5)
	switch {
	case c.Type == stats.Malloc && released:
		kind, framesField = freeEvent, 4
	case released:
		kind = munmapEvent
	case c.Type != stats.Malloc:
		kind, framesField = mmapEvent, 6
	}
	b, m := openMessage(t.batch, t.nextTime(c.Time), kind)
	b = binary.AppendUvarint(append(append(b, thread.owner...), 3<<3), c.Addr)
	if kind != freeEvent {
		b = appendUint(appendString(b, 4, label), protowire.Number(framesField-1), c.Size)
	}
	if !t.config.CallframeCompress {
		b = t.appendFrames(b, p, framesField, stack, stack == c.Stack)
	}
	b = appendUint(appendUint(b, protowire.Number(framesField+1), uint64(thread.nameID)), protowire.Number(framesField+2), uint64(stackID))
	if c.Type != stats.Malloc {
		b = appendFlag(appendFlag(b, 1000, c.Fate == stats.Remainder), 1001, c.Type == stats.Traced)
		b = appendUint(appendUint(b, 1000, c.GoneAddr), 1002, c.GoneSize)
	}
	t.batch = m.close(b)
	t.flushIfFull()
}

// eventStack defines what an event needs for its stack, and returns its stack_id.
func (t *Trace) eventStack(p *Process, stack stats.StackID) uint32 {
	if stack < stats.Roots {
		return 0
	} else if known := p.written.nodes; int(stack) < len(known) && known[stack]&hasStack != 0 {
		return known[stack].id()
	}
	ids := t.nodeIDs(p, stack)
	if !t.config.CallframeCompress {
		return 0
	}
	*ids |= hasStack
	t.frames, _ = p.Heap.Stacks.Frames(stack, t.frames[:0])
	t.defineStack(p, ids.id(), t.frames, 0)
	return ids.id()
}

func (t *Trace) appendFrames(b []byte, p *Process, field byte, stack stats.StackID, current bool) []byte {
	t.frames, _ = p.Heap.Stacks.Frames(stack, t.frames[:0])
	for i, frame := range t.frames {
		var start int
		b, start = openField(b, field)
		b = append(b, p.written.frames[frame].inline...)
		if current && i < len(p.SPs) {
			b = appendUint(b, 2, p.SPs[i])
		}
		b = closeField(b, start)
	}
	return b
}

// NameMapping implements Output. SmartPerf can name only the whole of a mapping that it knows.
func (t *Trace) NameMapping(p *Process, ev *event.Event) {
	if size, known := t.processIDs(p).untagged[ev.Addr]; !known || size != ev.Size {
		return
	}
	b, m := openMessage(t.batch, t.nextTime(ev.Time), tagEvent)
	b = appendString(appendUint(appendUint(b, 1, ev.Addr), 2, ev.Size), 3, anonymousLabel+string(ev.Text))
	t.batch = m.close(appendUint(b, 4, uint64(p.Info.Pid)))
	t.flushIfFull()
}
