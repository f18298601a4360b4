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

// Change implements Output.
func (t *Trace) Change(p *Process, c *stats.Change) {
	if w := t.processIDs(p); w.allocated != nil && w.fromEarlierPart(c) {
		return
	}
	thread, stack, released := t.threadIDs(p, c.Thread), c.Stack, c.Fate == stats.Released
	if c.Type == stats.Malloc && t.options.Config.CallframeCompress {
		t.heapEvent(p, thread, c)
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
	kind, listField := byte(allocEvent), byte(5)
	switch {
	case c.Type == stats.Malloc && released:
		kind, listField = freeEvent, 4
	case released:
		kind = munmapEvent
	case c.Type != stats.Malloc:
		kind, listField = mmapEvent, 6
	}
	b, m := openMessage(t.batch, t.nextTime(c.Time), kind)
	b = binary.AppendUvarint(append(append(b, thread.owner...), 3<<3), c.Addr)
	if kind != freeEvent {
		b = appendUint(appendString(b, 4, label), protowire.Number(listField-1), c.Size)
	}
	if !t.options.Config.CallframeCompress {
		b = t.appendFrames(b, p, listField, stack, stack == c.Stack)
	}
	b = appendUint(appendUint(b, protowire.Number(listField+1), uint64(thread.nameID)), protowire.Number(listField+2), uint64(stackID))
	if c.Type != stats.Malloc {
		b = appendFlag(appendFlag(b, 1000, c.Fate == stats.Remainder), 1001, c.Type == stats.Traced)
		b = appendUint(appendUint(b, 1000, c.GoneAddr), 1002, c.GoneSize)
	}
	t.batch = m.close(b)
	t.flushIfFull()
}

// eventStack defines what an event needs for its stack, and returns its stack_id.
func (t *Trace) eventStack(p *Process, stack stats.StackID) uint32 {
	id, byID := p.written.readyStack(stack), t.options.Config.CallframeCompress
	if id == 0 && stack >= stats.Roots {
		ids := t.listStack(p, stack)
		if id, *ids = ids.id(), *ids|hasStack; byID {
			t.defineStack(p, id, 0)
		}
	}
	if !byID {
		return 0
	}
	return id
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
