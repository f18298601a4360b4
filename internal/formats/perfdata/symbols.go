package perfdata

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"sort"

	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/formats/fields"
)

const kernelPath = "[kernel.kallsyms]"

// A symbolTable is what a recorder stored about one file, usually only the functions that samples hit.
type symbolTable struct {
	addressing addressing
	bias       uint64
	buildID    []byte
	openEnded  bool // a size of 0 means "up to the next symbol"
	symbols    []symbol
	sorted     bool
}

// An addressing is what a table's addresses count from, once its bias is added.
type addressing uint8

const (
	fromZero addressing = iota
	fromMapping
	fromFile
)

type symbol struct {
	address uint64
	size    uint32
	name    []byte
}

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
				t.symbols[i].address &^= 1
			}
		}
		slices.SortStableFunc(t.symbols, func(a, b symbol) int { return cmp.Compare(a.address, b.address) })
		t.sorted = true
	}
	i := sort.Search(len(t.symbols), func(i int) bool { return t.symbols[i].address > address })
	if i == 0 {
		return ""
	}
	if s := t.symbols[i-1]; address-s.address < uint64(s.size) || s.size == 0 && t.openEnded {
		return string(s.name)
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
	path, kind, codeAddress, codeOffset := string(counted(r)), r.U32(), r.U64(), r.U64()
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
		t.symbols = append(t.symbols, symbol{r.U64(), r.U32(), counted(r)})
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
	symbols           []symbol
}

func (t *simpleperfTable) read(entry []byte, feature int) bool {
	if feature == featureSimpleperfSymbols2 {
		return eachField(entry, t.readField)
	}
	r := fields.Reader{Rest: entry}
	t.path, t.kind, t.codeAddress = string(r.Terminated()), uint64(r.U32()), r.U64()
	for range r.Times(uint64(r.U32())) {
		t.symbols = append(t.symbols, symbol{r.U64(), r.U32(), r.Terminated()})
	}
	if t.hasOffset = t.kind != simpleperfDex && len(r.Rest) >= 8; t.hasOffset {
		t.codeOffset = r.U64()
	}
	return !r.Failed
}

func (t *simpleperfTable) readField(field protowire.Number, number uint64, nested []byte) {
	switch field {
	case 1:
		t.path = string(nested)
	case 2:
		t.kind = number
	case 3:
		t.codeAddress = number
	case 4:
		var s symbol
		eachField(nested, func(field protowire.Number, number uint64, name []byte) {
			switch field {
			case 1:
				s.address = number
			case 2:
				s.size = uint32(number)
			case 3:
				s.name = name
			}
		})
		t.symbols = append(t.symbols, s)
	case 6, 7:
		t.hasOffset = true
		eachField(nested, func(_ protowire.Number, offset uint64, _ []byte) { t.codeOffset = offset })
	}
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
		table.addressing, table.bias = fromMapping, t.codeAddress-t.codeOffset
	}
	return table
}
