// Package frames turns a stack of any form into an id. It owns a process's modules and
// its table of frames, and gives each frame its name.
//
// A frame keeps the module that was mapped when its address was seen, so a library that
// is unloaded later still names it. A Resolver belongs to one goroutine. The processes of
// a session share only their Binaries.
package frames

import (
	"fmt"
	"path"

	"nativehook/elf"
	"nativehook/internal/stacks"
	"nativehook/internal/text/names"
	"nativehook/unwind"
)

// A Module is one executable mapping of a file.
type Module struct {
	Path               string
	File               *elf.File // nil if it could not be read
	Start, End, Offset uint64
}

// A Frame is a place in the code.
type Frame struct {
	Module  *Module // nil outside every mapped file
	PC      uint64
	Address uint64 // in the module's file
	Exact   bool   // PC follows no call
	End     uint8  // why a stack ends here, if it does
	Script  string // a script's function; Module.Path is then its source position
	// Generated is the perf map's name for code that is no script's.
	Generated string
	// NoTable says that its caller is found by the frame pointer.
	NoTable bool
}

// ExpandedRoot is added to the root of a stack that was completed from an earlier one.
// The rest of a root says why unwinding ended.
const ExpandedRoot stacks.ID = 16

// A Name is what a frame is called.
type Name struct {
	// Symbol is still mangled. Outside every symbol it is "file+0xADDRESS".
	Symbol string
	Path   string
	Known  bool // the frame lies in a symbol
	// Start is the symbol's address in its file, or the pc where there is no symbol.
	Start, FromStart uint64
	// PastEnd says that the frame is the return address of a call that ends its function.
	PastEnd bool
}

// Function returns the name for a reader.
func (n *Name) Function() string { return names.Demangle(n.Symbol) }

// Name looks the frame up. It reads the module's symbols, so the caller keeps the result.
func (f *Frame) Name() Name {
	name := Name{Path: "[unknown]", Start: f.PC}
	if f.Module != nil {
		name.Path = f.Module.Path
	}
	symbol, known := f.symbol()
	if !known {
		name.Symbol = fmt.Sprintf("%s+%#x", path.Base(name.Path), f.Address)
		return name
	}
	name.Symbol, name.Known = symbol.Name, true
	name.Start = symbol.Address
	name.FromStart = f.Address - symbol.Address
	name.PastEnd = name.FromStart >= max(1, symbol.Size)
	return name
}

func (f *Frame) symbol() (elf.Symbol, bool) {
	switch {
	case f.Script != "":
		return elf.Symbol{Name: f.Script}, true
	case f.Generated != "":
		return elf.Symbol{Name: f.Generated, Address: f.Address - 1, Size: 2}, true // all that is known is that it holds the frame
	case f.Module == nil || f.Module.File == nil:
		return elf.Symbol{}, false
	}
	return f.Module.File.Symbol(unwind.Frame{PC: f.Address, Exact: f.Exact}.Site())
}
