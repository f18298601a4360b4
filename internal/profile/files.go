package profile

import "nativehook/elf"

// Files is the Symbolizer that reads ELF files on this machine.
type Files struct {
	Finder *elf.Finder
	// ByName also looks for modules that have no build id. Nothing then proves that a file
	// is the one that ran, so it is for directories that the user vouches for.
	ByName  bool
	NoLines bool

	found map[Module]*elf.File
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

// Function implements Symbolizer.
func (f *Files) Function(module Module, address uint64) string {
	if file := f.find(module); file != nil {
		if symbol, ok := file.Symbol(address); ok {
			return elf.Demangle(symbol.Name)
		}
	}
	return ""
}

// Aliases implements Symbolizer.
func (f *Files) Aliases(module Module, address uint64) []string {
	if file := f.find(module); file != nil {
		return file.Aliases(address)
	}
	return nil
}

// Lines implements Symbolizer.
func (f *Files) Lines(module Module, address uint64) (lines []Line) {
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

// AddressOf turns an offset in a file into an ELF address, or returns it unchanged if it cannot.
func (f *Files) AddressOf(path string, offset uint64) uint64 {
	if file := f.find(Module{Path: path}); file != nil {
		if address, ok := file.Address(offset); ok {
			return address
		}
	}
	return offset
}
