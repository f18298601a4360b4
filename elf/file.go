// Package elf tells what a binary says: its segments, build id, symbols, source
// lines and unwind sections.
//
// It reads little-endian files of either word size on any host, through mmap
// and lazily: opening parses only the headers, the first Symbol builds an index,
// and only Lines touches DWARF. Files are untrusted. A damaged table, or a file
// truncated after it was opened, gives "not found" and never a crash.
//
// A File is safe for concurrent use, except for Close.
package elf

import (
	"bytes"
	"cmp"
	goelf "debug/elf"
	"errors"
	"fmt"
	"os"
	"path"
	"sync"

	"nativehook/internal/mapped"
)

// Options say where and how further files are found. A File keeps its options,
// since it looks for its debug file only when that is first needed.
type Options struct {
	// SymbolDirs are searched for debug files, before /usr/lib/debug.
	SymbolDirs []string
	// Open opens every file, debug files included. Nil opens with our own rights.
	Open func(path string) (*os.File, error)
	// Warn hears of files that were found but could not be used. It may be nil.
	Warn func(message string)
	// Fetch is the last resort. It returns the path of the debug file with a build id, or "". It may be nil.
	Fetch func(buildID []byte) string
}

// thenFetched yields the paths, and then that of a fetched file if none of them would do.
func (o Options) thenFetched(paths []string, buildID []byte) func(func(string) bool) {
	return func(yield func(string) bool) {
		for _, path := range paths {
			if !yield(path) {
				return
			}
		}
		if o.Fetch == nil || len(buildID) == 0 {
			return
		}
		if path := o.Fetch(buildID); path != "" {
			yield(path)
		}
	}
}

func (o Options) open(path string) (*os.File, error) {
	if o.Open != nil {
		return o.Open(path)
	}
	return mapped.Open(path)
}

func (o Options) warnf(format string, args ...any) {
	if o.Warn != nil {
		o.Warn(fmt.Sprintf(format, args...))
	}
}

// A File is an executable, a shared library or a separate debug file.
type File struct {
	name   string
	opts   Options
	region mapped.Region
	base   uint64 // where the image starts in its archive
	headers
	buildID []byte

	debugOnce   sync.Once
	debug       *File // the separate debug file, if any
	symbolsOnce sync.Once
	symbols     symbolIndex
	linesOnce   sync.Once
	lines       *lineIndex
	importsOnce sync.Once
	imports     map[uint64]string // by their slots
	variables   variableIndex
}

// Open opens the ELF file at path. If path is a zip archive (.hap, .apk), offset
// is the file offset of a mapping, and picks the library that lies there.
func Open(path string, offset uint64, opts Options) (*File, error) {
	f, err := opts.open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return FromFile(f, path, offset, opts)
}

// FromFile is Open for a regular file that is open already. It does not keep f.
func FromFile(f *os.File, name string, offset uint64, opts Options) (*File, error) {
	return load(f, name, opts, func(m member) bool { return offset-uint64(m.offset) < uint64(m.size) })
}

// FromBytes reads an image in memory, such as the vdso. It keeps image.
func FromBytes(name string, image []byte) (*File, error) {
	file := &File{name: name, region: mapped.Region{Bytes: image}}
	if err := file.parse(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return file, nil
}

// load maps f, or the first member that pick accepts if f is an archive.
func load(f *os.File, name string, opts Options, pick func(member) bool) (*File, error) {
	file := &File{name: name, opts: opts}
	if err := file.mapImage(f, pick); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return file, nil
}

func (f *File) mapImage(from *os.File, pick func(member) bool) error {
	size, err := mapped.Size(from)
	if err != nil {
		return err
	}
	var magic [4]byte
	if _, err := from.ReadAt(magic[:], 0); err != nil {
		return errNotELF
	}
	image := member{size: size}
	if bytes.HasPrefix(magic[:], []byte("PK")) {
		image, err = findMember(from, size, pick)
		if err != nil {
			return err
		}
	} else if string(magic[:]) != goelf.ELFMAG {
		return errNotELF
	}
	f.region, err = mapped.Map(from, image.offset, image.size)
	if err != nil {
		return err
	}
	f.base = uint64(image.offset)
	fault := mapped.Guard(func() {
		err = f.parse()
		if err == nil && image.name != "" {
			f.name += "!" + cmp.Or(f.SOName(), path.Base(image.name))
		}
	})
	f.region.Release()
	return errors.Join(fault, err)
}

// Name returns "PATH", or "PATH.hap!SONAME" for a library inside an archive.
func (f *File) Name() string { return f.name }

// ArchiveOffset returns where a library starts in its archive, or 0.
func (f *File) ArchiveOffset() uint64 { return f.base }

// BuildID returns the GNU build id, or nil.
func (f *File) BuildID() []byte { return f.buildID }

// Machine returns the instruction set.
func (f *File) Machine() goelf.Machine { return f.machine }

// Entry returns the ELF address of the entry point, or 0.
func (f *File) Entry() uint64 { return f.codeAddress(f.entry) }

// codeAddress clears the bit that marks Thumb code.
func (f *File) codeAddress(address uint64) uint64 {
	if f.machine == goelf.EM_ARM {
		return address &^ 1
	}
	return address
}

// Release takes the pages read so far out of the resident set. The file stays usable.
func (f *File) Release() { f.region.Release() }

// Close unmaps the file and its debug file. Slices that it returned become invalid.
func (f *File) Close() {
	if f == nil {
		return
	}
	f.lines.close()
	f.debug.Close()
	f.region.Close()
	f.headers = headers{}
	f.debug = nil
	f.symbols = symbolIndex{}
	f.lines = nil
}

// Address turns an offset in the mapped file (the archive, for a library inside
// one) into an ELF address. It fails outside the executable segments.
//
// Only these are tried because lld packs several segments into one file page,
// each with its own distance between offset and address.
func (f *File) Address(fileOffset uint64) (uint64, bool) {
	for _, s := range f.segments {
		// The end counts: a call may be the segment's last instruction.
		if into := fileOffset - f.base - s.offset; s.isCode() && into <= s.memorySize {
			return s.address + into, true
		}
	}
	return 0, false
}

// Code returns the ELF address of the first executable segment and its offset
// in the mapped file, or zeros.
func (f *File) Code() (vaddr, fileOffset uint64) {
	for _, s := range f.segments {
		if s.isCode() {
			return s.address, f.base + s.offset
		}
	}
	return 0, 0
}

// LoadShifts returns the ELF address less the file offset, for the first and for the last loaded segment.
func (f *File) LoadShifts() (first, last uint64) {
	seen := false
	for _, s := range f.segments {
		if s.kind != goelf.PT_LOAD {
			continue
		}
		last = s.address - s.offset
		if !seen {
			first, seen = last, true
		}
	}
	return first, last
}

// A Span is a run of bytes and the ELF address of the first. The bytes may be
// mapped memory, which faults if the file has been truncated since.
type Span struct {
	Address uint64
	Bytes   []byte
}

// Segment returns the first segment of a type, or an empty span.
func (f *File) Segment(kind goelf.ProgType) Span {
	for _, s := range f.segments {
		if s.kind == kind {
			return Span{s.address, f.slice(s.offset, s.fileSize)}
		}
	}
	return Span{}
}

// Section returns the decompressed section of that name, or an empty span.
func (f *File) Section(name string) Span {
	s := f.section(name)
	if s == nil {
		return Span{}
	}
	return Span{s.address, f.contents(s)}
}

// DebugSection is Section, but also looks in the separate debug file.
func (f *File) DebugSection(name string) Span {
	if f.section(name) == nil && f.debugFile() != nil {
		return f.debug.Section(name)
	}
	return f.Section(name)
}

// From returns the bytes from an ELF address to the end of its segment, or nil.
// They are mapped memory, as a Span's are.
func (f *File) From(address uint64) []byte {
	for _, s := range f.segments {
		if into := address - s.address; s.kind == goelf.PT_LOAD && into < s.fileSize {
			return f.slice(s.offset+into, s.fileSize-into)
		}
	}
	return nil
}

// Slice returns size bytes at an offset in the mapped file, or nil. They are
// mapped memory, as a Span's are.
func (f *File) Slice(fileOffset, size uint64) []byte { return f.slice(fileOffset-f.base, size) }

func (f *File) slice(offset, size uint64) []byte {
	image := f.region.Bytes
	if offset > uint64(len(image)) || size > uint64(len(image))-offset {
		return nil
	}
	return image[offset : offset+size : offset+size]
}

// guard runs read and reports whether the file held up under it.
func (f *File) guard(read func()) bool { return mapped.Guard(read) == nil }
