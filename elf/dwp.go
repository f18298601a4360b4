package elf

import (
	"maps"
	"path/filepath"

	formats "nativehook/internal/formats/fields"
)

// A splitPackage is a .dwp file: the sections of many split units joined, with an index of each unit's share.
type splitPackage struct {
	sections dwarfSections
	rows     map[uint64]uint64 // by split id, from 1
	columns  []string          // the section of each; "" for one that we do not read
	offsets  []byte            // for each row and column
	sizes    []byte
}

// splitPackage returns the binary's package, which is empty if there is none.
func (x *lineIndex) splitPackage() *splitPackage {
	if x.pack != nil {
		return x.pack
	}
	x.pack = new(splitPackage)
	paths := []string{x.file.name + ".dwp"}
	for _, dir := range x.file.opts.SymbolDirs {
		paths = append(paths, under(dir, x.file.name+".dwp"), filepath.Join(dir, baseName(x.file.name)+".dwp"))
	}
	for _, path := range paths {
		if file := openCandidate(path, x.file.opts); file != nil {
			x.opened = append(x.opened, file)
			x.pack = readPackage(file)
			break
		}
	}
	return x.pack
}

// readPackage reads the index, which DWARF 5 describes in its section 7.3.5.
func readPackage(file *File) *splitPackage {
	r := formats.Reader{Rest: file.Section(".debug_cu_index").Bytes}
	version := r.U32()
	columns := uint64(r.U32())
	units := uint64(r.U32())
	slots := uint64(r.U32())
	ids := r.Array(slots, 8)
	rows := r.Array(slots, 4)
	kinds := r.Array(columns, 4)
	p := &splitPackage{rows: map[uint64]uint64{}, offsets: r.Array(units, 4*columns), sizes: r.Array(units, 4*columns)}
	if r.Failed {
		file.opts.warnf("%s: its index of units is damaged", file.name)
		return p
	}
	p.sections = file.splitSections()
	names := map[uint32]string{1: "info", 3: "abbrev", 6: "str_offsets"}
	if version >= 5 {
		names[8] = "rnglists"
	}
	for column := range columns {
		p.columns = append(p.columns, names[le.Uint32(kinds[4*column:])])
	}
	for slot := range slots {
		if row := uint64(le.Uint32(rows[4*slot:])); row != 0 && row <= units {
			p.rows[le.Uint64(ids[8*slot:])] = row
		}
	}
	return p
}

// unit returns one unit's share of the sections, or nil.
func (p *splitPackage) unit(id uint64) dwarfSections {
	row, ok := p.rows[id]
	if !ok {
		return nil
	}
	sections := maps.Clone(p.sections)
	for column, name := range p.columns {
		if name == "" {
			continue
		}
		cell := 4 * ((row-1)*uint64(len(p.columns)) + uint64(column))
		share := formats.From(p.sections[name], uint64(le.Uint32(p.offsets[cell:])))
		sections[name] = share.Bytes(uint64(le.Uint32(p.sizes[cell:])))
	}
	return sections
}
