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
	"regexp"
	"slices"
	"strings"
	"sync"

	"nativehook/elf"
	"nativehook/internal/allocators/signature"
	"nativehook/internal/event"
	"nativehook/internal/linux/libraries"
	"nativehook/internal/text/names"
)

// An entry is a function to hook.
type entry struct {
	elf.Symbol
	shape event.Shape
	tag   string // for a pool's function
}

// nameForClient is what the client looks up, or for a pool the tag that it logs.
func (e entry) nameForClient() string { return cmp.Or(e.tag, e.Name) }

// An Allocator is what one file has.
type Allocator struct {
	Name     string // "" if it has none
	LinkedIn bool   // the file is the executable, or a library that keeps the allocator to itself
	IsLibc   bool
	entries  []entry
	unknown  []string       // exported functions that may be entry points, and that the table lacks
	code     *regexp.Regexp // see family
}

func (a Allocator) String() string {
	if a.LinkedIn {
		return a.Name + " (linked in)"
	}
	return a.Name
}

// familyShapes has those of each of the families, without a prefix, and companionShapes the rest.
var (
	familyShapes = sync.OnceValue(func() (all []map[string]event.Shape) {
		for _, f := range families {
			all = append(all, shapesOf(standard, f.own))
		}
		return all
	})
	companionShapes = sync.OnceValue(func() map[string]event.Shape { return shapesOf(companions) })
)

var stems = bytes.Fields([]byte("alloc free align new delete dup expand heap_destroy heap_visit realpath"))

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

// Find returns the allocator in a file: by any of its symbols in an executable, and by the
// exported ones in a library. A library that has its symbols may also keep a known allocator to itself.
func Find(file *elf.File) Allocator {
	switch name := file.Name(); {
	case libraries.IsMusl(name):
		return Allocator{Name: "musl", IsLibc: true}
	case libraries.IsLoader(name), isClient(file):
		return Allocator{}
	case isProgram(file):
		return findInProgram(file)
	}
	exported := definedBy(file.Exported)
	a := findAmong(exported)
	a.IsLibc = libraries.IsLibc(file.Name())
	switch {
	case len(a.entries) > 0:
		a.listUnknown(exported)
		a.nameIfUnknown(file)
		return a
	case hasSymbolTable(file):
		return findHidden(file)
	}
	return Allocator{}
}

func findInProgram(file *elf.File) Allocator {
	a := findAmong(definedBy(file.Named))
	if len(a.entries) == 0 {
		name := strippedIn(file)
		return Allocator{Name: name, LinkedIn: name != ""}
	}
	a.LinkedIn = true
	a.listUnknown(definedBy(file.Exported))
	a.nameIfUnknown(file)
	return a
}

// findHidden passes over a library's own functions that are merely called malloc and free.
func findHidden(file *elf.File) Allocator {
	a := findAmong(definedBy(file.Named))
	if a.Name == "" || a.Name == mimalloc.name && hasSpareAllocator(file) {
		return Allocator{}
	}
	a.LinkedIn = true
	return a
}

// definedBy returns the functions of a table of symbols that may be entry points, by name.
func definedBy(search func(wanted func(name []byte) bool) []elf.Symbol) map[string][]elf.Symbol {
	defined := map[string][]elf.Symbol{}
	for _, symbol := range search(mayBeEntry) {
		if !isClone(symbol.Name) && !isColdPart(symbol.Name) {
			symbol.Name = names.WithoutBuildSuffix(symbol.Name)
			defined[symbol.Name] = append(defined[symbol.Name], symbol)
		}
	}
	return defined
}

func findAmong(defined map[string][]elf.Symbol) (a Allocator) {
	if len(defined) == 0 {
		return a
	}
	for i, f := range families {
		for _, prefix := range f.prefixesIn(defined) {
			entries := entriesIn(defined, prefix, familyShapes()[i])
			isToken := tokenPrefix.MatchString(prefix) // whose blocks the plain functions release
			if isToken {
				entries = append(entries, entriesIn(defined, prefix, companionShapes())...)
			}
			if !isToken && !allocatesAndReleases(entries) {
				continue
			}
			if a.Name == "" {
				a.Name, a.code = f.name, f.code
			}
			a.entries = append(a.entries, entries...)
		}
	}
	if len(a.entries) > 0 {
		a.entries = append(a.entries, entriesIn(defined, "", companionShapes())...)
	}
	return a
}

// listUnknown finds the exported functions that sound like the allocator's entry points, and that will not be hooked.
func (a *Allocator) listUnknown(exported map[string][]elf.Symbol) {
	isHooked := func(symbol elf.Symbol) bool {
		return slices.ContainsFunc(a.entries, func(e entry) bool { return e.Name == symbol.Name || a.LinkedIn && e.Address == symbol.Address })
	}
	for _, f := range families {
		if f.name != a.Name || f.others == nil {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(exported)) {
			rest, isOurs := strings.CutPrefix(name, f.prefixes[0])
			if isOurs && !f.others.MatchString(rest) && !isHooked(exported[name][0]) {
				a.unknown = append(a.unknown, name)
			}
		}
	}
}

var errNoSymbols = errors.New("no symbol names its functions; run an unstripped build, or install its debug file")

// hasNoSymbols reports an allocator that is known only by its marker.
func (a Allocator) hasNoSymbols() bool { return a.LinkedIn && len(a.entries) == 0 }

func (a *Allocator) nameIfUnknown(file *elf.File) {
	switch {
	case a.Name != "":
		return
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
	_, isGoogles := defined[googleMarker]
	for name := range defined {
		switch {
		case f.name == jemalloc.name:
			prefixes = append(prefixes, jemallocPrefix(name)...)
		case f.name == googleTCMalloc.name && f.prefixes == nil && isGoogles:
			prefixes = append(prefixes, tokenPrefix.FindString(name))
		}
	}
	slices.Sort(prefixes)
	return slices.Compact(prefixes)
}

// jemallocPrefix returns what comes before a name that only jemalloc has. Others have a bare sdallocx too.
func jemallocPrefix(name string) []string {
	if name == "mallocx" {
		return []string{""}
	}
	for _, marker := range []string{"mallocx", "sdallocx"} {
		if prefix, isMarked := strings.CutSuffix(name, marker); isMarked && strings.HasSuffix(prefix, "_") {
			return []string{prefix}
		}
	}
	return nil
}

func entriesIn(defined map[string][]elf.Symbol, prefix string, shapes map[string]event.Shape) (entries []entry) {
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		for _, symbol := range defined[prefix+name] {
			entries = append(entries, entry{Symbol: symbol, shape: shapes[name]})
		}
	}
	return entries
}

// allocatesAndReleases keeps a chance name from being taken for an allocator.
func allocatesAndReleases(entries []entry) bool {
	return has(entries, event.Allocate) && has(entries, event.Release)
}

func has(entries []entry, role event.Role) bool {
	return slices.ContainsFunc(entries, func(e entry) bool { return e.shape.Role == role })
}

// findPoolFunction returns each definition of a function in a file.
func findPoolFunction(file *elf.File, function signature.PoolFunction, tag string) (entries []entry, err error) {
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
		entries = append(entries, entry{symbol, function.Shape, tag})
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
