package profile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nativehook/internal/formats/machinecode"
	"nativehook/internal/text/names"
)

// A Line is a function at a frame's address.
type Line struct {
	Function string // never empty: an unknown one is "module+0xoffset"
	Short    string // the same without template arguments, parameters and the like
	Source   string
	Line     int
}

// symbols remembers what was looked up. Frames are looked up only when a report needs
// them, since reading DWARF can take longer than reading the trace.
type symbols struct {
	files *Files // nil if there are none to look in
	lines [][]Line
}

// UseSymbols sets where missing names and source lines are looked up.
func (p *Profile) UseSymbols(files *Files) { p.symbols = symbols{files: files} }

// lookUp returns the address to look a frame up at, if there is a file to look in.
func (p *Profile) lookUp(frame Frame) (uint64, bool) {
	if frame.Kind == ReturnAddress {
		frame.Address--
	}
	return frame.Address, p.symbols.files != nil && frame.Module != 0 && frame.Kind < Script
}

// Function returns the name of a frame's function, or "" if it has none.
func (p *Profile) Function(id uint32) string {
	frame := p.Frames[id]
	module := p.Modules[frame.Module]
	// The stock daemon makes up "PATH+0xADDRESS" for an address that it cannot name.
	if rest, ok := strings.CutPrefix(frame.Function, module.Path); frame.Function != "" && (!ok || !strings.HasPrefix(rest, "+0x")) {
		return frame.Function
	}
	if address, ok := p.lookUp(frame); ok {
		return p.symbols.files.function(module, address)
	}
	return ""
}

// Callee returns the function that a frame calls, as its machine code says, or "". Of a stack's innermost
// frame that is the allocation function, which a trace does not name.
func (p *Profile) Callee(id uint32) string {
	frame := p.Frames[id]
	if _, ok := p.lookUp(frame); ok && frame.Kind == ReturnAddress {
		return p.symbols.files.callee(p.Modules[frame.Module], frame.Address)
	}
	return ""
}

// Role returns what a frame's function does with the allocator.
func (p *Profile) Role(id uint32) machinecode.Role {
	if address, ok := p.lookUp(p.Frames[id]); ok {
		return p.symbols.files.role(p.Modules[p.Frames[id].Module], address)
	}
	return machinecode.Unknown
}

// Twins returns the short names of the other functions that have a frame's very code. A linker
// that folds identical functions leaves one copy, so the call may have been to any of them.
func (p *Profile) Twins(id uint32) (twins []string) {
	frame := p.Frames[id]
	address, ok := p.lookUp(frame)
	if !ok {
		return nil
	}
	aliases := p.symbols.files.aliases(p.Modules[frame.Module], address)
	if len(aliases) < 2 {
		return nil
	}
	// Names such as __open and open.localalias are other spellings of one function.
	plain := func(short string) string {
		name, _, _ := strings.Cut(strings.TrimLeft(short, "_"), ".")
		return name
	}
	seen := map[string]bool{plain(names.Short(p.Function(id))): true}
	for _, alias := range aliases {
		short := names.ShortOfSymbol(alias)
		if !seen[plain(short)] {
			seen[plain(short)] = true
			twins = append(twins, short)
		}
	}
	slices.Sort(twins)
	return twins
}

var scriptPlace = regexp.MustCompile(`^(.*):(\d+):\d+$`)

// Lines returns the calls inlined at a frame, innermost first, and last the frame's own function.
func (p *Profile) Lines(id uint32) []Line {
	if missing := len(p.Frames) - len(p.symbols.lines); missing > 0 {
		p.symbols.lines = append(p.symbols.lines, make([][]Line, missing)...)
	}
	if p.symbols.lines[id] == nil {
		p.symbols.lines[id] = p.findLines(id)
	}
	return p.symbols.lines[id]
}

func (p *Profile) findLines(id uint32) (lines []Line) {
	frame := p.Frames[id]
	module := p.Modules[frame.Module]
	if address, ok := p.lookUp(frame); ok {
		lines = p.symbols.files.lines(module, address)
	} else if place := scriptPlace.FindStringSubmatch(module.Path); place != nil && frame.Kind == Script {
		line, _ := strconv.Atoi(place[2]) // too many digits leave it at the largest
		lines = []Line{{Source: place[1], Line: line}}
	} else if frame.Kind == Script && strings.HasSuffix(module.Path, ".py") { // CPython gives no line
		lines = []Line{{Source: module.Path}}
	}
	if len(lines) == 0 {
		lines = make([]Line, 1)
	}
	if name, last := p.Function(id), &lines[len(lines)-1]; name != "" && name != last.Function {
		last.Function, last.Short = name, ""
	}
	for i := range lines {
		switch line := &lines[i]; {
		case line.Function == "":
			line.Short = fmt.Sprintf("%s+%#x", module.Name(), frame.Address)
			line.Function = cmp.Or(frame.Function, line.Short)
		case frame.Kind == Script:
			line.Short = line.Function
		case line.Short == "":
			line.Short = names.Short(line.Function)
		}
	}
	return lines
}

// SourcePlaces returns where a frame's source file may be, and the binary that names it.
func (p *Profile) SourcePlaces(id uint32, source string) (places []string, binary string) {
	module := p.Modules[p.Frames[id].Module]
	if p.symbols.files == nil {
		return []string{source}, module.Path
	}
	binary = module.Path
	if _, ok := p.lookUp(p.Frames[id]); ok && p.symbols.files.find(module) != nil {
		binary = p.symbols.files.find(module).Name()
	}
	return p.symbols.files.Finder.SourcePlaces(module.Path, source), binary
}

// LacksLines returns why a frame has no source line and what would give it one, or "" if it is not meant to have one.
func (p *Profile) LacksLines(id uint32) string {
	module := p.Modules[p.Frames[id].Module]
	_, ok := p.lookUp(p.Frames[id])
	switch {
	case !ok || p.symbols.files.NoLines:
		return ""
	case module.BuildID == "" && !p.symbols.files.ByName:
		return "the trace has no build id to find the file by; give its directory with --symbols DIR"
	case p.symbols.files.find(module) == nil:
		return "the file that ran is not here, or has been rebuilt; give that build with --symbols DIR"
	}
	return "there is no debug information; build with -g, or give debug files with --symbols DIR or DEBUGINFOD_URLS"
}
