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
	return f.namedIn(f.symbols.tables, wanted)
}

// Exported is Named for the dynamic symbols alone, which needs no debug file.
func (f *File) Exported(wanted func(name []byte) bool) []Symbol {
	var dynamic symbolIndex
	f.guard(func() { dynamic.addTable(f, goelf.SHT_DYNSYM) })
	return f.namedIn(dynamic.tables, wanted)
}

func (f *File) namedIn(tables []symbolTable, wanted func(name []byte) bool) (found []Symbol) {
	for _, table := range tables {
		f.guard(func() {
			for i := range table.count() {
				r := table.record(i)
				if !r.isFunction() || goelf.ST_TYPE(byte(r.class)) != goelf.STT_FUNC {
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
