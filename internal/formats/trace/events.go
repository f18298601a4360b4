package trace

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/event"
	"nativehook/internal/formats/fields"
	"nativehook/internal/formats/pb"
	"nativehook/internal/formats/pb/field"
)

// A stockEvent is an allocation or release on its way to the heap.
type stockEvent struct {
	Kind       event.Kind
	TID        uint32
	Time       int64
	Addr, Size uint64
	Text       []byte
	process    *stockProcess
	node       uint32
	elapsed    time.Duration
}

// eventQueue holds events back, because the record that names a mapping comes after it.
type eventQueue struct {
	events []stockEvent
}

const tagReach = 512

func (q *eventQueue) push(ev *stockEvent) {
	if len(q.events) == 2*tagReach {
		for i := range q.events[:tagReach] {
			q.events[i].apply()
		}
		q.events = append(q.events[:0], q.events[tagReach:]...)
	}
	q.events = append(q.events, *ev)
}

func (q *eventQueue) tag(m *pb.MemTagEvent) error {
	for i := len(q.events) - 1; i >= 0; i-- {
		if ev := &q.events[i]; ev.Kind == event.Mmap && ev.Addr == m.Addr && (m.Pid == 0 || m.Pid == ev.process.PID) {
			ev.Text = bytes.TrimPrefix(m.Tag, []byte("Anonymous:"))
			break
		}
	}
	return nil
}

func (q *eventQueue) drain() {
	for i := range q.events {
		q.events[i].apply()
	}
	q.events = nil
}

// layout gives the numbers of the fields in which the event messages differ.
type layout struct {
	kind                             event.Kind
	tag, size, frames, thread, stack protowire.Number
	resource, newAddr                protowire.Number
}

var layouts = [...]layout{
	field.NativeHookDataAllocEvent: {
		kind: event.Malloc, size: field.AllocEventSize,
		frames: field.AllocEventFrameInfo, thread: field.AllocEventThreadNameId, stack: field.AllocEventStackId,
	},
	field.NativeHookDataFreeEvent: {
		kind:   event.Free,
		frames: field.FreeEventFrameInfo, thread: field.FreeEventThreadNameId, stack: field.FreeEventStackId,
	},
	field.NativeHookDataMmapEvent: {
		kind: event.Mmap, tag: field.MmapEventType, size: field.MmapEventSize,
		frames: field.MmapEventFrameInfo, thread: field.MmapEventThreadNameId, stack: field.MmapEventStackId,
	},
	field.NativeHookDataMunmapEvent: {
		kind: event.Munmap, size: field.MunmapEventSize,
		frames: field.MunmapEventFrameInfo, thread: field.MunmapEventThreadNameId, stack: field.MunmapEventStackId,
	},

	dataTracedAlloc:     {kind: event.TracedAlloc, resource: 4, tag: 5, size: 6, frames: 7, thread: 8, stack: 9},
	dataTracedFree:      {kind: event.TracedFree, resource: 4, thread: 7},
	dataTracedMove:      {kind: event.TracedFree, newAddr: 4, resource: 5},
	dataTracedFreeRange: {kind: event.TracedFree, resource: 4, size: 5},
}

// The fields that have one number in every event message that has them.
const (
	eventPID          = field.AllocEventPid
	eventTID          = field.AllocEventTid
	eventAddr         = field.AllocEventAddr
	eventPartial      = field.MmapEventRemainder // in a munmap, released_addr
	eventTraced       = field.MmapEventTraced
	eventReleasedSize = field.MunmapEventReleasedSize
)

func (f *stockFile) addEvent(d datum) error {
	if s := f.stream; !s.started {
		s.start, s.started = d.time, true
	}
	shape := &layouts[d.kind]
	ev := stockEvent{Kind: shape.kind, Time: d.time, elapsed: time.Duration(max(0, d.time-f.stream.start))}
	f.end = max(f.end, ev.elapsed)
	if ev.elapsed < f.From || f.To > 0 && ev.elapsed > f.To {
		return nil
	}
	var pid, nameID, stack, resource, newAddr, partial, releasedSize uint64
	var traced, hasFrames bool
	message := fields.Message{Rest: d.body}
	for message.Next() {
		switch value := message.Value; message.Number {
		case eventPID:
			pid = value
		case eventTID:
			ev.TID = uint32(value)
		case eventAddr:
			ev.Addr = value
		case shape.size:
			ev.Size = value
		case shape.tag:
			ev.Text = bytes.Clone(message.Bytes)
		case shape.frames:
			hasFrames = true
		case shape.thread:
			nameID = value
		case shape.stack:
			stack = value
		case shape.resource:
			resource = value
		case shape.newAddr:
			newAddr = value
		case eventPartial:
			partial = value
		case eventTraced:
			traced = value != 0
		case eventReleasedSize:
			releasedSize = value
		}
	}
	process, resolver, err := f.process(int32(pid))
	err = cmp.Or(message.Err, err)
	if err != nil || process.totals != nil || ev.Kind == event.Mmap && partial != 0 {
		return err
	}
	if process.replay == nil {
		f.replayed++
		if f.replayed > maxReplayed {
			return fmt.Errorf("more than %d processes have events", maxReplayed)
		}
		f.startReplay(process)
	}
	if named := [2]uint32{ev.TID, uint32(nameID)}; named != process.named && nameID != 0 {
		process.named, process.nameIDs[ev.TID] = named, uint32(nameID)
	}
	if releasedSize != 0 {
		ev.Addr, ev.Size = partial, releasedSize
	}
	if ev.Kind == event.Malloc || ev.Kind == event.Mmap || ev.Kind == event.TracedAlloc {
		ev.node = resolver.stack(uint32(stack))
		if hasFrames {
			ev.node, err = resolver.inlineStack(d.body, shape.frames)
			if err != nil {
				return err
			}
		}
	}
	ev.process = process
	switch ev.Kind {
	case event.Mmap, event.Munmap:
		f.addMapping(&ev, traced)
	case event.TracedAlloc, event.TracedFree:
		f.addTraced(ev, d.kind, resource, newAddr)
	default:
		f.stream.delayed.push(&ev)
	}
	return nil
}

func (s *stackResolver) inlineStack(message []byte, number protowire.Number) (uint32, error) {
	s.scratch = s.scratch[:0]
	for f := (fields.Message{Rest: message}); f.Next(); {
		if f.Number != number {
			continue
		}
		frame, err := s.frameByFields(f.Bytes)
		if err != nil {
			return 0, err
		}
		s.scratch = append(s.scratch, frame)
		if len(s.scratch) > maxDepth {
			return 0, errTooDeep
		}
	}
	return s.profile.Stack(s.scratch), nil
}

// addMapping tells apart the three kinds of memory that are all written as mappings before 6.1.
func (f *stockFile) addMapping(ev *stockEvent, traced bool) {
	file, isFile := bytes.CutPrefix(ev.Text, []byte("FilePage:"))
	name, isNamed := bytes.CutPrefix(ev.Text, []byte("Anonymous:"))
	unmarked := f.whole == nil && f.config.GetMemtraceEnable() // the stock daemon does not say which are traced
	switch key := (tracedKey{otherResource, ev.Addr}); {
	case ev.Kind == event.Mmap && (traced || unmarked && len(ev.Text) > 0 && !isFile && !isNamed):
		f.addTraced(*ev, dataTracedAlloc, otherResource, 0)
		return
	case ev.Kind == event.Munmap && (traced || unmarked && ev.process.traced.regions[ev.Addr>>regionShift][key] != 0):
		f.addTraced(*ev, dataTracedFree, otherResource, 0)
		return
	case isFile:
		ev.Kind, ev.Text = event.MmapFile, file
	default:
		ev.Text = name
	}
	f.stream.delayed.push(ev)
}
