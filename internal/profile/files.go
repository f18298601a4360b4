package profile

import (
	"nativehook/elf"
	"nativehook/internal/formats/machinecode"
	"nativehook/internal/text/names"
)

// Files looks frames up in the ELF files on this machine.
type Files struct {
	Finder *elf.Finder
	// ByName also looks for modules that have no build id. Nothing then proves that a file
	// is the one that ran, so it is for directories that the user vouches for.
	ByName  bool
	NoLines bool

	found map[Module]*elf.File
	roles map[codeAddress]machinecode.Role // a live recording asks again for each answer
}

type codeAddress struct {
	file    *elf.File
	address uint64
}

func (f *Files) find(module Module) *elf.File {
	file, ok := f.found[module]
	if !ok && (module.BuildID != "" || f.ByName) {
		if f.found == nil {
			f.found = map[Module]*elf.File{}
		}
		file = f.Finder.Find(module.Path, []byte(module.BuildID))
		f.found[module] = file
	}
	return file
}

// function returns the name of the function that holds an ELF address, or "".
func (f *Files) function(module Module, address uint64) string {
	if file := f.find(module); file != nil {
		if symbol, ok := file.Symbol(address); ok {
			return names.Demangle(symbol.Name)
		}
	}
	return ""
}

// aliases returns all the names, mangled, of that function.
func (f *Files) aliases(module Module, address uint64) []string {
	if file := f.find(module); file != nil {
		return file.Aliases(address)
	}
	return nil
}

// lines returns the source lines of an ELF address, innermost inlined call first.
func (f *Files) lines(module Module, address uint64) (lines []Line) {
	if f.NoLines {
		return nil
	}
	if file := f.find(module); file != nil {
		for _, line := range file.Lines(address) {
			lines = append(lines, Line{Function: line.Function, Short: line.Short, Source: line.File, Line: line.Line})
		}
	}
	return lines
}

func (f *Files) callee(module Module, returnAddress uint64) string {
	if file := f.find(module); file != nil {
		return names.Demangle(machinecode.Callee(file, returnAddress))
	}
	return ""
}

func (f *Files) role(module Module, address uint64) machinecode.Role {
	at := codeAddress{f.find(module), address}
	role, known := f.roles[at]
	if !known && at.file != nil {
		if f.roles == nil {
			f.roles = map[codeAddress]machinecode.Role{}
		}
		role = machinecode.RoleOf(at.file, address)
		f.roles[at] = role
	}
	return role
}

// linkName returns the name by which programs link to a library, or "". f may be nil.
func (f *Files) linkName(module Module) string {
	if f == nil || f.find(module) == nil {
		return ""
	}
	return f.find(module).SOName()
}

// AddressOf turns an offset in a file into an ELF address, or returns it unchanged if it cannot.
func (f *Files) AddressOf(path string, offset uint64) uint64 {
	if file := f.find(Module{Path: path}); file != nil {
		if address, ok := file.Address(offset); ok {
			return address
		}
	}
	return offset
}
