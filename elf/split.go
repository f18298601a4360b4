package elf

import (
	"bytes"
	"debug/dwarf"
	"encoding/binary"
	"errors"
	"path/filepath"
)

// With -gsplit-dwarf a binary keeps each unit's line table and a skeleton. The functions and their
// inlined calls are in a .dwo file beside the object, or in one .dwp package beside the binary.

// Split DWARF 4 is a GNU extension, with attributes and forms of its own.
const (
	attrGNUDwoName    = dwarf.Attr(0x2130)
	attrGNUDwoID      = dwarf.Attr(0x2131)
	attrGNURangesBase = dwarf.Attr(0x2132)
	attrGNUAddrBase   = dwarf.Attr(0x2133)
)

// splitID returns the number that a skeleton and its split unit share. From DWARF 5 it ends the unit's header.
func splitID(unit *dwarf.Entry, info []byte) uint64 {
	if id, ok := unit.Val(attrGNUDwoID).(int64); ok {
		return uint64(id)
	}
	if unit.Offset < 8 {
		return 0
	}
	return le.Uint64(info[unit.Offset-8:])
}

// openSplit returns the split unit of a skeleton, or no reference if the unit is whole or its file is missing.
func (x *lineIndex) openSplit(skeleton *dwarf.Entry) (reference, error) {
	name := x.info.text(skeleton, dwarf.AttrDwoName) + x.info.text(skeleton, attrGNUDwoName)
	if name == "" {
		return reference{}, nil
	}
	id := splitID(skeleton, x.sections["info"])
	if sections := x.splitPackage().unit(id); sections != nil {
		return x.openSplitUnit(skeleton, sections, id)
	}
	for _, path := range x.splitCandidates(name, x.info.text(skeleton, dwarf.AttrCompDir)) {
		file := openCandidate(path, x.file.opts)
		if file == nil {
			continue
		}
		// There is a file for each unit, which could be more than a process may keep mapped.
		sections := file.splitSections()
		for name, contents := range sections {
			sections[name] = bytes.Clone(contents)
		}
		file.Close()
		unit, err := x.openSplitUnit(skeleton, sections, id)
		if !errors.Is(err, errOtherBuild) {
			return unit, err
		}
		x.file.opts.warnf("not using %s for %s: it is from another build", path, x.file.name)
	}
	if !x.lacksSplit {
		x.lacksSplit = true
		x.file.opts.warnf("%s: inlined calls are left out where split debug files such as %s are missing", x.file.name, name)
	}
	return reference{}, nil
}

func (x *lineIndex) splitCandidates(name, compileDir string) []string {
	home := filepath.Dir(x.file.name)
	paths := []string{name}
	if !filepath.IsAbs(name) {
		paths = []string{filepath.Join(compileDir, name), filepath.Join(home, name)}
	}
	for _, dir := range append([]string{home}, x.file.opts.SymbolDirs...) {
		paths = append(paths, under(dir, name), filepath.Join(dir, filepath.Base(name)))
	}
	return paths
}

func (f *File) splitSections() dwarfSections {
	sections := dwarfSections{}
	for _, name := range []string{"abbrev", "info", "str", "str_offsets", "rnglists"} {
		sections[name] = f.Section(".debug_" + name + ".dwo").Bytes
	}
	return sections
}

var errOtherBuild = errors.New("its split unit is from another build")

// openSplitUnit makes a split unit's sections readable for debug/dwarf, which knows nothing of
// skeletons. Each table that the unit indexes is cut to begin at the unit's own first entry.
func (x *lineIndex) openSplitUnit(skeleton *dwarf.Entry, sections dwarfSections, id uint64) (reference, error) {
	const offsetsHeader, rangeListsHeader = 8, 12
	base := func(attr dwarf.Attr) uint64 {
		offset, _ := skeleton.Val(attr).(int64)
		return uint64(offset)
	}
	if skeleton.Tag == dwarf.TagSkeletonUnit {
		sections["addr"] = from(x.sections["addr"], base(dwarf.AttrAddrBase))
		sections["str_offsets"] = from(sections["str_offsets"], offsetsHeader)
		sections["rnglists"] = from(sections["rnglists"], rangeListsHeader)
	} else {
		sections["addr"] = from(x.sections["addr"], base(attrGNUAddrBase))
		sections["ranges"] = from(x.sections["ranges"], base(attrGNURangesBase))
		sections["abbrev"] = withStandardForms(sections["abbrev"])
	}
	info, err := sections.open()
	if err != nil {
		return reference{}, err
	}
	info.split = true
	info.base, _ = skeleton.Val(dwarf.AttrLowpc).(uint64)
	for r := info.Reader(); ; r.SkipChildren() {
		entry, err := r.Next()
		switch {
		case err != nil:
			return reference{}, err
		case entry == nil:
			return reference{}, errOtherBuild
		case entry.Tag == dwarf.TagCompileUnit && splitID(entry, sections["info"]) == id:
			return reference{info, entry.Offset}, nil
		}
	}
}

func from(section []byte, offset uint64) []byte { return section[min(offset, uint64(len(section))):] }

// withStandardForms returns a table of abbreviations in which GNU's two indexed forms have the
// numbers that DWARF 5 gave them. Each keeps its two bytes, so that no offset moves.
func withStandardForms(table []byte) []byte {
	const gnuAddrIndex, gnuStrIndex, formAddrx, formStrx, formImplicitConst = 0x1f01, 0x1f02, 0x1b, 0x1a, 0x21
	table = bytes.Clone(table)
	rest := table
	next := func() uint64 {
		value, size := binary.Uvarint(rest)
		if size <= 0 {
			size = len(rest)
		}
		rest = rest[size:]
		return value
	}
	for len(rest) > 0 {
		if code := next(); code == 0 { // it ends a unit's abbreviations
			continue
		}
		next() // the tag
		next() // whether it has children
		for next() != 0 {
			at := rest
			switch next() {
			case gnuAddrIndex:
				at[0], at[1] = formAddrx|0x80, 0
			case gnuStrIndex:
				at[0], at[1] = formStrx|0x80, 0
			case formImplicitConst:
				next()
			}
		}
		next() // the second zero that ends the attributes
	}
	return table
}
