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
	dialect *dialect
	at      recordLayout
	narrow  bool
	fp      bool
	depth   int
	// timedEarly says that a free's time tells whether it was overtaken.
	timedEarly bool
	pid        uint32 // that the first record must hold; 0 once it has

	ring   stockRing
	handle func(*event.Event)
	event  event.Event
	time   int64 // the latest seen
	words  [maxAddresses]uint64

	tags   map[uint16][]byte
	files  [16]mappedFile // the latest, since other threads' records come between a mapping's
	latest int
}

type mappedFile struct {
	addr, size uint64
	path       []byte
	fixed      bool
	tagged     bool
}

func (f *mappedFile) name() []byte { return f.path[bytes.LastIndexByte(f.path, '/')+1:] }

func newStockDecoder(d *dialect, c *pb.NativeHookConfig, block []byte, narrow int) stockDecoder {
	// A realloc's free looks like any other and is timed after the call, so times are trusted
	// only where they are needed: when an expected free may never come.
	lossy := !c.Blocked || c.FilterSize != 0 || c.SampleInterval > 1
	return stockDecoder{
		dialect: d, at: d.records[narrow], narrow: narrow == 1, fp: c.FpUnwind, depth: int(min(c.MaxStackDepth, maxAddresses)),
		timedEarly: d.earlyFrees && lossy && !d.bareFrees(c), ring: newStockRing(block, narrow), tags: map[uint16][]byte{},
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
	ev.Time, ev.TID = int64(le.Uint64(record))*1e9+int64(d.word(record[8:])), le.Uint32(ids[4:])
	ev.Addr, ev.Size = d.word(record[16:]), d.word(record[at.size:])
	if d.pid != 0 {
		if pid := le.Uint32(ids); pid == d.pid {
			d.pid = 0
		} else if pid != 0 {
			return fmt.Errorf("a record has pid %d and the handshake had %d, so this is not the wire of that release", pid, d.pid)
		}
	}
	code, tag := le.Uint16(ids[8:]), le.Uint16(ids[10:])
	switch kind := recordType(code); {
	case code > uint16(untracedRecord):
		return d.decodeNote(code, tag, record, body)
	case ev.Addr == 0 || d.narrow && ev.Addr == 0xffffffff || ev.Addr == ^uint64(0): // it failed
		return nil
	case kind == mallocRecord:
		ev.Kind = event.Malloc
	case kind == freeRecord:
		if d.isFailedRealloc(record) {
			return nil
		}
		ev.Kind, ev.Early = event.Free, d.timedEarly
	case kind == mmapRecord:
		ev.Kind = event.Mmap
	case kind == mmapFileRecord:
		ev.Kind, ev.Text = event.MmapFile, d.fileName(ev.Addr, tag)
	case kind == munmapRecord:
		ev.Kind, ev.Early = event.Munmap, d.dialect.earlyFrees
	case kind == tracedRecord:
		ev.Kind, ev.Text = event.TracedAlloc, d.tags[tag]
	default:
		ev.Kind = event.TracedFree
	}
	if d.time = ev.Time; at.chain != 0 {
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
	return len(next) >= at.body && d.word(next[16:]) == 0 && recordType(le.Uint16(next[at.pid+8:])) == mallocRecord &&
		le.Uint32(next[at.pid+4:]) == d.event.TID && d.word(next[at.size:]) != 0 && bytes.Equal(next[:12], free[:12])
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
		d.event.Stack, d.event.PCs, d.event.Cut = event.Addresses, pcs, len(pcs) >= d.depth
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
		d.event.Stack, d.event.Regs, d.event.Memory = event.Snapshot, regs, body[registerBytes:]
	}
}

// decodeNote decodes the records that have text in place of a stack.
func (d *stockDecoder) decodeNote(code, tag uint16, record, body []byte) error {
	ev, kind := &d.event, recordType(code)
	if code > uint16(prctlRecord) {
		var known bool
		if kind, known = d.dialect.types[code]; !known {
			return fmt.Errorf("record type %d is not one of this release's", code)
		}
	}
	switch ev.Text = text(body, longestName); kind {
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
		ev.Kind, ev.Chain, ev.Text = event.ScriptStack, le.Uint64(record[d.at.chain:]), text(body, longestText)
	case allocatorRecord:
		ev.Kind, ev.Text = event.AllocatorStats, text(body, longestText)
	case fileRecord:
		flags := le.Uint32(record[8:])
		ev.Kind, ev.Time, ev.Offset, ev.Executable = event.ModuleMap, 0, le.Uint64(record), flags&mapExecutable != 0
		if ev.Addr+ev.Size <= ev.Addr || d.narrow && ev.Addr == 0xffffffff {
			return nil
		}
		d.addFile(flags&mapFixed != 0)
	}
	d.handle(ev)
	return nil
}

// recentFile returns the latest file mapping that passes a test, or nil.
func (d *stockDecoder) recentFile(test func(*mappedFile) bool) *mappedFile {
	for age := range d.files {
		if f := &d.files[(d.latest+len(d.files)-age)%len(d.files)]; f.size != 0 && test(f) {
			return f
		}
	}
	return nil
}

func (d *stockDecoder) addFile(fixed bool) {
	ev := &d.event
	if fixed && len(ev.Text) == 0 { // 4.1: a segment of the library whose room was reserved just before
		whole := d.recentFile(func(f *mappedFile) bool { return !f.fixed && ev.Addr-f.addr < f.size })
		if whole == nil {
			whole = d.recentFile(func(f *mappedFile) bool { return !f.fixed })
		}
		if whole != nil {
			ev.Text = whole.path
		}
	}
	d.latest = (d.latest + 1) % len(d.files)
	f := &d.files[d.latest]
	*f = mappedFile{addr: ev.Addr, size: ev.Size, path: append(f.path[:0], ev.Text...), fixed: fixed}
	ev.Text = f.path
}

func (d *stockDecoder) addTag(id uint16, name []byte) {
	if d.dialect.mmapTags {
		if f := d.recentFile(func(f *mappedFile) bool { return !f.tagged && bytes.Equal(f.name(), name) }); f != nil {
			f.tagged = true
			return
		}
	}
	if id != 0 && d.tags[id] == nil {
		d.tags[id] = bytes.Clone(name[:min(len(name), 256)])
	}
}

// fileName prefers the path, since a process sends a tag's text only to its first recording.
func (d *stockDecoder) fileName(addr uint64, tag uint16) []byte {
	if f := d.recentFile(func(f *mappedFile) bool { return f.addr == addr }); f != nil && len(f.path) > 0 {
		return f.name()
	} else if d.dialect.mmapTags {
		return nil
	}
	return d.tags[tag]
}
