package elf

import (
	"debug/dwarf"
	"errors"
	"io"
	"path"
	"sort"
	"strings"
)

// A unit is a compilation unit: its line table and its functions.
type unit struct {
	entry     *dwarf.Entry
	loaded    bool
	files     []string
	sequences intervals[[]lineRow]
	scopes    intervals[*scope]
}

type lineRow struct {
	address uint64
	file    *dwarf.LineFile
	line    int
}

// A scope is a function, or a copy of one that was inlined into its parent.
type scope struct {
	offset             dwarf.Offset
	parent             *scope // nil unless inlined
	depth              int
	callFile, callLine int64
	name               string // filled at the first lookup
}

func (u *unit) read(x *lineIndex) error {
	if u.loaded {
		return nil
	}
	u.loaded = true
	return errors.Join(u.readLines(x), u.readScopes(x))
}

func (u *unit) readLines(x *lineIndex) error {
	r, err := x.data.LineReader(u.entry)
	if r == nil {
		return err
	}
	defer u.sequences.sort()
	var rows []lineRow
	var entry dwarf.LineEntry
	for err = r.Next(&entry); err == nil; err = r.Next(&entry) {
		if !entry.EndSequence {
			rows = append(rows, lineRow{entry.Address, entry.File, entry.Line})
			continue
		}
		if len(rows) > 0 && !discarded(rows[0].address) {
			u.sequences.add([][2]uint64{{rows[0].address, entry.Address}}, rows)
		}
		rows = nil
	}
	for _, file := range r.Files() {
		u.files = append(u.files, u.path(file))
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// path completes a file's name. debug/dwarf leaves out the compilation directory in DWARF 5.
func (u *unit) path(file *dwarf.LineFile) string {
	if file == nil {
		return ""
	}
	dir, _ := u.entry.Val(dwarf.AttrCompDir).(string)
	// A reproducible build has a directory such as ./malloc, which some names include already.
	if path.IsAbs(dir) && !path.IsAbs(file.Name) || strings.HasPrefix(dir, "./") && strings.HasPrefix(file.Name, "../") {
		return path.Join(dir, file.Name)
	}
	return file.Name
}

func (u *unit) readScopes(x *lineIndex) error {
	defer u.scopes.sort()
	r := x.data.Reader()
	r.Seek(u.entry.Offset)
	var open []*scope // for each entry whose children are being read, the scope they lie in
	for {
		entry, err := r.Next()
		if entry == nil {
			return err
		}
		var inside *scope
		if len(open) > 0 {
			inside = open[len(open)-1]
		}
		switch entry.Tag {
		case 0:
			open = open[:max(0, len(open)-1)]
		case dwarf.TagSubprogram, dwarf.TagInlinedSubroutine:
			if ranges := x.codeRanges(entry); len(ranges) > 0 {
				s := &scope{offset: entry.Offset, depth: len(open)}
				if entry.Tag == dwarf.TagInlinedSubroutine {
					s.parent = inside
					s.callFile, _ = entry.Val(dwarf.AttrCallFile).(int64)
					s.callLine, _ = entry.Val(dwarf.AttrCallLine).(int64)
				}
				if entry.Tag == dwarf.TagSubprogram || inside != nil {
					u.scopes.add(ranges, s)
					inside = s
				}
			}
		}
		if entry.Children {
			open = append(open, inside)
		}
		if len(open) == 0 {
			return nil
		}
	}
}

func (u *unit) lookup(x *lineIndex, address uint64) []Line {
	var place Line
	for rows := range u.sequences.covering(address) {
		if i := sort.Search(len(rows), func(i int) bool { return rows[i].address > address }); i > 0 {
			place = Line{File: u.path(rows[i-1].file), Line: rows[i-1].line}
			break
		}
	}
	var innermost *scope
	for s := range u.scopes.covering(address) {
		if innermost == nil || s.depth > innermost.depth {
			innermost = s
		}
	}
	if innermost == nil && place.File != "" {
		return []Line{place}
	}
	var lines []Line
	for s := innermost; s != nil; s = s.parent {
		if s.name == "" {
			s.name = x.functionName(s, address)
		}
		place.Function = s.name
		lines = append(lines, place)
		place = Line{Line: int(s.callLine)}
		if uint64(s.callFile) < uint64(len(u.files)) {
			place.File = u.files[s.callFile]
		}
	}
	return lines
}

// functionName follows a scope to its declaration, and prefers the linkage
// name, which has the namespaces and the parameters.
func (x *lineIndex) functionName(s *scope, address uint64) string {
	const attrMIPSLinkageName = dwarf.Attr(0x2007) // before DWARF 4
	const maxHops = 8
	name := ""
	r := x.data.Reader()
	for offset, more, hops := s.offset, true, 0; more && hops < maxHops; hops++ {
		r.Seek(offset)
		entry, _ := r.Next() // a damaged reference leaves the function unnamed
		if entry == nil {
			break
		}
		for _, attr := range []dwarf.Attr{dwarf.AttrLinkageName, attrMIPSLinkageName} {
			if linkage, ok := entry.Val(attr).(string); ok {
				return Demangle(linkage)
			}
		}
		if name == "" {
			name, _ = entry.Val(dwarf.AttrName).(string)
		}
		if offset, more = entry.Val(dwarf.AttrAbstractOrigin).(dwarf.Offset); !more {
			offset, more = entry.Val(dwarf.AttrSpecification).(dwarf.Offset)
		}
	}
	// gcc gives no linkage name to a C++ function that is local to its file.
	if s.parent == nil {
		if symbol, ok := x.file.Symbol(address); ok && Demangle(symbol.Name) != symbol.Name {
			return Demangle(symbol.Name)
		}
	}
	return name
}
