package writer

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/event"
	"nativehook/internal/formats/pb/field"
	"nativehook/internal/stacks"
	"nativehook/stats"
)

// An eventLayout has the field numbers of one kind of stock event. All begin with pid, tid and address.
type eventLayout struct {
	kind, frames              byte
	size, threadName, stackID protowire.Number
}

const addressTag = field.AllocEventAddr << 3

var (
	allocLayout  = eventLayout{field.NativeHookDataAllocEvent, field.AllocEventFrameInfo, field.AllocEventSize, field.AllocEventThreadNameId, field.AllocEventStackId}
	freeLayout   = eventLayout{field.NativeHookDataFreeEvent, field.FreeEventFrameInfo, 0, field.FreeEventThreadNameId, field.FreeEventStackId}
	mmapLayout   = eventLayout{field.NativeHookDataMmapEvent, field.MmapEventFrameInfo, field.MmapEventSize, field.MmapEventThreadNameId, field.MmapEventStackId}
	munmapLayout = eventLayout{field.NativeHookDataMunmapEvent, field.MunmapEventFrameInfo, field.MunmapEventSize, field.MunmapEventThreadNameId, field.MunmapEventStackId}
)

func layoutOf(c *stats.Change) *eventLayout {
	switch {
	case c.Type == stats.Malloc && c.Fate == stats.Released:
		return &freeLayout
	case c.Type == stats.Malloc:
		return &allocLayout
	case c.Fate == stats.Released:
		return &munmapLayout
	}
	return &mmapLayout
}

// Change implements Output.
func (t *Trace) Change(p *Process, c *stats.Change) {
	w := t.processIDs(p)
	if w.allocated != nil && w.fromEarlierPart(c) {
		return
	}
	thread := t.threadIDs(p, c.Thread)
	if c.Type == stats.Malloc && t.options.Config.CallframeCompress {
		t.heapEvent(p, thread, c)
		return
	}
	layout := layoutOf(c)
	stack := c.Stack
	label := ""
	if layout == &mmapLayout { // what a partial munmap leaves has the stack that mapped it
		site := p.Heap.Site(c.Site)
		label, stack = mappingLabel(site), site.Stack
	}
	stackID := t.eventStack(p, stack)
	w.followUntagged(c, label)

	b, m := openMessage(t.batch, t.nextTime(c.Time), layout.kind)
	b = append(b, thread.owner...)
	b = binary.AppendUvarint(append(b, addressTag), c.Addr)
	b = appendString(b, field.MmapEventType, label)
	if layout.size != 0 {
		b = appendUint(b, layout.size, c.Size)
	}
	if !t.options.Config.CallframeCompress {
		b = t.appendFrames(b, p, layout.frames, stack, stack == c.Stack)
	}
	b = appendUint(b, layout.threadName, uint64(thread.nameID))
	b = appendUint(b, layout.stackID, uint64(stackID))
	switch layout {
	case &mmapLayout:
		b = appendFlag(b, field.MmapEventRemainder, c.Fate == stats.Remainder)
		b = appendFlag(b, field.MmapEventTraced, c.Type == stats.Traced)
	case &munmapLayout:
		b = appendFlag(b, field.MunmapEventTraced, c.Type == stats.Traced)
		b = appendUint(b, field.MunmapEventReleasedAddr, c.GoneAddr)
		b = appendUint(b, field.MunmapEventReleasedSize, c.GoneSize)
	}
	t.batch = m.close(b)
	t.flushIfFull()
}

// followUntagged keeps the live mappings that NameMapping may still name.
func (w *processIDs) followUntagged(c *stats.Change, label string) {
	if c.Type != stats.Mmap && c.Type != stats.FileMap {
		return
	}
	delete(w.untagged, c.Addr)
	if c.Fate != stats.Released && label == "" {
		w.untagged[c.Addr] = c.Size
	}
}

// eventStack defines what an event needs for its stack, and returns its stack_id.
func (t *Trace) eventStack(p *Process, stack stacks.ID) uint32 {
	byID := t.options.Config.CallframeCompress
	id := p.written.readyStack(stack)
	if id == 0 && stack >= stacks.Roots {
		ids := t.listStack(p, stack)
		*ids |= hasStack
		id = ids.id()
		if byID {
			t.defineStack(p, id, 0)
		}
	}
	if !byID {
		return 0
	}
	return id
}

func (t *Trace) appendFrames(b []byte, p *Process, number byte, stack stacks.ID, isCurrent bool) []byte {
	t.frames, _ = p.Code.Stacks.Frames(stack, t.frames[:0])
	for i, frame := range t.frames {
		var start int
		b, start = openField(b, number)
		b = append(b, p.written.frames[frame].inline...)
		if isCurrent && i < len(p.Code.SPs) {
			b = appendUint(b, field.FrameSp, p.Code.SPs[i])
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
	b, m := openMessage(t.batch, t.nextTime(ev.Time), field.NativeHookDataTagEvent)
	b = appendUint(b, field.MemTagEventAddr, ev.Addr)
	b = appendUint(b, field.MemTagEventSize, ev.Size)
	b = appendString(b, field.MemTagEventTag, anonymousLabel+string(ev.Text))
	b = appendUint(b, field.MemTagEventPid, uint64(p.Info.Pid))
	t.batch = m.close(b)
	t.flushIfFull()
}
