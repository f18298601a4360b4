package holders

import (
	"strings"

	"nativehook/elf"
	"nativehook/internal/text/names"
	"nativehook/unwind"
)

// A module is a program or a library, as it is loaded.
type module struct {
	file  *elf.File
	path  string
	bias  uint64 // an address in the process, less the one in the file
	index int    // from 1, in order of address

	isPlumbing bool // a standard library, the loader, or ours
}

// order also takes nil.
func (m *module) order() int {
	if m == nil {
		return 0
	}
	return m.index
}

// modules ascend.
type modules []*module

func modulesOf(space *unwind.Space) (all modules) {
	for _, m := range space.Mappings() {
		file := space.FileAt(m.Start)
		if file == nil || !m.Executable {
			continue
		}
		address, offset := file.Code()
		if offset-m.Offset < m.End-m.Start {
			bias := m.Start + offset - m.Offset - address
			all = append(all, &module{file: file, path: file.Name(), bias: bias, index: len(all) + 1, isPlumbing: isPlumbing(file.Name())})
		}
	}
	return all
}

// holding returns the module that has an address among its code or data, or nil.
func (all modules) holding(address uint64) *module {
	for _, m := range all {
		if start, end := m.file.Extent(); address-m.bias-start < end-start {
			return m
		}
	}
	return nil
}

// VtableNamer returns a function that names the class of a vtable by its symbol.
func VtableNamer(space *unwind.Space) func(address uint64) string {
	all := modulesOf(space)
	return func(address uint64) string {
		m := all.holding(address)
		if m == nil {
			return ""
		}
		symbol, _ := m.file.Variable(elf.Static, address-m.bias)
		if !strings.HasPrefix(symbol.Name, "_ZTV") || address-m.bias != symbol.Address+2*uint64(space.Arch().WordSize) {
			return ""
		}
		return names.ClassOfVtable(symbol.Name)
	}
}
