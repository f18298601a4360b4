package perfdata

import (
	"encoding/hex"
	"fmt"

	"nativehook/internal/formats/fields"
	"nativehook/internal/formats/symtab"
)

const kernelPath = "[kernel.kallsyms]"

// A symbolTable is what a recorder stored about one file, usually only the functions that samples hit.
type symbolTable struct {
	addressing addressing
	bias       uint64
	buildID    []byte
	openEnded  bool // a size of 0 means "up to the next symbol"
	symbols    symtab.Table
	sorted     bool
}

// An addressing is what a table's addresses count from, once its bias is added.
type addressing uint8

const (
	fromZero addressing = iota
	fromMapping
	fromFile
)

// address turns a pc in a mapping into the table's terms.
func (t *symbolTable) address(pc uint64, m *mapping) uint64 {
	switch {
	case t.addressing == fromZero || m.isJIT:
		return pc
	case t.addressing == fromMapping:
		return pc - m.start + t.bias
	}
	return pc - m.start + m.offset + t.bias
}

// find returns the name at an address, or "". With thumb set, bit 0 is no part of a symbol's address.
func (t *symbolTable) find(address uint64, thumb bool) string {
	if !t.sorted {
		for i := range t.symbols {
			if thumb {
				t.symbols[i].Address &^= 1
			}
		}
		t.symbols, t.sorted = symtab.Sort(t.symbols), true
	}
	s, _ := t.symbols.Nearest(address)
	if address-s.Address < s.Size || s.Size == 0 && t.openEnded {
		return string(s.Name)
	}
	return ""
}

// symbolTables returns the embedded tables by path. After an error it has those before the damage.
func (f *file) symbolTables() (map[string]*symbolTable, error) {
	tables := map[string]*symbolTable{}
	for _, feature := range []int{featureSimpleperfSymbols, featureSimpleperfSymbols2, featureHiperfSymbols} {
		r := fields.Reader{Rest: f.features[feature]}
		if feature == featureHiperfSymbols && len(r.Rest) > 0 {
			for range r.Times(uint64(r.U32())) {
				if path, table := readHiperfTable(&r); !r.Failed {
					tables[path] = table
				}
			}
		}
		for feature != featureHiperfSymbols && len(r.Rest) > 0 {
			var entry simpleperfTable
			if contents := r.Bytes(uint64(r.U32())); r.Failed || !entry.read(contents, feature) {
				r.Fail()
				break
			}
			tables[entry.path] = entry.table()
		}
		if r.Failed {
			return tables, fmt.Errorf("its symbol tables (feature %d) are damaged after %d files", feature, len(tables))
		}
	}
	return tables, nil
}

func readHiperfTable(r *fields.Reader) (string, *symbolTable) {
	const kernel, module = 0, 1
	path := string(counted(r))
	kind := r.U32()
	codeAddress := r.U64()
	codeOffset := r.U64()
	t := &symbolTable{openEnded: true}
	t.buildID, _ = hex.DecodeString(string(counted(r))) // a damaged id matches no file
	// Kind 2 was ELF before it was a kernel thread, so the code address decides.
	switch {
	case kind == module:
		t.addressing = fromMapping
	case kind != kernel && codeAddress != ^uint64(0):
		t.addressing, t.bias = fromFile, codeAddress-codeOffset
	case kind > 2:
		t.addressing = fromFile
	}
	for range r.Times(uint64(r.U32())) {
		t.symbols = append(t.symbols, symtab.Symbol{Address: r.U64(), Size: uint64(r.U32()), Name: counted(r)})
	}
	return path, t
}

// The kinds of file in simpleperf's tables.
const (
	simpleperfKernel = iota
	simpleperfModule
	simpleperfELF
	simpleperfDex
	simpleperfSymbolMap
)

type simpleperfTable struct {
	path              string
	kind, codeAddress uint64
	codeOffset        uint64 // in the file for ELF, in memory for a module
	hasOffset         bool
	symbols           []symtab.Symbol
}

func (t *simpleperfTable) read(entry []byte, feature int) bool {
	if feature == featureSimpleperfSymbols2 {
		return t.readMessage(entry)
	}
	r := fields.Reader{Rest: entry}
	t.path = string(r.Terminated())
	t.kind = uint64(r.U32())
	t.codeAddress = r.U64()
	for range r.Times(uint64(r.U32())) {
		t.symbols = append(t.symbols, symtab.Symbol{Address: r.U64(), Size: uint64(r.U32()), Name: r.Terminated()})
	}
	t.hasOffset = t.kind != simpleperfDex && len(r.Rest) >= 8
	if t.hasOffset {
		t.codeOffset = r.U64()
	}
	return !r.Failed
}

// readMessage reads simpleperf's FileFeature, and reports whether it is whole.
func (t *simpleperfTable) readMessage(entry []byte) bool {
	const pathField, kindField, codeAddressField, symbolField, elfField, moduleField = 1, 2, 3, 4, 6, 7
	m := fields.Message{Rest: entry}
	for m.Next() {
		switch m.Number {
		case pathField:
			t.path = string(m.Bytes)
		case kindField:
			t.kind = m.Value
		case codeAddressField:
			t.codeAddress = m.Value
		case symbolField:
			t.symbols = append(t.symbols, readSimpleperfSymbol(m.Bytes))
		case elfField, moduleField: // each has one field, the offset
			offset := fields.Message{Rest: m.Bytes}
			offset.Next()
			t.codeOffset, t.hasOffset = offset.Value, true
		}
	}
	return m.Err == nil
}

func readSimpleperfSymbol(message []byte) (s symtab.Symbol) {
	const addressField, sizeField, nameField = 1, 2, 3
	for m := (fields.Message{Rest: message}); m.Next(); {
		switch m.Number {
		case addressField:
			s.Address = m.Value
		case sizeField:
			s.Size = m.Value
		case nameField:
			s.Name = m.Bytes
		}
	}
	return s
}

func (t *simpleperfTable) table() *symbolTable {
	table := &symbolTable{addressing: fromFile, symbols: t.symbols}
	switch {
	case t.kind == simpleperfKernel, t.kind == simpleperfSymbolMap:
		table.addressing = fromZero
	case t.kind == simpleperfELF && t.hasOffset && t.codeOffset != ^uint64(0):
		table.bias = t.codeAddress - t.codeOffset
	case t.kind == simpleperfELF:
		table.addressing, table.bias = fromMapping, t.codeAddress
	case t.kind == simpleperfModule:
		table.addressing = fromMapping
		table.bias = t.codeAddress - t.codeOffset
	}
	return table
}
