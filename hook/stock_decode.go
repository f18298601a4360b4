package hook

import (
	"bytes"
	"fmt"

	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
)

const (
	registerBytes = 264
	longestName   = 4096
	longestText   = 128 << 10 // above the client's 100 KiB of allocator statistics

	mapExecutable = 0x4
	mapFixed      = 0x10
)

// A stockDecoder turns the records of one process into events.
type stockDecoder struct {
	dialect   *dialect
	at        recordLayout
	narrow    bool
	fp        bool
	depth     int
	walksPart bool // see event.Traits
	// timedEarly says that a free's time tells whether it was overtaken.
	timedEarly bool
	// These say which kinds of event are ordered by their times; see Event.TimeOrders.
	orderedFrees, orderedMunmaps bool
	pid                          uint32 // that the first record must hold; 0 once it has

	ring   stockRing
	handle func(*event.Event)
	event  event.Event
	time   int64 // the latest seen
	words  [maxAddresses]uint64

	tags   map[uint16][]byte
	files  [16]mappedFile // the latest, since other threads' records come between a mapping's
	latest int
}

func newStockDecoder(d *dialect, c *pb.NativeHookConfig, block []byte, narrow int) stockDecoder {
	// A realloc's free looks like any other and is timed after the call, so times are trusted
	// only where they are needed: when an expected free may never come.
	lossy := !c.Blocked || c.FilterSize != 0 || c.SampleInterval > 1
	timedFrees := d.earlyFrees && !d.bareFrees(c)
	// Even a free that is timed after its call is not for a block that was allocated later still.
	orderedFrees := timedFrees || c.FilterSize > 1 && !d.bareFrees(c)
	return stockDecoder{
		dialect:        d,
		at:             d.records[narrow],
		narrow:         narrow == 1,
		fp:             c.FpUnwind,
		depth:          int(min(c.MaxStackDepth, maxAddresses)),
		walksPart:      d.shortWalk && !c.ResponseLibraryMode,
		timedEarly:     timedFrees && lossy,
		orderedFrees:   orderedFrees,
		orderedMunmaps: d.earlyFrees,
		ring:           newStockRing(block, narrow),
		tags:           map[uint16][]byte{},
	}
}

func (d *stockDecoder) word(b []byte) uint64 {
	if d.narrow {
		return uint64(le.Uint32(b))
	}
	return le.Uint64(b)
}

// text returns what comes before the first NUL.
func text(body []byte, limit int) []byte {
	body, _, _ = bytes.Cut(body[:min(len(body), limit)], []byte{0})
	return body
}

func (d *stockDecoder) decode(record []byte) error {
	ev, at := &d.event, &d.at
	if len(record) < at.body {
		return d.decodeBareFree(record)
	}
	ids, body := record[at.pid:at.pid+12], record[at.body:]
	*ev = event.Event{}
	ev.Time = int64(le.Uint64(record))*1e9 + int64(d.word(record[8:]))
	ev.TID = le.Uint32(ids[4:])
	ev.Addr = d.word(record[16:])
	ev.Size = d.word(record[at.size:])
	if d.pid != 0 {
		if err := d.checkPID(le.Uint32(ids)); err != nil {
			return err
		}
	}
	code, tag := le.Uint16(ids[8:]), le.Uint16(ids[10:])
	if code > uint16(untracedRecord) {
		return d.decodeNote(code, tag, record, body)
	}
	callFailed := ev.Addr == 0 || d.isMinusOne(ev.Addr)
	if callFailed || recordType(code) == freeRecord && d.isFailedRealloc(record) {
		return nil
	}
	d.decodeKind(recordType(code), tag)
	d.time = ev.Time
	if at.chain != 0 {
		ev.Chain = le.Uint64(record[at.chain:])
	}
	if d.fp {
		d.decodeAddresses(body)
	} else if len(body) >= registerBytes {
		d.decodeSnapshot(body)
	}
	d.handle(ev)
	return nil
}

func (d *stockDecoder) checkPID(pid uint32) error {
	switch pid {
	case 0: // this kind of record has none
	case d.pid:
		d.pid = 0
	default:
		return fmt.Errorf("a record has pid %d and the handshake had %d, so this is not the wire of that release", pid, d.pid)
	}
	return nil
}

func (d *stockDecoder) isMinusOne(addr uint64) bool {
	return addr == ^uint64(0) || d.narrow && addr == 0xffffffff
}

func (d *stockDecoder) decodeKind(kind recordType, tag uint16) {
	ev := &d.event
	switch kind {
	case mallocRecord:
		ev.Kind, ev.TimeOrders = event.Malloc, d.orderedFrees
	case freeRecord:
		ev.Kind = event.Free
		ev.TimeOrders = d.orderedFrees
		ev.Early = d.timedEarly
	case mmapRecord:
		ev.Kind = event.Mmap
	case mmapFileRecord:
		ev.Kind, ev.Text = event.MmapFile, d.fileName(ev.Addr, tag)
	case munmapRecord:
		ev.Kind = event.Munmap
		ev.TimeOrders = d.orderedMunmaps
		ev.Early = d.dialect.earlyFrees
	case tracedRecord:
		ev.Kind, ev.Text = event.TracedAlloc, d.takeTag(tag)
	default:
		ev.Kind = event.TracedFree
		d.takeTag(tag)
	}
}

func (d *stockDecoder) decodeBareFree(record []byte) error {
	if len(record) != 8 && (len(record) != 4 || !d.narrow) {
		return fmt.Errorf("a record has %d bytes, and its header needs %d", len(record), d.at.body)
	}
	d.event = event.Event{Kind: event.Free, Addr: d.word(record), Early: d.dialect.earlyBare}
	if !d.event.Early {
		d.event.Time = d.time
	}
	if d.event.Addr != 0 {
		d.handle(&d.event)
	}
	return nil
}

// isFailedRealloc reports whether a free is followed by its own thread's failed malloc
// at the very same time. The block then lives on.
func (d *stockDecoder) isFailedRealloc(free []byte) bool {
	next, at := d.ring.peek(), &d.at
	if len(next) < at.body || d.word(next[16:]) != 0 {
		return false
	}
	isMalloc := recordType(le.Uint16(next[at.pid+8:])) == mallocRecord
	isSameCall := le.Uint32(next[at.pid+4:]) == d.event.TID && bytes.Equal(next[:12], free[:12])
	return isMalloc && isSameCall && d.word(next[at.size:]) != 0 // a realloc to size 0 does free
}

func (d *stockDecoder) decodeAddresses(body []byte) {
	var adjust uint64
	if d.dialect.lessFour {
		adjust = 4
	}
	pcs := d.words[:min(len(body)/8, len(d.words))]
	for i := range pcs {
		pc := le.Uint64(body[8*i:])
		if pc == 0 {
			pcs = pcs[:i]
			break
		}
		pcs[i] = pc + adjust
	}
	if len(pcs) > 0 {
		d.event.Stack = event.Addresses
		d.event.PCs = pcs
		d.event.Cut = len(pcs) >= d.depth
	}
}

func (d *stockDecoder) decodeSnapshot(body []byte) {
	regs := d.words[:33]
	if d.narrow {
		regs = regs[:16]
		for i := range regs {
			regs[i] = uint64(le.Uint32(body[4*i:]))
		}
	} else {
		for i := range regs {
			regs[i] = le.Uint64(body[8*i:])
		}
	}
	if regs[len(regs)-1] != 0 { // or the body is a blank
		d.event.Stack = event.Copy
		d.event.Regs = regs
		d.event.Memory = body[registerBytes:]
	}
}

// decodeNote decodes the records that have text in place of a stack.
func (d *stockDecoder) decodeNote(code, tag uint16, record, body []byte) error {
	ev, kind := &d.event, recordType(code)
	if code > uint16(prctlRecord) {
		var known bool
		kind, known = d.dialect.types[code]
		if !known {
			return fmt.Errorf("record type %d is not one of this release's", code)
		}
	}
	ev.Text = text(body, longestName)
	switch kind {
	case tagRecord:
		d.addTag(tag, ev.Text)
		return nil
	case endRecord: // other threads may still write, so the end of the socket is what counts
		return nil
	case threadNameRecord:
		ev.Kind = event.ThreadName
	case prctlRecord:
		ev.Kind = event.NameMapping
	case scriptRecord:
		ev.Kind = event.ScriptStack
		ev.Chain = le.Uint64(record[d.at.chain:])
		ev.Text = text(body, longestText)
	case allocatorRecord:
		ev.Kind, ev.Text = event.AllocatorStats, text(body, longestText)
	case fileRecord:
		flags := le.Uint32(record[8:])
		ev.Kind = event.ModuleMap
		ev.Time = 0
		ev.Offset = le.Uint64(record)
		ev.Executable = flags&mapExecutable != 0
		if ev.Addr+ev.Size <= ev.Addr || d.isMinusOne(ev.Addr) {
			return nil
		}
		d.addFile(flags&mapFixed != 0)
	}
	d.handle(ev)
	return nil
}
