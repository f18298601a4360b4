package elf

import (
	"bytes"
	"cmp"
	goelf "debug/elf"
	"iter"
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
	tables []symbolTable
	ranges []addressRange
	lowest uint64 // where the first range starts
	shift  int    // the log of a range's length
}

type symbolTable struct {
	file           *File
	records, names []byte
	locals         uint32   // they come first
	next           []uint32 // for each function, the rest of its range's chain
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
	return (kind == goelf.STT_FUNC || kind == goelf.STT_GNU_IFUNC) && r.isDefined()
}

func (r symbolRecord) isDefined() bool {
	return goelf.SectionIndex(r.class>>16) != goelf.SHN_UNDEF && r.name != 0
}

// addTable adds f's table of a kind, and reports whether there is one.
func (x *symbolIndex) addTable(f *File, kind goelf.SectionType) bool {
	if f == nil {
		return false
	}
	for i, s := range f.sections {
		if s.kind == kind && uint64(s.link) < uint64(len(f.sections)) {
			x.tables = append(x.tables, symbolTable{file: f, records: f.contents(&f.sections[i]), names: f.contents(&f.sections[s.link]), locals: s.info})
			return true
		}
	}
	return false
}

func (x *symbolIndex) resolve(reference uint32) (table *symbolTable, i uint32) {
	return &x.tables[reference>>referenceBits], reference & (1<<referenceBits - 1)
}

func (f *File) indexSymbols() {
	var x symbolIndex
	whole := f.guard(func() {
		dynamic := x.addTable(f, goelf.SHT_DYNSYM)
		own := x.addTable(f, goelf.SHT_SYMTAB)
		if dynamic && own && x.tables[1].globals() >= x.tables[0].globals() {
			x.tables = x.tables[1:] // nothing was stripped, so it repeats the other
		} else if !own && !x.addTable(f.debugFile(), goelf.SHT_SYMTAB) {
			x.addTable(f.miniDebugInfo(), goelf.SHT_SYMTAB)
			x.addGoFunctions(f)
		}
		x.chainFunctions(f.segments)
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

// An alias is one of the names of a function.
type alias struct {
	symbolEntry
	name  []byte
	local bool
}

func (x *symbolIndex) alias(e symbolEntry) alias {
	table, i := x.resolve(e.reference)
	r := table.record(i)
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

// covering returns the innermost function that holds address.
func (x *symbolIndex) covering(address uint64) Symbol {
	var best alias
	looked := 0
	x.downFrom(address, func(e symbolEntry) bool {
		if len(best.name) > 0 && e.address != best.address {
			return false
		}
		// A symbol without a size vouches only for its first byte.
		if address-e.address < uint64(max(e.size, 1)) {
			if candidate := x.alias(e); candidate.better(best) {
				best = candidate
			}
		}
		looked++
		return looked < maxNested
	})
	return Symbol{string(best.name), best.address, uint64(best.size)}
}

// Symbol returns the function that holds an ELF address. An address outside
// every function has none, however near one is.
func (f *File) Symbol(address uint64) (symbol Symbol, ok bool) {
	f.symbolsOnce.Do(f.indexSymbols)
	if len(f.symbols.ranges) > 0 {
		f.guard(func() { symbol = f.symbols.covering(address) })
	}
	return symbol, symbol.Name != ""
}

// Aliases returns every name, mangled, of the function that holds an ELF address. Identical
// functions that a linker has folded into one are among them.
func (f *File) Aliases(address uint64) (aliases []string) {
	symbol, ok := f.Symbol(address)
	if !ok {
		return nil
	}
	f.guard(func() {
		f.symbols.downFrom(symbol.Address, func(e symbolEntry) bool {
			if e.address == symbol.Address && uint64(e.size) == symbol.Size {
				aliases = append(aliases, string(f.symbols.alias(e).name))
			}
			return e.address == symbol.Address && len(aliases) < maxNested
		})
	})
	return aliases
}

// Symbols yields the functions in order of address, each under one name.
func (f *File) Symbols() iter.Seq[Symbol] {
	return func(yield func(Symbol) bool) {
		f.symbolsOnce.Do(f.indexSymbols)
		defer f.Release()
		for number := range f.symbols.ranges {
			var entries []symbolEntry
			f.guard(func() { entries = f.symbols.sortedRange(number) })
			for i, e := range entries {
				if i+1 < len(entries) && entries[i+1].address == e.address {
					continue
				}
				if symbol, ok := f.Symbol(e.address); ok && symbol.Address == e.address && !yield(symbol) {
					return
				}
			}
		}
	}
}
