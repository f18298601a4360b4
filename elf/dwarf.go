package elf

import (
	"debug/dwarf"
	"slices"
)

// debugInfo is the DWARF of one file, or of one unit of a split build.
type debugInfo struct {
	*dwarf.Data
	strings []byte     // .debug_str
	shared  *debugInfo // what dwz has moved to a file that several binaries share; may be nil
	split   bool
	base    uint64 // in a split unit, the address that its ranges count from
}

// dwarfSections are named without ".debug_".
type dwarfSections map[string][]byte

func (f *File) dwarfSections() dwarfSections {
	sections := dwarfSections{}
	for _, name := range []string{"abbrev", "info", "line", "ranges", "str", "addr", "line_str", "str_offsets", "rnglists"} {
		sections[name] = f.Section(".debug_" + name).Bytes
	}
	return sections
}

func (s dwarfSections) open() (*debugInfo, error) {
	data, err := dwarf.New(s["abbrev"], nil, nil, s["info"], s["line"], nil, s["ranges"], s["str"])
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"addr", "line_str", "str_offsets", "rnglists"} {
		if err := data.AddSection(".debug_"+name, s[name]); err != nil {
			return nil, err
		}
	}
	return &debugInfo{Data: data, strings: s["str"]}, nil
}

// A reference is where an entry is.
type reference struct {
	in     *debugInfo // nil for no entry
	offset dwarf.Offset
}

// entry returns nil if the reference is damaged.
func (r reference) entry() *dwarf.Entry {
	if r.in == nil || r.in.Data == nil {
		return nil
	}
	reader := r.in.Reader()
	reader.Seek(r.offset)
	entry, _ := reader.Next()
	return entry
}

// offsetInShared reads the forms that point into the shared file. debug/dwarf gives dwz's own as
// int64, and those of DWARF 5 as unsigned numbers.
func offsetInShared(value any) (uint64, bool) {
	switch offset := value.(type) {
	case int64:
		return uint64(offset), true
	case uint32:
		return uint64(offset), true
	case uint64:
		return offset, true
	}
	return 0, false
}

// text returns a string attribute, or "".
func (d *debugInfo) text(entry *dwarf.Entry, attr dwarf.Attr) string {
	value := entry.Val(attr)
	if offset, ok := offsetInShared(value); ok && d.shared != nil {
		return string(cString(d.shared.strings, offset, maxSymbolName))
	}
	text, _ := value.(string)
	return text
}

// follow returns the entry that an attribute refers to.
func (d *debugInfo) follow(entry *dwarf.Entry, attr dwarf.Attr) reference {
	value := entry.Val(attr)
	if offset, ok := value.(dwarf.Offset); ok {
		return reference{d, offset}
	}
	if offset, ok := offsetInShared(value); ok {
		return reference{d.shared, dwarf.Offset(offset)}
	}
	return reference{}
}

// ranges returns the code of an entry. One with damaged ranges covers nothing.
func (d *debugInfo) ranges(entry *dwarf.Entry) [][2]uint64 {
	if list := entry.AttrField(dwarf.AttrRanges); d.split && list != nil {
		// debug/dwarf would look for the base address in this unit, but it is in the skeleton.
		// It takes the base from the entry itself when that is a unit.
		base := dwarf.Field{Attr: dwarf.AttrLowpc, Val: d.base, Class: dwarf.ClassAddress}
		entry = &dwarf.Entry{Offset: entry.Offset, Tag: dwarf.TagCompileUnit, Field: []dwarf.Field{base, *list}}
	}
	ranges, _ := d.Ranges(entry)
	return ranges
}

// codeRanges returns an entry's ranges, without those of discarded functions,
// which linkers move to address 0 or near it.
func (x *lineIndex) codeRanges(in *debugInfo, entry *dwarf.Entry) [][2]uint64 {
	ranges := in.ranges(entry)
	for i := range ranges {
		ranges[i][0] = x.file.codeAddress(ranges[i][0])
	}
	return slices.DeleteFunc(ranges, func(r [2]uint64) bool { return discarded(r[0]) })
}

func discarded(address uint64) bool { return address <= 1 }
