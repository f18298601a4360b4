package elf

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sort"
	"sync/atomic"
)

// A symbol table is in no order, so a first lookup has to read all of it. That pass only
// chains together the functions of each narrow range of addresses. A range is sorted when
// an address in it is asked for.
const symbolsPerRange = 32

type addressRange struct {
	chain  uint32 // a reference to one of its functions, plus 1; see symbolTable.next
	sorted atomic.Pointer[[]symbolEntry]
}

// rangeOf gives addresses outside the file's code to the first or the last range.
func (x *symbolIndex) rangeOf(address uint64) int {
	return int(min((max(address, x.lowest)-x.lowest)>>(x.shift&63), uint64(len(x.ranges)-1)))
}

func (x *symbolIndex) chainFunctions(segments []segment) {
	symbols := 0
	lowest := uint64(math.MaxUint64)
	highest := uint64(0)
	for _, table := range x.tables {
		symbols += int(table.count())
	}
	for _, s := range segments {
		if s.isCode() {
			lowest = min(lowest, s.address)
			highest = max(highest, s.address+s.memorySize)
		}
	}
	x.ranges = make([]addressRange, symbols/symbolsPerRange+1)
	x.lowest = lowest
	x.shift = min(63, bits.Len64((highest-lowest)/uint64(len(x.ranges))))
	for number := range x.tables {
		table := &x.tables[number]
		table.next = make([]uint32, table.count())
		for i := range table.count() {
			if r := table.record(i); r.isFunction() {
				chain := &x.ranges[x.rangeOf(table.file.codeAddress(r.address))].chain
				table.next[i] = *chain
				*chain = (uint32(number)<<referenceBits | i) + 1
			}
		}
	}
}

// sortedRange returns a range's functions in order of address. It reads mapped memory.
func (x *symbolIndex) sortedRange(number int) []symbolEntry {
	r := &x.ranges[number]
	if r.chain == 0 {
		return nil
	} else if sorted := r.sorted.Load(); sorted != nil {
		return *sorted
	}
	entries := make([]symbolEntry, 0, 2*symbolsPerRange)
	for link := r.chain; link != 0; {
		table, i := x.resolve(link - 1)
		record := table.record(i)
		entries = append(entries, symbolEntry{table.file.codeAddress(record.address), uint32(min(record.size, math.MaxUint32)), link - 1})
		link = table.next[i]
	}
	sorted := slices.Clone(entries)
	slices.SortFunc(sorted, func(a, b symbolEntry) int { return cmp.Compare(a.address, b.address) })
	r.sorted.Store(&sorted)
	return sorted
}

// downFrom yields the functions that start at or below an address, nearest first.
func (x *symbolIndex) downFrom(address uint64, yield func(symbolEntry) bool) {
	for number := x.rangeOf(address); number >= 0; number-- {
		entries := x.sortedRange(number)
		end := sort.Search(len(entries), func(i int) bool { return entries[i].address > address })
		for _, e := range slices.Backward(entries[:end]) {
			if !yield(e) {
				return
			}
		}
	}
}
