package elf

import (
	goelf "debug/elf"
	"debug/gosym"
)

// A Go program keeps its table of functions when it is stripped, since its runtime needs that.

func (f *File) goTable() Span {
	if table := f.Section(".gopclntab"); len(table.Bytes) > 0 {
		return table
	}
	return f.Section(".data.rel.ro.gopclntab")
}

// IsGo reports whether the file has Go code.
func (f *File) IsGo() bool { return len(f.goTable().Bytes) > 0 }

// addGoFunctions adds the functions of that table, in the form of a table of symbols.
func (x *symbolIndex) addGoFunctions(f *File) {
	lines := f.goTable()
	if len(lines.Bytes) == 0 {
		return
	}
	parsed, err := gosym.NewTable(nil, gosym.NewLineTable(lines.Bytes, f.goTextStart(lines.Address)))
	if err != nil {
		return
	}
	const class = uint32(goelf.STB_GLOBAL)<<4 | uint32(goelf.STT_FUNC) | 1<<16 // in some section
	table := symbolTable{file: f, names: []byte{0}}
	for _, function := range parsed.Funcs {
		record := le.AppendUint32(table.records, uint32(len(table.names)))
		if size := function.End - function.Entry; f.is64 {
			record = le.AppendUint64(le.AppendUint64(le.AppendUint32(record, class), function.Entry), size)
		} else {
			record = le.AppendUint32(le.AppendUint32(le.AppendUint32(record, uint32(function.Entry)), uint32(size)), class)
		}
		table.records = record
		table.names = append(append(table.names, function.Name...), 0)
	}
	x.tables = append(x.tables, table)
}

// goTextStart returns the address that the table's offsets count from. C code may come before
// it in the section. The runtime's moduledata has it, and begins with a pointer to the table.
func (f *File) goTextStart(table uint64) uint64 {
	const textWord = 22
	size := int(f.sized(4, 8))
	for _, name := range []string{".go.module", ".noptrdata"} {
		data := f.Section(name).Bytes
		for at := 0; at+(textWord+1)*size <= len(data); at += size {
			if f.wordIn(data[at:]) == table {
				return f.wordIn(data[at+textWord*size:])
			}
		}
	}
	return f.Section(".text").Address
}

func (f *File) wordIn(data []byte) uint64 {
	if f.is64 {
		return le.Uint64(data)
	}
	return uint64(le.Uint32(data))
}
