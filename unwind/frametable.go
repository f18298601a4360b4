package unwind

import (
	"bytes"
	"cmp"
	"slices"
	"sort"

	"nativehook/elf"
)

// A frameTable is an .eh_frame or .debug_frame section and a way to search it.
type frameTable struct {
	elf.Span
	wordSize int
	isDebug  bool
	// The linker's sorted pairs of function and FDE, relative to headerAddress...
	pairs         []byte
	headerAddress uint64
	// ...or, without those, ours.
	index []indexedFDE
}

type indexedFDE struct{ start, offset uint64 }

// A cie holds what the FDEs of many functions share.
type cie struct {
	codeAlignment   uint64
	dataAlignment   int64
	returnColumn    uint64
	pointerEncoding byte
	hasData, signal bool
	instructions    cursor
}

// An fde describes one function.
type fde struct {
	cie
	start, size  uint64
	instructions cursor
}

// useHeader takes the search table of .eh_frame_hdr if it has the usual form,
// and returns the address of .eh_frame.
func (t *frameTable) useHeader(header elf.Span) (frames uint64, ok bool) {
	const signed4FromHeader = 0x3b
	c := newCursor(header, 0, t.wordSize)
	version := c.byte()
	framesEncoding := c.byte()
	countEncoding := c.byte()
	tableEncoding := c.byte()
	frames = c.pointer(framesEncoding)
	if c.failed || version != 1 {
		return 0, false
	}
	count := c.pointer(countEncoding)
	if !c.failed && tableEncoding == signed4FromHeader && count <= uint64(len(c.rest))/8 {
		t.pairs, t.headerAddress = c.rest[:8*count], header.Address
	}
	return frames, true
}

func (t *frameTable) scan() {
	for offset := uint64(0); ; {
		_, _, _, next := t.entry(offset)
		if next == 0 {
			break
		}
		// Linkers move the entries of discarded functions to address 0.
		if f, ok := t.fde(offset); ok && f.start != 0 && f.size != 0 {
			t.index = append(t.index, indexedFDE{f.start, offset})
		}
		offset = next
	}
	slices.SortFunc(t.index, func(a, b indexedFDE) int { return cmp.Compare(a.start, b.start) })
}

// find returns the FDE that covers an address.
func (t *frameTable) find(address uint64) (fde, bool) {
	var offset uint64
	if len(t.pairs) > 0 {
		field := func(at int) uint64 { return t.headerAddress + uint64(int32(le.Uint32(t.pairs[at:]))) }
		i := sort.Search(len(t.pairs)/8, func(i int) bool { return field(8*i) > address })
		if i == 0 {
			return fde{}, false
		}
		offset = field(8*i-4) - t.Address
	} else {
		i := sort.Search(len(t.index), func(i int) bool { return t.index[i].start > address })
		if i == 0 {
			return fde{}, false
		}
		offset = t.index[i-1].offset
	}
	f, ok := t.fde(offset)
	return f, ok && address-f.start < f.size
}

// entry reads the common start of a CIE or FDE. At the table's end, next is 0.
func (t *frameTable) entry(offset uint64) (body cursor, cieOffset uint64, isCIE bool, next uint64) {
	c := newCursor(t.Span, offset, t.wordSize)
	length, idSize := c.unsigned(4), 4
	if length == 0xffffffff {
		length = c.unsigned(8)
		if t.isDebug {
			idSize = 8
		}
	}
	idOffset := c.address - t.Address
	body = c.split(length)
	id := body.unsigned(idSize)
	if body.failed {
		return body, 0, false, 0
	}
	if t.isDebug {
		return body, id, id == ^uint64(0)>>(64-8*idSize), idOffset + length
	}
	return body, idOffset - id, id == 0, idOffset + length
}

func (t *frameTable) fde(offset uint64) (f fde, ok bool) {
	c, cieOffset, isCIE, _ := t.entry(offset)
	if c.failed || isCIE {
		return f, false
	}
	f.cie, ok = t.cie(cieOffset)
	if !ok {
		return f, false
	}
	f.start = c.pointer(f.pointerEncoding)
	f.size = c.pointer(f.pointerEncoding & 0x0f)
	if t.wordSize == 4 {
		f.start &^= 1 // Thumb
	}
	if f.hasData {
		c.take(c.uleb())
	}
	f.instructions = c
	return f, !c.failed
}

func (t *frameTable) cie(offset uint64) (common cie, ok bool) {
	const maxAugmentation = 16
	c, _, isCIE, _ := t.entry(offset)
	version := c.byte()
	augmentation, _, ended := bytes.Cut(c.rest[:min(len(c.rest), maxAugmentation)], []byte{0})
	if !isCIE || !ended {
		return common, false
	}
	c.take(uint64(len(augmentation)) + 1)
	if version >= 4 {
		c.take(2) // address and segment sizes
	}
	common.codeAlignment, common.dataAlignment = c.uleb(), c.sleb()
	if version == 1 {
		common.returnColumn = uint64(c.byte())
	} else {
		common.returnColumn = c.uleb()
	}
	var data cursor
	augmentation, common.hasData = bytes.CutPrefix(augmentation, []byte("z"))
	if common.hasData {
		data = c.split(c.uleb())
	}
	for _, letter := range augmentation {
		switch letter {
		case 'R':
			common.pointerEncoding = data.byte()
		case 'P':
			data.pointer(data.byte() & 0x0f)
		case 'L':
			data.byte()
		case 'S':
			common.signal = true
		case 'B', 'G': // arm64's B key and tagged frames
		default:
			return common, false
		}
	}
	common.instructions = c
	return common, !c.failed && !data.failed
}
