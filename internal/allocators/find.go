// Package allocators finds the allocation functions that a preloaded library does not reach,
// and plans how the client is to hook them.
//
// table.go lists each known allocator's entry points. Those that a library exports are hooked
// by changing their symbols. Those in the executable, and a program's own pools, are hooked by
// patching their first instructions; a file's functions are then all patched, or none is.
package allocators

import (
	"bytes"
	"cmp"
	goelf "debug/elf"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"nativehook/elf"
	"nativehook/internal/event"
	"nativehook/internal/linux/libraries"
	"nativehook/internal/text/names"
)

// An entry is a function to hook.
type entry struct {
	elf.Symbol
	shape event.Shape
}

// An Allocator is what one file has.
type Allocator struct {
	Name     string // "" if it has none
	LinkedIn bool   // the file is the executable
	IsLibc   bool
	entries  []entry
}

func (a Allocator) String() string {
	if a.LinkedIn {
		return a.Name + " (linked in)"
	}
	return a.Name
}

// familyShapes has those of each family, without a prefix, and companionShapes the rest.
var (
	familyShapes = sync.OnceValue(func() map[string]map[string]event.Shape {
		byFamily := map[string]map[string]event.Shape{}
		for _, f := range families {
			byFamily[f.name] = shapesOf(standard, f.own)
		}
		return byFamily
	})
	companionShapes = sync.OnceValue(func() map[string]event.Shape { return shapesOf(companions) })
)

var stems = bytes.Fields([]byte("alloc free align new delete dup expand"))

// mayBeEntry rules out nearly every name quickly.
func mayBeEntry(name []byte) bool {
	if bytes.HasPrefix(name, []byte("_Z")) {
		return bytes.HasPrefix(name, []byte("_Zn")) || bytes.HasPrefix(name, []byte("_Zd"))
	}
	return slices.ContainsFunc(stems, func(stem []byte) bool { return bytes.Contains(name, stem) })
}

// isClone reports a symbol that a compiler has made from a function, and that may take other arguments.
func isClone(name string) bool {
	return strings.Contains(name, ".constprop") || strings.Contains(name, ".isra") || strings.Contains(name, ".part")
}

func isColdPart(name string) bool { return strings.Contains(name, ".cold") }

func isClient(file *elf.File) bool { return strings.Contains(path.Base(file.Name()), "libnativehook") }

// isProgram is false for the C library, which can be run too.
func isProgram(file *elf.File) bool {
	return len(file.Segment(goelf.PT_INTERP).Bytes) > 0 && !libraries.IsLibc(file.Name())
}

// Find returns the allocator in a file: by any of its symbols in an executable, and by the exported ones in a library.
func Find(file *elf.File) Allocator {
	switch name := file.Name(); {
	case libraries.IsMusl(name):
		return Allocator{Name: "musl", IsLibc: true}
	case libraries.IsLoader(name), isClient(file):
		return Allocator{}
	}
	a := Allocator{LinkedIn: isProgram(file), IsLibc: libraries.IsLibc(file.Name())}
	search := file.Exported
	if a.LinkedIn {
		search = file.Named
	}
	defined := map[string][]elf.Symbol{}
	for _, symbol := range search(mayBeEntry) {
		if !isClone(symbol.Name) && !isColdPart(symbol.Name) {
			symbol.Name = names.WithoutBuildSuffix(symbol.Name)
			defined[symbol.Name] = append(defined[symbol.Name], symbol)
		}
	}

	for _, f := range families {
		for _, prefix := range f.prefixesIn(defined) {
			entries := entriesIn(defined, prefix, familyShapes()[f.name])
			if allocatesAndReleases(entries) {
				a.Name = cmp.Or(a.Name, f.name)
				a.entries = append(a.entries, entries...)
			}
		}
	}
	if len(a.entries) == 0 && a.LinkedIn {
		name := strippedIn(file)
		return Allocator{Name: name, LinkedIn: name != ""}
	}
	if len(a.entries) == 0 {
		return Allocator{}
	}
	a.entries = append(a.entries, entriesIn(defined, "", companionShapes())...)
	if a.Name == "" {
		a.nameUnknown(file)
	}
	return a
}

var errNoSymbols = errors.New("no symbol names its functions; run an unstripped build, or install its debug file")

// hasNoSymbols reports an allocator that is known only by its marker.
func (a Allocator) hasNoSymbols() bool { return a.LinkedIn && len(a.entries) == 0 }

func (a *Allocator) nameUnknown(file *elf.File) {
	switch {
	case a.IsLibc:
		a.Name = "glibc"
	case a.LinkedIn:
		a.Name = cmp.Or(strippedIn(file), "its own malloc")
	default:
		a.Name = "the malloc of " + path.Base(file.Name())
	}
	for i := range a.entries {
		a.entries[i].shape.UnknownCode = true
	}
}

func (f family) prefixesIn(defined map[string][]elf.Symbol) []string {
	prefixes := slices.Clone(f.prefixes)
	if f.name != jemalloc.name {
		return prefixes
	}
	for name := range defined {
		for _, marker := range []string{"mallocx", "sdallocx"} {
			prefix, isMarked := strings.CutSuffix(name, marker)
			if isMarked && (prefix == "" || strings.HasSuffix(prefix, "_")) {
				prefixes = append(prefixes, prefix)
			}
		}
	}
	slices.Sort(prefixes)
	return slices.Compact(prefixes)
}

func entriesIn(defined map[string][]elf.Symbol, prefix string, shapes map[string]event.Shape) (entries []entry) {
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		for _, symbol := range defined[prefix+name] {
			entries = append(entries, entry{symbol, shapes[name]})
		}
	}
	return entries
}

// allocatesAndReleases keeps a chance name from being taken for an allocator.
func allocatesAndReleases(entries []entry) bool {
	has := func(role event.Role) bool {
		return slices.ContainsFunc(entries, func(e entry) bool { return e.shape.Role == role })
	}
	return has(event.Allocate) && has(event.Release)
}

// findPoolFunction returns each definition of a function in a file.
func findPoolFunction(file *elf.File, function PoolFunction) (entries []entry, err error) {
	lastPart := []byte(function.Name[strings.LastIndexByte(function.Name, ':')+1:])
	overloads := map[string]bool{}
	for _, symbol := range file.Named(func(name []byte) bool { return bytes.Contains(name, lastPart) }) {
		plain := names.WithoutBuildSuffix(symbol.Name)
		if plain != function.Name && names.ShortOfSymbol(plain) != function.Name || isColdPart(symbol.Name) {
			continue
		}
		if isClone(symbol.Name) {
			return nil, fmt.Errorf("the compiler has made a copy of %s with other arguments, %s", function.Name, symbol.Name)
		}
		overloads[plain] = true
		symbol.Name = function.Name
		entries = append(entries, entry{symbol, function.Shape})
	}
	if len(overloads) > 1 {
		return nil, fmt.Errorf("%s may be any of %q; give one of these symbols", function.Name, slices.Sorted(maps.Keys(overloads)))
	}
	return entries, nil
}

// NamedIn returns the first known allocator that one of these libraries is called after, or "".
func NamedIn(libraryNames []string) string {
	for _, library := range libraryNames {
		for _, f := range families {
			if f.name != "" && strings.HasPrefix(path.Base(library), "lib"+f.name) {
				return f.name
			}
		}
	}
	return ""
}
