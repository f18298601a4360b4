package machinecode

import (
	"encoding/binary"
	"math/bits"

	"nativehook/elf"
)

var arm = instructionSet{callBefore: a32CallBefore, slotOfStub: a32SlotOfStub}

// a32CallBefore knows bl and blx, of Thumb and of ARM.
func a32CallBefore(file *elf.File, returnAddress uint64) destination {
	next := uint32(returnAddress) &^ 1
	code := file.From(uint64(next - 4))
	if len(code) < 4 {
		return destination{}
	}
	word := binary.LittleEndian.Uint32(code)
	first, second := word&0xffff, word>>16
	switch {
	case first>>11 == 0b11110 && second>>14 == 0b11:
		sign := first >> 10 & 1
		i1, i2 := ^(second>>13^sign)&1, ^(second>>11^sign)&1
		distance := sign<<24 | i1<<23 | i2<<22 | first&0x3ff<<12 | second&0x7ff<<1
		if leavesThumb := second>>12&1 == 0; leavesThumb {
			next &^= 3
		}
		return destination{address: uint64(next + uint32(int32(distance<<7)>>7))}
	case word>>24 == 0xeb:
		return destination{address: uint64(next + 4 + uint32(int32(word<<8)>>6))}
	}
	return destination{}
}

// a32SlotOfStub reads "add ip, pc, #A", any "add ip, ip, #B", and "ldr pc, [ip, #C]!".
func a32SlotOfStub(code []byte, address uint64) uint64 {
	const addToPC, addToIP, loadPC, longest = 0xe28fc, 0xe28cc, 0xe5bcf, 16
	slot := uint32(address) + 8
	for i := 0; i < longest && i+4 <= len(code); i += 4 {
		word := binary.LittleEndian.Uint32(code[i:])
		switch opcode := word >> 12; {
		case i == 0 && opcode == addToPC, i > 0 && opcode == addToIP:
			slot += bits.RotateLeft32(word&0xff, -2*int(word>>8&0xf))
		case i > 0 && opcode == loadPC:
			return uint64(slot + word&0xfff)
		default:
			return 0
		}
	}
	return 0
}
