package elf

import (
	"bytes"
	goelf "debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
)

// The headers are parsed here and not by debug/elf, which copies what it reads
// and refuses a whole file for one bad section.

var (
	le        = binary.LittleEndian
	errNotELF = errors.New("not an ELF file")
)

const (
	maxSegments = 256 // each lookup scans them; real files have about a dozen
	maxNameSize = 256 // of a section, library or debug file
	maxIDSize   = 64
)

type headers struct {
	is64     bool
	machine  goelf.Machine
	entry    uint64
	segments []segment
	sections []section
}

type segment struct {
	kind                                  goelf.ProgType
	flags                                 goelf.ProgFlag
	offset, address, fileSize, memorySize uint64
}

func (s segment) isCode() bool { return s.kind == goelf.PT_LOAD && s.flags&goelf.PF_X != 0 }

type section struct {
	name                  string
	kind                  goelf.SectionType
	flags                 goelf.SectionFlag
	address, offset, size uint64
	link, info            uint32
}

// fields reads a structure whose length the caller has checked.
type fields struct {
	rest []byte
	is64 bool
}

func (r *fields) next(size int) []byte {
	field := r.rest[:size]
	r.rest = r.rest[size:]
	return field
}

func (r *fields) u16() uint64 { return uint64(le.Uint16(r.next(2))) }
func (r *fields) u32() uint32 { return le.Uint32(r.next(4)) }

func (r *fields) word() uint64 {
	if r.is64 {
		return le.Uint64(r.next(8))
	}
	return uint64(r.u32())
}

// sized picks the size of a structure in this file's class.
func (f *File) sized(in32, in64 uint64) uint64 {
	if f.is64 {
		return in64
	}
	return in32
}

func (f *File) parse() error {
	header := f.slice(0, 64)
	if !bytes.HasPrefix(header, []byte(goelf.ELFMAG)) {
		return errNotELF
	}
	if goelf.Data(header[goelf.EI_DATA]) != goelf.ELFDATA2LSB {
		return errors.New("big-endian ELF files are not supported")
	}
	f.is64 = goelf.Class(header[goelf.EI_CLASS]) == goelf.ELFCLASS64
	r := fields{header[18:], f.is64}
	f.machine = goelf.Machine(r.u16())
	r.u32() // version
	f.entry = r.word()
	segmentsAt, sectionsAt := r.word(), r.word()
	r.next(6) // flags, header size
	segmentSize, segmentCount := r.u16(), r.u16()
	sectionSize := r.u16()
	sectionCount := r.u16()
	namesIndex := r.u16()

	table := f.slice(segmentsAt, segmentSize*segmentCount)
	if segmentCount > maxSegments || segmentCount > 0 && (table == nil || segmentSize < f.sized(32, 56)) {
		return fmt.Errorf("its %d program headers at offset %#x are damaged or cut off", segmentCount, segmentsAt)
	}
	for i := range segmentCount {
		f.segments = append(f.segments, parseSegment(fields{table[i*segmentSize:], f.is64}))
	}
	// Without section headers a file still unwinds, so their loss is no error.
	if table := f.slice(sectionsAt, sectionSize*sectionCount); table != nil && sectionSize >= f.sized(40, 64) {
		f.parseSections(table, sectionSize, namesIndex)
	}
	f.buildID = f.findBuildID()
	return nil
}

func parseSegment(r fields) segment {
	s := segment{kind: goelf.ProgType(r.u32())}
	if r.is64 {
		s.flags = goelf.ProgFlag(r.u32())
	}
	s.offset, s.address = r.word(), r.word()
	r.word() // physical address
	s.fileSize, s.memorySize = r.word(), r.word()
	if !r.is64 {
		s.flags = goelf.ProgFlag(r.u32())
	}
	return s
}

func (f *File) parseSections(table []byte, entrySize, namesIndex uint64) {
	f.sections = make([]section, uint64(len(table))/entrySize)
	nameOffsets := make([]uint32, len(f.sections))
	for i := range f.sections {
		r := fields{table[uint64(i)*entrySize:], f.is64}
		nameOffsets[i] = r.u32()
		f.sections[i] = section{
			kind: goelf.SectionType(r.u32()), flags: goelf.SectionFlag(r.word()),
			address: r.word(), offset: r.word(), size: r.word(), link: r.u32(), info: r.u32(),
		}
	}
	if namesIndex < uint64(len(f.sections)) {
		names := f.stored(&f.sections[namesIndex])
		for i, offset := range nameOffsets {
			f.sections[i].name = string(cString(names, uint64(offset), maxNameSize))
		}
	}
}

// section finds a section that has contents in this file.
func (f *File) section(name string) *section {
	for i := range f.sections {
		if s := &f.sections[i]; s.name == name && s.kind != goelf.SHT_NOBITS {
			return s
		}
	}
	return nil
}

// stored returns a section's bytes as they lie in the file.
func (f *File) stored(s *section) []byte {
	if s.kind == goelf.SHT_NOBITS {
		return nil
	}
	return f.slice(s.offset, s.size)
}

// cString returns the string at offset, or nil unless it ends within limit bytes.
func cString(table []byte, offset uint64, limit int) []byte {
	if offset >= uint64(len(table)) {
		return nil
	}
	rest := table[offset:]
	if text, _, ended := bytes.Cut(rest[:min(len(rest), limit)], []byte{0}); ended {
		return text
	}
	return nil
}

func (f *File) findBuildID() []byte {
	if s := f.section(".note.gnu.build-id"); s != nil {
		return buildIDIn(f.stored(s))
	}
	for _, s := range f.segments {
		if s.kind == goelf.PT_NOTE {
			if id := buildIDIn(f.slice(s.offset, min(s.fileSize, 1<<16))); id != nil {
				return id
			}
		}
	}
	return nil
}

func buildIDIn(notes []byte) []byte {
	const noteBuildID = 3
	for len(notes) >= 12 {
		nameSize := uint64(le.Uint32(notes))
		size := uint64(le.Uint32(notes[4:]))
		kind := le.Uint32(notes[8:])
		start := 12 + (nameSize+3)&^3
		if start+size > uint64(len(notes)) {
			return nil
		}
		if kind == noteBuildID && string(notes[12:12+nameSize]) == "GNU\x00" && size > 0 && size <= maxIDSize {
			return bytes.Clone(notes[start : start+size])
		}
		notes = notes[min((start+size+3)&^3, uint64(len(notes))):]
	}
	return nil
}

// dynamic returns the value of a tag in the dynamic segment.
func (f *File) dynamic(tag goelf.DynTag) (uint64, bool) {
	r := fields{f.Segment(goelf.PT_DYNAMIC).Bytes, f.is64}
	for uint64(len(r.rest)) >= f.sized(8, 16) {
		if key, value := r.word(), r.word(); key == uint64(tag) {
			return value, true
		} else if key == uint64(goelf.DT_NULL) {
			break
		}
	}
	return 0, false
}
