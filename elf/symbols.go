package elf

import (
	"bytes"
	"cmp"
	goelf "debug/elf"
	"iter"
	"math"
	"math/bits"
	"slices"
	"sort"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

const (
	maxSymbolName = 1 << 20
	// A symbol may lie inside a larger one. A lookup looks this many entries back for that.
	maxNested = 64
	// A reference is a table's number above the number of a symbol in it.
	referenceBits = 29
)

// A Symbol is a function.
type Symbol struct {
	Name          string // mangled, and without a version suffix
	Address, Size uint64 // an ELF address, without the Thumb bit
}

// symbolIndex orders the functions of several tables by address. Names stay in
// the file until they are asked for.
type symbolIndex struct {
	tables  []symbolTable
	entries []symbolEntry
}

type symbolTable struct {
	file           *File
	records, names []byte
	locals         uint32 // they come first
}

type symbolEntry struct {
	address         uint64
	size, reference uint32
}

// A symbolRecord has four fields, the most that the compiler keeps in registers.
type symbolRecord struct {
	name          uint32
	class         uint32 // st_info, st_other and st_shndx
	address, size uint64
}

func (t *symbolTable) count() uint32 {
	return uint32(min(uint64(len(t.records))/t.file.sized(16, 24), 1<<referenceBits))
}

func (t *symbolTable) globals() uint32 { return t.count() - min(t.locals, t.count()) }

func (t *symbolTable) record(i uint32) symbolRecord {
	r := t.records[uint64(i)*t.file.sized(16, 24):]
	if t.file.is64 {
		return symbolRecord{le.Uint32(r), le.Uint32(r[4:]), le.Uint64(r[8:]), le.Uint64(r[16:])}
	}
	return symbolRecord{le.Uint32(r), le.Uint32(r[12:]), uint64(le.Uint32(r[4:])), uint64(le.Uint32(r[8:]))}
}

func (r symbolRecord) isFunction() bool {
	kind := goelf.ST_TYPE(byte(r.class))
	return (kind == goelf.STT_FUNC || kind == goelf.STT_GNU_IFUNC) && goelf.SectionIndex(r.class>>16) != goelf.SHN_UNDEF && r.name != 0
}

// addTable adds f's table of a kind, and reports whether there is one.
func (x *symbolIndex) addTable(f *File, kind goelf.SectionType) bool {
	if f == nil {
		return false
	}
	for i, s := range f.sections {
		if s.kind == kind && uint64(s.link) < uint64(len(f.sections)) {
			x.tables = append(x.tables, symbolTable{f, f.contents(&f.sections[i]), f.contents(&f.sections[s.link]), s.info})
			return true
		}
	}
	return false
}

// functions yields the entry of every function in every table.
func (x *symbolIndex) functions(yield func(symbolEntry) bool) {
	for number := range x.tables {
		table := &x.tables[number]
		for i := range table.count() {
			r := table.record(i)
			if r.isFunction() && !yield(symbolEntry{
				table.file.codeAddress(r.address), uint32(min(r.size, math.MaxUint32)), uint32(number)<<referenceBits | i,
			}) {
				return
			}
		}
	}
}

func (f *File) indexSymbols() {
	var x symbolIndex
	whole := f.guard(func() {
		dynamic, own := x.addTable(f, goelf.SHT_DYNSYM), x.addTable(f, goelf.SHT_SYMTAB)
		if dynamic && own && x.tables[1].globals() >= x.tables[0].globals() {
			x.tables = x.tables[1:] // nothing was stripped, so it repeats the other
		} else if !own && !x.addTable(f.debugFile(), goelf.SHT_SYMTAB) {
			x.addTable(f.miniDebugInfo(), goelf.SHT_SYMTAB)
		}
		x.sortFunctions()
	})
	if !whole {
		f.opts.warnf("%s: truncated while its symbols were being read", f.name)
		return
	}
	for _, table := range x.tables {
		table.file.Release()
	}
	f.symbols = x
}

// sortFunctions fills entries. It is all that a library costs for the functions that are
// never asked for, so it deals them into narrow ranges of addresses and sorts only those.
func (x *symbolIndex) sortFunctions() {
	count, lowest, highest := 0, uint64(math.MaxUint64), uint64(0)
	for e := range x.functions {
		count, lowest, highest = count+1, min(lowest, e.address), max(highest, e.address)
	}
	ends := make([]uint32, count/2+1)
	shift := bits.Len64((highest - lowest) / uint64(len(ends)))
	rangeOf := func(e symbolEntry) *uint32 { return &ends[min((e.address-lowest)>>shift, uint64(len(ends)-1))] }
	for e := range x.functions {
		*rangeOf(e)++
	}
	total := uint32(0)
	for i, size := range ends {
		ends[i], total = total, total+size
	}
	x.entries = make([]symbolEntry, total)
	for e := range x.functions {
		if end := rangeOf(e); *end < total { // unless the file has changed under us
			x.entries[*end] = e
			*end++
		}
	}
	start := uint32(0)
	for _, end := range ends {
		if end > start+1 {
			slices.SortFunc(x.entries[start:end], func(a, b symbolEntry) int { return cmp.Compare(a.address, b.address) })
		}
		start = end
	}
}

// An alias is one of the names of a function.
type alias struct {
	symbolEntry
	name  []byte
	local bool
}

func (x *symbolIndex) alias(e symbolEntry) alias {
	table := &x.tables[e.reference>>referenceBits]
	r := table.record(e.reference & (1<<referenceBits - 1))
	name, _, _ := bytes.Cut(cString(table.names, uint64(r.name), maxSymbolName), []byte("@"))
	return alias{e, name, goelf.ST_BIND(byte(r.class)) == goelf.STB_LOCAL}
}

// better reports whether a person would sooner expect a than b: malloc before
// __libc_malloc, an exported name before a local one, free before cfree.
func (a alias) better(b alias) bool {
	if len(a.name) == 0 || len(b.name) == 0 {
		return len(a.name) > 0
	}
	underscores := func(name []byte) int { return len(name) - len(bytes.TrimLeft(name, "_")) }
	if order := cmp.Compare(underscores(a.name), underscores(b.name)); order != 0 {
		return order < 0
	}
	if a.local != b.local {
		return b.local
	}
	return cmp.Or(cmp.Compare(len(a.name), len(b.name)), bytes.Compare(a.name, b.name)) < 0
}

// covering returns the innermost function that holds address, among the entries before end.
func (x *symbolIndex) covering(address uint64, end int) Symbol {
	var best alias
	for i := end - 1; i >= max(0, end-maxNested); i-- {
		e := x.entries[i]
		if len(best.name) > 0 && e.address != best.address {
			break
		}
		// A symbol without a size vouches only for its first byte.
		if address-e.address < uint64(max(e.size, 1)) {
			if candidate := x.alias(e); candidate.better(best) {
				best = candidate
			}
		}
	}
	return Symbol{string(best.name), best.address, uint64(best.size)}
}

// Symbol returns the function that holds an ELF address. An address outside
// every function has none, however near one is.
func (f *File) Symbol(address uint64) (symbol Symbol, ok bool) {
	f.symbolsOnce.Do(f.indexSymbols)
	x := &f.symbols
	end := sort.Search(len(x.entries), func(i int) bool { return x.entries[i].address > address })
	f.guard(func() { symbol = x.covering(address, end) })
	return symbol, symbol.Name != ""
}

// Symbols yields the functions in order of address, each under one name.
func (f *File) Symbols() iter.Seq[Symbol] {
	return func(yield func(Symbol) bool) {
		f.symbolsOnce.Do(f.indexSymbols)
		defer f.Release()
		x := &f.symbols
		for i, e := range x.entries {
			if i+1 < len(x.entries) && x.entries[i+1].address == e.address {
				continue
			}
			var symbol Symbol
			f.guard(func() { symbol = x.covering(e.address, i+1) })
			if symbol.Name != "" && symbol.Address == e.address && !yield(symbol) {
				return
			}
		}
	}
}

// Demangle returns the source form of a C++ or Rust name, and any other name as it is.
func Demangle(name string) (readable string) {
	if !strings.HasPrefix(name, "_Z") && !strings.HasPrefix(name, "_R") {
		return name
	}
	defer func() {
		if recover() != nil { // the name is untrusted, and the library is not ours
			readable = name
		}
	}()
	// Substitutions let a short name expand exponentially, so stop at 2^16 bytes.
	return demangle.Filter(name, demangle.MaxLength(16))
}
