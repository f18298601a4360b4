package hook

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"unsafe"

	"nativehook/internal/event"
	"nativehook/internal/linux/procfs"
)

// maxMapsBytes is several times what the kernel's default limit of 65,530 mappings can give.
const maxMapsBytes = 64 << 20

// Drain implements Client.
func (n *Native) Drain(handle func(*event.Event)) error {
	ending := n.header.ending.Load() // it has written its last record by then
	n.hasWritten = n.hasWritten || n.header.head.Load() != 0
	if err := n.drainWithRounds(handle); err != nil {
		return err
	}
	isWanted := n.stoppedAt.Load() == nil
	neverMapped := n.gone && !n.hasWritten && isWanted && n.app == nil // a preloaded client begins by sending its maps
	switch {
	case ending == endingGaveWay || neverMapped:
		return ErrNoRoom
	case ending == endingUnhooked && isWanted:
		return ErrUnhooked
	case n.app != nil && n.app.hasRefusedRing(n.header.isTaken.Load() != 0):
		return ErrNoRing
	}
	return nil
}

func (n *Native) drainTo(head uint32, handle func(*event.Event)) error {
	size := n.settings.ringWords
	if head-n.tail > size {
		return fmt.Errorf("the ring claims %d unread words, and holds %d", head-n.tail, size)
	}
	defer n.publishTail()
	// Room is given back in parts, so that a waiting writer need not wait for the whole lap.
	for n.tail != head {
		whole, err := n.drainPart(head, min(head-n.tail, size/4), handle)
		if err != nil {
			return fmt.Errorf("ring word %d: %w", n.tail, err)
		}
		if !whole && !n.skipHole(head) {
			return nil
		}
		n.hole.open = false
		n.publishTail()
	}
	return nil
}

// drainPart reads about so many words, and returns false if it met an unfinished record.
func (n *Native) drainPart(head, words uint32, handle func(*event.Event)) (bool, error) {
	ev := &n.event
	var timed uint32 // how many words a record's time takes
	if n.settings.options&optionTimes != 0 {
		timed = 1
	}
	for start := n.tail; n.tail-start < words; {
		if n.handleRun != nil && !n.tally.hasBlocks && n.decodeRun(head, timed) {
			n.handleRun(&n.run)
			continue
		}
		record := n.ring[n.tail&(n.settings.ringWords-1):]
		first := atomic.LoadUint64(&record[0]) // pairs with the client's ring_commit
		if uint32(first>>32) != stamp(n.tail) {
			return false, nil
		}
		if n.tally.hasBlocks && followsTally(record) && !n.takeOverTally(head, handle) {
			return false, nil
		}
		ev.TID = uint32(first) >> 8
		ev.Stack = event.NoStack
		ev.Time = 0
		length := 2 + timed
		if uint8(first) == recordFree {
			ev.Kind = event.Free
			ev.Addr = record[1]
			ev.Time = int64(record[2]) * int64(timed)
		} else {
			var err error
			length, err = n.decode(ev, uint8(first), record, timed)
			if err != nil {
				return false, err
			}
			n.isExiting = n.isExiting || ev.Kind == event.Exiting
		}
		if length > head-n.tail {
			return false, fmt.Errorf("a record of %d words passes the end of what was written", length)
		}
		if ev.Kind == event.Free || n.completes(ev, uint8(first)) {
			handle(ev)
		}
		n.tail += length
	}
	return true, nil
}

// completes reports whether a record makes a whole event. Some long texts come in parts.
func (n *Native) completes(ev *event.Event, kind uint8) bool {
	switch ev.Kind {
	case event.Maps:
		return n.collectMaps(ev, kind)
	case event.TracedMove, event.ScriptStack, event.ChainChange, event.AllocatorStats:
		return n.app != nil && n.app.completes(ev)
	}
	return true
}

// decodeRun takes the plain mallocs, reallocs and frees at the tail, and reports whether
// there were any. It leaves whatever is in the least unusual to decode.
func (n *Native) decodeRun(head, timed uint32) bool {
	ring := n.ring
	mask := n.settings.ringWords - 1
	tail := n.tail
	count := 0
	remembered := 0
	walked := 0
	for mallocKind := uint8(recordMalloc); count < len(n.ops); count++ {
		record := (*[5]uint64)(ring[tail&mask:])
		first, op := atomic.LoadUint64(&record[0]), &n.ops[count]
		if uint32(first>>32) != stamp(tail) {
			break
		}
		op.TID = uint32(first) >> 8
		if uint8(first) == recordFree {
			if 2+timed > head-tail {
				break
			}
			op.Addr = record[1]
			op.Time = int64(record[2])
			op.Kept = 0
			tail += 2 + timed
			continue
		}
		sizes, fixed := record[1], 4+timed
		length, kept, fresh := uint32(sizes), uint32(uint16(sizes>>32)), uint32(sizes>>48) // with any text, that is no length
		op.Addr = record[2]
		op.Size = record[3]
		op.Time = int64(record[4])
		op.Kept = uint16(kept)
		op.Fresh = uint16(fresh)
		if length > head-tail {
			break
		}
		if uint8(first) != mallocKind {
			// With nothing in between, a realloc is a free and a malloc.
			beginsRealloc := uint8(first) == recordReleaseBegin && sizes == uint64(fixed) && op.Size == 0
			if !beginsRealloc || count+1 == len(n.ops) || !n.completesAt(tail+length, head, first) {
				break
			}
			mallocKind = recordMalloc | flagCompletes
			tail += length
			continue
		}
		if kept == event.Remembered && length == fixed {
			n.remembered[uint8(remembered)] = uint8(count)
			remembered++
		} else if kept != 0 && kept+fresh <= n.settings.maxDepth && length == fixed+(fresh+1)/2 {
			op.FramesAt = 2 * (tail&mask + fixed)
			n.walked[uint8(walked)] = uint8(count)
			walked++
		} else {
			break
		}
		mallocKind = recordMalloc
		tail += length
	}
	n.tail = tail
	n.run.Ops = n.ops[:count]
	n.run.Remembered = n.remembered[:remembered]
	n.run.Walked = n.walked[:walked]
	return count > 0
}

// completesAt reports whether a position holds the new block of the realloc that began with this word.
func (n *Native) completesAt(position, head uint32, begin uint64) bool {
	want := uint64(stamp(position))<<32 | begin&0xffffff00 | recordMalloc | flagCompletes
	return isBefore(position, head) && atomic.LoadUint64(&n.ring[position&(n.settings.ringWords-1)]) == want
}

// decode fills ev from a record of the long form, and returns its length in words.
func (n *Native) decode(ev *event.Event, kind uint8, record []uint64, timed uint32) (uint32, error) {
	sizes := record[1]
	length := uint32(uint16(sizes))
	textBytes := uint32(uint16(sizes >> 16))
	kept, fresh := uint32(uint16(sizes>>32)), uint32(sizes>>48)
	number, remembered := fresh, kept == event.Remembered
	if remembered {
		kept, fresh = 0, 0
	}
	text := 4 + timed + (fresh+1)/2
	rest := text + (textBytes+7)/8
	ev.Kind = nativeKinds[kind&kindMask]
	if ev.Kind == 0 || rest > length || length > n.settings.longestRecord || kept+fresh > n.settings.maxDepth {
		return 0, fmt.Errorf("a record of kind %d and %d words claims %d+%d frames and %d bytes of text", kind&kindMask, length, kept, fresh, textBytes)
	}
	ev.Addr = record[2]
	ev.Size = record[3]
	ev.Completes = kind&flagCompletes != 0
	if timed != 0 {
		ev.Time = int64(record[4])
	}
	if len(ev.Text) != 0 || textBytes != 0 {
		ev.Text = bytesOf(record[text:rest])[:textBytes]
	}
	if ev.Kind == event.MmapFile && textBytes > 0 && ev.Text[0] == '/' {
		ev.Text = n.nameOfDescriptor(string(ev.Text[1:]))
	}
	if ev.Kind == event.Mmap && ev.Size == event.WholeMapping {
		ev.Size = n.sizeOfMappingAt(ev.Addr)
	}
	if ev.Kind == event.LearnedFrame {
		if err := n.adoptRule(ev, record[rest:length]); err != nil {
			return 0, err
		}
	}
	if remembered {
		ev.Stack = event.Delta
		ev.Kept = event.Remembered
		ev.Frames = append(ev.Frames[:0], number)
	} else if kept+fresh != 0 {
		ev.Stack = event.Delta
		ev.Kept = int(kept)
		ev.Cut = kind&flagCut != 0
		ev.Frames = append(ev.Frames[:0], unsafe.Slice((*uint32)(unsafe.Pointer(&record[4+timed])), fresh)...)
	}
	if kind&flagSnapshot == 0 {
		ev.Regs = ev.Regs[:0]
		return length, nil
	}
	if int(length-rest) < len(n.saved) {
		return 0, fmt.Errorf("a snapshot has %d words, and its registers need %d", length-rest, len(n.saved))
	}
	for i, number := range n.saved {
		n.regs[number] = record[int(rest)+i]
	}
	ev.Regs = n.regs
	ev.Memory = bytesOf(record[int(rest)+len(n.saved) : length])
	ev.Stack = max(ev.Stack, event.Copy)
	return length, nil
}

// nameOfDescriptor looks up a file for a client that may not do so itself, and that waits meanwhile.
func (n *Native) nameOfDescriptor(digits string) []byte {
	descriptor, err := strconv.Atoi(digits)
	if err != nil {
		return nil
	}
	path, err := os.Readlink(procfs.Path(n.pid, fmt.Sprintf("fd/%d", descriptor)))
	if err != nil {
		return nil
	}
	return []byte(filepath.Base(path))
}

// sizeOfMappingAt looks up a System V segment for a client that waits meanwhile. Without it, there is a lost event.
func (n *Native) sizeOfMappingAt(address uint64) uint64 {
	mappings, _ := procfs.Mappings(n.pid)
	for _, m := range mappings {
		if m.Start == address {
			return m.End - m.Start
		}
	}
	n.header.lost.Add(1)
	return 0
}

func bytesOf(words []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 8*len(words))
}

// collectMaps joins the parts of the maps, and returns true when ev holds them all.
// If a part is missing the text is empty, which makes the daemon look for itself.
func (n *Native) collectMaps(ev *event.Event, kind uint8) bool {
	if kind&kindMask == recordMapsPart {
		if ev.Addr == 0 {
			n.maps = n.maps[:0]
		}
		if ev.Addr == uint64(len(n.maps)) && len(n.maps) < maxMapsBytes {
			n.maps = append(n.maps, ev.Text...)
		}
		return false
	}
	ev.Text = nil
	if ev.Size == uint64(len(n.maps)) {
		ev.Text = n.maps
	}
	ev.Cut = kind&flagCut != 0 && ev.Text != nil
	if ev.Cut {
		ev.Text = ev.Text[:bytes.LastIndexByte(ev.Text, '\n')+1]
	}
	n.rules.nextEpoch = uint32(ev.Addr)
	return true
}

// publishTail gives back room. As long as the running writers keep us busy, one more would only
// contend with them, so those that wait are woken one at a time: when we are about to run
// out of work, or else once for each lap of the ring.
func (n *Native) publishTail() {
	header, size := n.header, n.settings.ringWords
	header.tail.Store(n.tail)
	waiting := header.waiting.Load()
	if waiting == 0 {
		return
	}
	isShortOfWork := header.head.Load()-n.tail <= size/4
	hasLapped := n.tail-n.wokeAt >= size
	switch {
	case waiting&waitsForAnswer != 0:
		header.waiting.Store(0)
		futexWake(&header.tail, math.MaxInt32)
	case isShortOfWork || hasLapped:
		n.wokeAt = n.tail
		header.waiting.And(^uint32(waitsForRoom))
		woken := futexWake(&header.tail, 1)
		if woken == 1 {
			header.waiting.Or(waitsForRoom) // there may be more
		}
	}
}
