package elf

import (
	goelf "debug/elf"
)

// Import returns the name of the symbol whose address the loader puts in a slot of the GOT, or "".
func (f *File) Import(slot uint64) string {
	f.importsOnce.Do(func() { f.guard(f.indexImports) })
	return f.imports[slot]
}

func (f *File) indexImports() {
	const mostImports = 1 << 20
	var dynamic symbolIndex
	if !dynamic.addTable(f, goelf.SHT_DYNSYM) {
		return
	}
	symbols := &dynamic.tables[0]
	f.imports = map[uint64]string{}
	names := map[uint64]string{}
	for _, name := range []string{".rela.plt", ".rela.dyn", ".rel.plt", ".rel.dyn"} {
		s := f.section(name)
		if s == nil {
			continue
		}
		size := f.sized(8, 16)
		if s.kind != goelf.SHT_REL {
			size = f.sized(12, 24)
		}
		for table := f.stored(s); uint64(len(table)) >= size && len(f.imports) < mostImports; table = table[size:] {
			r := fields{table, f.is64}
			slot, symbol := r.word(), r.word()>>f.sized(8, 32)
			if symbol == 0 || symbol >= uint64(symbols.count()) {
				continue
			}
			if names[symbol] == "" {
				names[symbol] = string(cString(symbols.names, uint64(symbols.record(uint32(symbol)).name), maxNameSize))
			}
			f.imports[slot] = names[symbol]
		}
	}
}

// SOName returns the name by which programs link to a library, or "".
func (f *File) SOName() (name string) {
	f.guard(func() {
		names, _ := f.dynamic(goelf.DT_STRTAB)
		if offset, ok := f.dynamic(goelf.DT_SONAME); ok {
			name = string(cString(f.From(names), offset, maxNameSize))
		}
	})
	return name
}
