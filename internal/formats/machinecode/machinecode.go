// Package machinecode reads in a binary's instructions what a trace does not say: which function a
// call leads to, and whether a function does no more than pass a size on to the allocator.
//
// Files are untrusted, so each question has a bound on its work. What cannot be followed is not known.
package machinecode

import (
	goelf "debug/elf"
	"encoding/binary"
	"sort"

	"nativehook/elf"
	"nativehook/internal/mapped"
)

// An instructionSet is what differs between machines.
type instructionSet struct {
	// callBefore finds the call that returns to an address.
	callBefore func(file *elf.File, returnAddress uint64) destination
	// slotOfStub returns the pointer through which an entry of the PLT jumps, or 0 for other code.
	slotOfStub func(code []byte, address uint64) uint64
	// decode is nil for a machine whose functions are not followed.
	decode func(code []byte, address uint64) instruction

	arguments, clobbered []location // by a call
	result               location
}

var instructionSets = map[goelf.Machine]*instructionSet{goelf.EM_X86_64: &amd64, goelf.EM_AARCH64: &arm64, goelf.EM_ARM: &arm}

// A destination is where a call or a jump leads: to an address, or through a pointer. Both are 0 if that is not known.
type destination struct{ address, slot uint64 }

// A program is a file with its instruction set.
type program struct {
	*elf.File
	*instructionSet
}

// Callee returns the name, mangled, of the function whose call returns to an address, or "".
func Callee(file *elf.File, returnAddress uint64) (name string) {
	if p := (program{file, instructionSets[file.Machine()]}); p.instructionSet != nil {
		_ = mapped.Guard(func() { name = p.nameOf(p.callBefore(file, returnAddress)) }) // a truncated file leaves no name
	}
	return name
}

func (p program) nameOf(to destination) string {
	if to.address != 0 {
		if symbol, found := p.Symbol(to.address); found && symbol.Address == to.address {
			return symbol.Name
		}
		to.slot = p.slotOfStub(p.From(to.address), to.address)
	}
	return p.Import(to.slot)
}

// A location is a register or a slot of the stack. The zero value is neither.
type location struct {
	register int // from 1; for a slot, the one that its address counts from
	offset   int64
	isSlot   bool
}

type operation uint8

const (
	undecoded operation = iota // ends a path
	compute
	call
	jump
	branch // jumps, or goes on
	leave
)

// An instruction is reduced to where its values flow.
type instruction struct {
	operation
	length      uint64
	destination destination
	flows       []flow
}

// A flow computes one location from others. Memory outside the stack is the zero location.
type flow struct {
	to   location
	from []location
}

// functionAt finds a function by its symbol, or in a stripped file by the index of .eh_frame.
func (p program) functionAt(address uint64) (function elf.Symbol, found bool) {
	if function, found = p.Symbol(address); found {
		return function, true
	}
	// The index is a header, a count, and for each function its address and its entry's, relative to the header.
	const usualHeader, headerSize, rowSize = "\x01\x1b\x03\x3b", 12, 8
	index := p.Segment(goelf.PT_GNU_EH_FRAME)
	if len(index.Bytes) < headerSize || string(index.Bytes[:len(usualHeader)]) != usualHeader {
		return function, false
	}
	rows := index.Bytes[headerSize:]
	column := func(row, column int) uint64 {
		return index.Address + uint64(int32(binary.LittleEndian.Uint32(rows[row*rowSize+column*4:])))
	}
	row := sort.Search(len(rows)/rowSize, func(row int) bool { return column(row, 0) > address }) - 1
	if row < 0 {
		return function, false
	}
	const sizeInEntry = 12 // after its length, its CIE and its address
	entry := p.From(column(row, 1) + sizeInEntry)
	if len(entry) < 4 {
		return function, false
	}
	function = elf.Symbol{Address: column(row, 0), Size: uint64(binary.LittleEndian.Uint32(entry))}
	return function, address-function.Address < function.Size
}
