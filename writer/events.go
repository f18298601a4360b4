package writer

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/stats"
)

// threadIDs is what a thread's events have in common.
type threadIDs struct {
	name   string
	nameID uint32
	owner  []byte // the fields pid and tid, encoded
}

// renamedThreads is above every tid. A ThreadNameMap's id is the tid, unless that is taken.
const renamedThreads = 1 << 23

func (t *Trace) threadIDs(p *Process, thread *stats.Thread) *threadIDs {
	ids := entry(&p.written.threads, thread.ID)
	if ids.owner == nil {
		ids.owner = appendUint(appendUint(nil, 1, uint64(p.Info.Pid)), 2, uint64(thread.TID))
	}
	if ids.name != thread.Name {
		ids.name, ids.nameID = thread.Name, thread.TID
		for next := uint32(renamedThreads + len(t.ids.threadNames)); ids.nameID == 0 || t.ids.threadNames[ids.nameID]; next++ {
			ids.nameID = next
		}
		t.ids.threadNames[ids.nameID] = true
		t.defineName(threadNameMap, p, ids.nameID, ids.name)
	}
	return ids
}

// Change implements Output.
func (t *Trace) Change(p *Process, c *stats.Change, at *Moment) {
	t.processIDs(p)
	thread, stack := t.threadIDs(p, at.Thread), at.Stack
	var label string
	if c.Type != stats.Malloc && !c.Released {
		site := p.Heap.Site(c.Site)
		label, stack = mappingLabel(site), site.Stack
	}
	stackID := t.eventStack(p, stack)

	// The events differ in which fields they have; the last three are always frames, name and stack.
	kind, framesField := byte(allocEvent), byte(5)
	switch {
	case c.Type == stats.Malloc && c.Released:
		kind, framesField = freeEvent, 4
	case c.Released:
		kind = munmapEvent
	case c.Type != stats.Malloc:
		kind, framesField = mmapEvent, 6
	}
	b, m := openMessage(t.batch, t.nextTime(at.Time), kind)
	b = binary.AppendUvarint(append(append(b, thread.owner...), 3<<3), c.Addr)
	if kind != freeEvent {
		b = appendUint(appendString(b, 4, label), protowire.Number(framesField-1), c.Size)
	}
	if !t.config.CallframeCompress {
		b = t.appendFrames(b, p, framesField, stack, at)
	}
	b = appendUint(appendUint(b, protowire.Number(framesField+1), uint64(thread.nameID)), protowire.Number(framesField+2), uint64(stackID))
	if c.Type != stats.Malloc {
		b = appendFlag(appendFlag(b, 1000, c.Remainder), 1001, c.Type == stats.Traced)
		b = appendUint(appendUint(b, 1000, c.GoneAddr), 1002, c.GoneSize)
	}
	t.batch = m.close(b)
	t.flushIfFull()
}

// eventStack defines what an event needs for its stack, and returns its stack_id.
func (t *Trace) eventStack(p *Process, stack stats.StackID) uint32 {
	if stack < stats.Roots {
		return 0
	}
	ids := t.nodeIDs(p, stack)
	if !t.config.CallframeCompress {
		return 0
	}
	if !ids.hasStack {
		ids.hasStack = true
		t.frames, _ = p.Heap.Stacks.Frames(stack, t.frames[:0])
		t.defineStack(p, ids.id, t.frames, 0)
	}
	return ids.id
}

func (t *Trace) appendFrames(b []byte, p *Process, field byte, stack stats.StackID, at *Moment) []byte {
	t.frames, _ = p.Heap.Stacks.Frames(stack, t.frames[:0])
	for i, frame := range t.frames {
		var start int
		b, start = openField(b, field)
		b = append(b, p.written.frames[frame].inline...)
		if stack == at.Stack && i < len(at.SPs) {
			b = appendUint(b, 2, at.SPs[i])
		}
		b = closeField(b, start)
	}
	return b
}

// NameMapping implements Output.
func (t *Trace) NameMapping(p *Process, addr, size uint64, name []byte, at *Moment) {
	b, m := openMessage(t.batch, t.nextTime(at.Time), tagEvent)
	b = appendString(appendUint(appendUint(b, 1, addr), 2, size), 3, anonymousLabel+string(name))
	t.batch = m.close(appendUint(b, 4, uint64(p.Info.Pid)))
	t.flushIfFull()
}
