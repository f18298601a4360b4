// Package symtab finds functions by address in the lists of symbols that recordings carry:
// those of offline traces, of hiperf and simpleperf, and the kernel's. ELF files have their
// own index, in package elf.
//
// The formats disagree on where a function ends, so that is left to the caller.
package symtab

import (
	"cmp"
	"slices"
	"sort"
)

// A Symbol is a function.
type Symbol struct {
	Address, Size uint64
	Name          []byte // points into the recording
}

// A Table is a list of symbols in order of address.
type Table []Symbol

// Sort orders the symbols in place. Those with one address keep their order.
func Sort(symbols []Symbol) Table {
	slices.SortStableFunc(symbols, func(a, b Symbol) int { return cmp.Compare(a.Address, b.Address) })
	return symbols
}

// UpTo returns the symbols that start at or below an address.
func (t Table) UpTo(address uint64) Table {
	return t[:sort.Search(len(t), func(i int) bool { return t[i].Address > address })]
}

// Nearest returns the last symbol that starts at or below an address.
func (t Table) Nearest(address uint64) (Symbol, bool) {
	below := t.UpTo(address)
	if len(below) == 0 {
		return Symbol{}, false
	}
	return below[len(below)-1], true
}
