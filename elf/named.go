package elf

import (
	"bytes"
	goelf "debug/elf"
)

// Named returns the functions whose names are wanted, from the tables that Symbol searches.
// A function with several names comes once for each. Indirect functions are left out,
// and an address keeps its Thumb bit.
func (f *File) Named(wanted func(name []byte) bool) []Symbol {
	f.symbolsOnce.Do(f.indexSymbols)
	return f.namedIn(f.symbols.tables, goelf.STT_FUNC, wanted)
}

// Exported is Named for the dynamic symbols alone, which needs no debug file.
func (f *File) Exported(wanted func(name []byte) bool) []Symbol {
	var dynamic symbolIndex
	f.guard(func() { dynamic.addTable(f, goelf.SHT_DYNSYM) })
	return f.namedIn(dynamic.tables, goelf.STT_FUNC, wanted)
}

// Variables is Named for data.
func (f *File) Variables(wanted func(name []byte) bool) []Symbol {
	f.symbolsOnce.Do(f.indexSymbols)
	return f.namedIn(f.symbols.tables, goelf.STT_OBJECT, wanted)
}

// WritableSegments returns where all of the file's variables lie, as symbols without names.
func (f *File) WritableSegments() (found []Symbol) {
	for _, s := range f.segments {
		if s.kind == goelf.PT_LOAD && s.flags&goelf.PF_W != 0 {
			found = append(found, Symbol{Address: s.address, Size: s.memorySize})
		}
	}
	return found
}

func (f *File) namedIn(tables []symbolTable, kind goelf.SymType, wanted func(name []byte) bool) (found []Symbol) {
	for _, table := range tables {
		f.guard(func() {
			for i := range table.count() {
				r := table.record(i)
				if !r.isDefined() || goelf.ST_TYPE(byte(r.class)) != kind {
					continue
				}
				name, _, _ := bytes.Cut(cString(table.names, uint64(r.name), maxSymbolName), []byte("@"))
				if wanted(name) {
					found = append(found, Symbol{string(name), r.address, r.size})
				}
			}
		})
		table.file.Release()
	}
	return found
}
