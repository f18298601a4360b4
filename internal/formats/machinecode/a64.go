package machinecode

import (
	"encoding/binary"
	"slices"

	"golang.org/x/arch/arm64/arm64asm"

	"nativehook/elf"
)

var arm64 = instructionSet{
	callBefore: a64CallBefore,
	slotOfStub: a64SlotOfStub,
	decode:     decodeA64,
	arguments:  a64Registers(8),
	clobbered:  a64Registers(19),
	result:     location{register: 1},
}

const a64Length = 4

// a64Registers returns the first few, from x0.
func a64Registers(count int) (locations []location) {
	for i := range count {
		locations = append(locations, location{register: i + 1})
	}
	return locations
}

func a64CallBefore(file *elf.File, returnAddress uint64) destination {
	if found := decodeA64(file.From(returnAddress-a64Length), returnAddress-a64Length); found.operation == call {
		return found.destination
	}
	return destination{}
}

// a64SlotOfStub reads "[bti c;] adrp x16, PAGE; ldr x17, [x16, #OFFSET]".
func a64SlotOfStub(code []byte, address uint64) uint64 {
	const bti, loadX17 = 0xd503245f, 0xf9400211
	if len(code) < 3*a64Length {
		return 0
	}
	if binary.LittleEndian.Uint32(code) == bti {
		code, address = code[a64Length:], address+a64Length
	}
	adrp, err := arm64asm.Decode(code)
	page, isRelative := adrp.Args[1].(arm64asm.PCRel)
	load := binary.LittleEndian.Uint32(code[a64Length:])
	if err != nil || adrp.Op != arm64asm.ADRP || !isRelative || load&^(0xfff<<10) != loadX17 {
		return 0
	}
	return address&^0xfff + uint64(page) + uint64(load>>10&0xfff)*8
}

// a64Register returns no location for the zero register, or for what is no general register.
func a64Register(operand arm64asm.Arg, word uint32) []location {
	number := -1
	switch o := operand.(type) {
	case arm64asm.Reg:
		if o <= arm64asm.XZR {
			number = int(o) % 32
		}
	case arm64asm.RegSP:
		number = int(o) % 32
	case arm64asm.RegExtshiftAmount: // it does not show its register, which is the field Rm
		number = int(word >> 16 & 31)
	}
	if number < 0 || number == 31 {
		return nil
	}
	return []location{{register: number + 1}}
}

// a64Memory returns the place of a load or a store. Only "[sp, #OFFSET]" and "[x29, #OFFSET]" are slots.
func a64Memory(decoded arm64asm.Inst) location {
	address, isPlain := decoded.Args[1].(arm64asm.MemImmediate)
	if !isPlain || address.Mode != arm64asm.AddrOffset || address.Base != arm64asm.RegSP(arm64asm.SP) && address.Base != arm64asm.RegSP(arm64asm.X29) {
		return location{}
	}
	offset := int64(int32(decoded.Enc<<11) >> 23) // unscaled and signed
	if isScaled := decoded.Enc>>24&1 != 0; isScaled {
		offset = int64(decoded.Enc>>10&0xfff) << (decoded.Enc >> 30)
	}
	return location{register: int(address.Base), offset: offset, isSlot: true}
}

func decodeA64(code []byte, address uint64) instruction {
	result := instruction{operation: compute, length: a64Length}
	decoded, err := arm64asm.Decode(code)
	if err != nil { // the decoder lacks newer instructions, such as the atomic ones, and none of those computes a size
		if len(code) < a64Length {
			return instruction{}
		}
		return result
	}
	for _, operand := range decoded.Args {
		if distance, isRelative := operand.(arm64asm.PCRel); isRelative {
			result.destination.address = address + uint64(distance)
		}
	}
	switch decoded.Op {
	case arm64asm.BL, arm64asm.BLR:
		result.operation = call
	case arm64asm.B, arm64asm.BR:
		result.operation = jump
		if _, isConditional := decoded.Args[0].(arm64asm.Cond); isConditional {
			result.operation = branch
		}
	case arm64asm.CBZ, arm64asm.CBNZ, arm64asm.TBZ, arm64asm.TBNZ:
		result.operation = branch
	case arm64asm.RET:
		result.operation = leave
	case arm64asm.BRK:
		result.operation = undecoded
	case arm64asm.CMP, arm64asm.CMN, arm64asm.CCMP, arm64asm.TST, arm64asm.STP:
	default:
		result.flows = a64Flows(decoded)
	}
	return result
}

func a64Flows(decoded arm64asm.Inst) (flows []flow) {
	first := a64Register(decoded.Args[0], decoded.Enc)
	isLoadOrStore := decoded.Enc>>25&0b101 == 0b100
	switch mnemonic := decoded.Op.String(); {
	case isLoadOrStore && mnemonic[0] == 'S':
		return []flow{{a64Memory(decoded), first}}
	case isLoadOrStore:
		for _, to := range slices.Concat(first, a64Register(decoded.Args[1], decoded.Enc)) {
			flows = append(flows, flow{to, []location{a64Memory(decoded)}})
		}
		return flows
	case first == nil:
		return nil
	}
	f := flow{to: first[0]}
	for _, operand := range decoded.Args[1:] {
		f.from = append(f.from, a64Register(operand, decoded.Enc)...)
	}
	return []flow{f}
}
