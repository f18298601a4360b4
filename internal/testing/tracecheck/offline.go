package tracecheck

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
	"sort"

	"nativehook/internal/formats/pb"
)

type table struct {
	*pb.SymbolTable
	symbols []elf.Sym64 // ascending
}

type offline struct {
	tables map[uint32]table
	maps   []*pb.MapsInfo
}

func newOffline() offline { return offline{tables: map[uint32]table{}} }

func (c *checker) symbolTable(t *pb.SymbolTable) {
	useID(c, "path", c.paths, t.FilePathId)
	symbols := make([]elf.Sym64, len(t.SymTable)/elf.Sym64Size)
	_, err := binary.Decode(t.SymTable, binary.LittleEndian, symbols)
	// SmartPerf takes entries of 16 bytes too, but we never write them.
	c.demand(err == nil && len(symbols) > 0 && t.SymEntrySize == elf.Sym64Size && bytes.HasSuffix(t.StrTable, []byte{0}), "O1", "the table of path %d is malformed", t.FilePathId)
	symbols = slices.DeleteFunc(symbols, func(s elf.Sym64) bool { return s == elf.Sym64{} })
	for i, s := range symbols {
		usable := s.Value != 0 && s.Size != 0 && s.Info&2 != 0 && int(s.Name) < len(t.StrTable)
		c.demand(usable && (i == 0 || symbols[i-1].Value < s.Value), "O2", "symbol %+v of path %d is unusable, or shares its value", s, t.FilePathId)
	}
	defineID(c, "O4", "the table of path", c.tables, t.FilePathId, table{t, symbols})
}

func (c *checker) mapping(m *pb.MapsInfo) {
	useID(c, "path", c.paths, m.FilePathId)
	below, above := map[uint32]bool{}, map[uint32]bool{} // the path ids on each side of it
	for _, old := range c.maps {
		c.demand(m.End != old.Start, "O6", "the mapping at %#x ends where an older one starts", m.Start)
		c.demand(m.End <= old.Start || old.End <= m.Start, "O8", "the mapping at %#x overlaps an older one", m.Start)
		if old.Start < m.Start {
			below[old.FilePathId] = true
		} else {
			above[old.FilePathId] = true
		}
	}
	for path := range below {
		c.demand(!above[path], "O6", "the mapping at %#x lies between two of path %d", m.Start, path)
	}
	c.maps = append(c.maps, m)
}

func (c *checker) address(ip uint64) {
	i := slices.IndexFunc(c.maps, func(m *pb.MapsInfo) bool { return m.Start <= ip && ip <= m.End })
	c.demand(ip != 0 && i >= 0, "O5", "%#x is in no mapping", ip)
	if i < 0 {
		return
	}
	t, known := c.tables[c.maps[i].FilePathId]
	c.demand(known, "O3", "path %d has no symbol table before its first stack", c.maps[i].FilePathId)
	if !known {
		return
	}
	address := ip - c.maps[i].Start + c.maps[i].Offset + t.TextExecVaddr - t.TextExecVaddrFileOffset
	if next := sort.Search(len(t.symbols), func(i int) bool { return t.symbols[i].Value > address }); next > 0 {
		if s := t.symbols[next-1]; address <= s.Value+s.Size && int(s.Name) < len(t.StrTable) {
			name, _, _ := bytes.Cut(t.StrTable[s.Name:], []byte{0})
			c.Functions[string(name)] = true
		}
	}
}
