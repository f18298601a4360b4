package profile

import (
	"cmp"
	"fmt"

	"nativehook/elf"
	"nativehook/internal/linux/libraries"
	"nativehook/internal/text/names"
)

// A Location is a Place in the terms of the source.
type Location struct {
	Name    string   // of the variable or the function; "" if it has none
	Members []string // inside the variable, outermost first
	Source  string
	Line    int
}

// Locate names a place in a module. The files on this machine may know more than the recorder did.
func (p *Profile) Locate(place Place) Location {
	at := Location{Name: names.ShortOfSymbol(place.Name)}
	files := p.symbols.files
	if files == nil || place.Module.Path == "" || files.find(place.Module) == nil {
		return at
	}
	readsLines := !files.NoLines && !libraries.IsStandard(place.Module.Path) // whose debug information takes long to read
	if place.Kind == OnStack {
		at.Name = cmp.Or(at.Name, names.Short(files.function(place.Module, place.Address)))
		if lines := files.lines(place.Module, place.Address); len(lines) > 0 {
			at.Source, at.Line = lines[len(lines)-1].Source, lines[len(lines)-1].Line
		}
		return at
	}
	storage, file := elf.Static, files.find(place.Module)
	if place.Kind == ThreadLocal {
		storage = elf.ThreadLocal
	}
	variable, isKnown := file.Variable(storage, place.Address)
	if !isKnown {
		return at
	}
	at.Name = names.ShortOfSymbol(variable.Name)
	if readsLines {
		member := file.Member(storage, variable, place.Address)
		at.Members, at.Source, at.Line = member.Path, member.File, member.Line
	}
	return at
}

// Offset names a place that has no symbol.
func (place Place) Offset() string { return fmt.Sprintf("%s+%#x", place.Module.Name(), place.Address) }
