package elf

import (
	"cmp"
	"debug/dwarf"
	"errors"
	"io"
	"sort"
)

// A unit is a compilation unit: its line table and its functions.
type unit struct {
	entry      *dwarf.Entry
	loaded     bool
	files      []string
	sequences  intervals[[]lineRow]
	scopes     intervals[*scope]
	namespaces map[reference]*namespace // of the functions that have no linkage name
}

type lineRow struct {
	address uint64
	file    *dwarf.LineFile
	line    int
}

func (u *unit) read(x *lineIndex) error {
	if u.loaded {
		return nil
	}
	u.loaded = true
	split, err := x.openSplit(u.entry)
	root := cmp.Or(split, reference{x.info, u.entry.Offset})
	return errors.Join(err, u.readLines(x), u.readScopes(x, root))
}

func (u *unit) readLines(x *lineIndex) error {
	r, err := x.info.LineReader(u.entry)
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

func (u *unit) path(file *dwarf.LineFile) string {
	if file == nil {
		return ""
	}
	dir, _ := u.entry.Val(dwarf.AttrCompDir).(string)
	return sourcePath(dir, file.Name)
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
			u.nameScope(x, s, address)
		}
		place.Function, place.Short = s.name, s.short
		lines = append(lines, place)
		place = Line{Line: int(s.callLine)}
		if uint64(s.callFile) < uint64(len(u.files)) {
			place.File = u.files[s.callFile]
		}
	}
	return lines
}
