package elf

import (
	"debug/dwarf"
	"errors"
	"fmt"
	"sort"
	"sync"

	"nativehook/internal/mapped"
	"nativehook/internal/text/names"
)

// A Line is a place in the source.
type Line struct {
	Function string // demangled; empty when unknown
	File     string
	Line     int
	Short    string // Function without its return type, template arguments and parameters
}

// lineIndex knows which compilation unit covers which code. A unit is read at
// the first lookup inside it.
type lineIndex struct {
	sync.Mutex
	file     *File
	sections dwarfSections
	info     *debugInfo
	units    intervals[*unit]

	opened     []*File       // the shared file and the package of split units
	pack       *splitPackage // nil until it is looked for
	lacksSplit bool          // a missing split unit has been reported
}

// Lines returns the source of the code at an ELF address: the innermost inlined
// function first, the real one last. It is nil without debug information. For a
// return address, ask one byte earlier.
func (f *File) Lines(address uint64) (lines []Line) {
	x := f.lineIndex()
	if x == nil {
		return nil
	}
	x.Lock()
	defer x.Unlock()
	for u := range x.units.covering(address) {
		f.readDWARF(func() error {
			err := u.read(x)
			lines = u.lookup(x, address)
			return err
		})
		if lines != nil {
			break
		}
	}
	if len(lines) > 0 && lines[len(lines)-1].Function == "" {
		symbol, _ := f.Symbol(address)
		last := &lines[len(lines)-1]
		last.Function = names.Demangle(symbol.Name)
		last.Short = names.ShortOfSymbol(symbol.Name)
	}
	return lines
}

// lineIndex returns nil without debug information.
func (f *File) lineIndex() *lineIndex {
	f.linesOnce.Do(func() { f.readDWARF(func() (err error) { f.lines, err = f.indexLines(); return err }) })
	return f.lines
}

// readDWARF turns every failure of read into a warning: debug/dwarf may panic on damaged input.
func (f *File) readDWARF(read func() error) {
	var err error
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			f.opts.warnf("%s: damaged debug information: %v", f.name, err)
		}
	}()
	if fault := mapped.Guard(func() { err = read() }); fault != nil {
		err = fault
	}
}

func (f *File) indexLines() (*lineIndex, error) {
	source := f
	if f.detail() != withLines {
		source = f.debugFile()
		if source == nil || source.detail() != withLines {
			return nil, nil
		}
	}
	defer source.Release()
	x := &lineIndex{file: f, sections: source.dwarfSections()}
	info, err := x.sections.open()
	if err != nil {
		return nil, err
	}
	x.info = info
	info.shared, err = x.openShared(source)
	return x, errors.Join(err, x.findUnits())
}

func (x *lineIndex) findUnits() error {
	defer x.units.sort()
	return x.eachUnit(func(u *unit) error {
		x.units.add(x.codeRanges(x.info, u.entry), u)
		return nil
	})
}

// eachUnit stops at the first error.
func (x *lineIndex) eachUnit(use func(*unit) error) error {
	for r := x.info.Reader(); ; r.SkipChildren() {
		entry, err := r.Next()
		if entry == nil {
			return err
		}
		if entry.Tag != dwarf.TagCompileUnit && entry.Tag != dwarf.TagSkeletonUnit {
			continue
		}
		if dir := entry.AttrField(dwarf.AttrCompDir); dir != nil { // debug/dwarf reads it too, and not from a shared file
			dir.Val = x.info.text(entry, dwarf.AttrCompDir)
		}
		if err := use(&unit{entry: entry}); err != nil {
			return err
		}
	}
}

func (x *lineIndex) close() {
	if x == nil {
		return
	}
	for _, file := range x.opened {
		file.Close()
	}
}

// intervals finds values by address, among ranges that may nest or overlap.
type intervals[T any] []interval[T]

type interval[T any] struct {
	start, end uint64
	reach      uint64 // the highest end up to and including this interval
	value      T
}

func (list *intervals[T]) add(ranges [][2]uint64, value T) {
	for _, r := range ranges {
		*list = append(*list, interval[T]{start: r[0], end: r[1], value: value})
	}
}

func (list *intervals[T]) sort() {
	all := *list
	sort.SliceStable(all, func(i, j int) bool { return all[i].start < all[j].start })
	reach := uint64(0)
	for i := range all {
		reach = max(reach, all[i].end)
		all[i].reach = reach
	}
}

// covering yields the values whose range holds address, the latest start first.
func (list intervals[T]) covering(address uint64) func(func(T) bool) {
	return func(yield func(T) bool) {
		i := sort.Search(len(list), func(i int) bool { return list[i].start > address })
		for i--; i >= 0 && list[i].reach > address; i-- {
			if address < list[i].end && !yield(list[i].value) {
				return
			}
		}
	}
}
