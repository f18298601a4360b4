package elf

import (
	"cmp"
	goelf "debug/elf"
	"slices"
	"sort"
	"sync"
)

// Storage says what the address of a variable counts from.
type Storage uint8

// The kinds of storage.
const (
	Static      Storage = iota // it is an ELF address
	ThreadLocal                // it is an offset in the module's block of thread-locals
)

// variableIndex finds variables by address. Each part is built when it is first needed.
type variableIndex struct {
	symbolsOnce sync.Once
	symbols     [2][]Symbol // by Storage, in order of address
	entriesOnce sync.Once
	entries     map[variableKey]declaration
}

type variableKey struct {
	storage Storage
	address uint64
}

// Variable returns the variable that holds an address.
func (f *File) Variable(storage Storage, address uint64) (Symbol, bool) {
	f.variables.symbolsOnce.Do(f.indexVariables)
	all := f.variables.symbols[storage]
	i := sort.Search(len(all), func(i int) bool { return all[i].Address > address }) - 1
	if i < 0 || address-all[i].Address >= all[i].Size {
		return Symbol{}, false
	}
	return all[i], true
}

func (f *File) indexVariables() {
	f.symbolsOnce.Do(f.indexSymbols)
	for storage, kind := range []goelf.SymType{Static: goelf.STT_OBJECT, ThreadLocal: goelf.STT_TLS} {
		all := f.namedIn(f.symbols.tables, kind, func([]byte) bool { return true })
		all = slices.DeleteFunc(all, func(s Symbol) bool { return s.Size == 0 })
		// Of the names of one variable the shortest stays, such as environ for __environ.
		slices.SortFunc(all, func(a, b Symbol) int {
			return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
		})
		f.variables.symbols[storage] = slices.CompactFunc(all, func(a, b Symbol) bool { return a.Address == b.Address })
	}
}

// ThreadLocals returns the image that each thread's block of the module's thread-locals starts from, and the size of that block.
func (f *File) ThreadLocals() (image, imageBytes, blockBytes uint64) {
	for _, s := range f.segments {
		if s.kind == goelf.PT_TLS {
			return s.address, s.fileSize, s.memorySize
		}
	}
	return 0, 0, 0
}

// Extent returns the ELF addresses between which all of the module is loaded.
func (f *File) Extent() (start, end uint64) {
	for _, s := range f.segments {
		if s.kind != goelf.PT_LOAD {
			continue
		}
		if end == 0 {
			start = s.address
		}
		end = max(end, s.address+s.memorySize)
	}
	return start, end
}

// DynamicPlace returns the ELF address of the value of an entry in the dynamic section.
func (f *File) DynamicPlace(tag goelf.DynTag) (address uint64, found bool) {
	dynamic, word := f.Segment(goelf.PT_DYNAMIC), f.sized(4, 8)
	f.guard(func() {
		for at := uint64(0); at+2*word <= uint64(len(dynamic.Bytes)) && !found; at += 2 * word {
			address, found = dynamic.Address+at+word, goelf.DynTag(le.Uint32(dynamic.Bytes[at:])) == tag
		}
	})
	return address, found
}
