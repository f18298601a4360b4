package machinecode

import (
	"bytes"
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"nativehook/elf"
)

var amd64 = instructionSet{
	callBefore: x86CallBefore,
	slotOfStub: x86SlotOfStub,
	decode:     decodeX86,
	arguments:  x86Registers(x86asm.RDI, x86asm.RSI, x86asm.RDX, x86asm.RCX, x86asm.R8, x86asm.R9),
	clobbered:  x86Registers(x86asm.RDI, x86asm.RSI, x86asm.RDX, x86asm.RCX, x86asm.R8, x86asm.R9, x86asm.R10, x86asm.R11),
	result:     x86Register(x86asm.RAX),
}

var endbr64 = []byte{0xf3, 0x0f, 0x1e, 0xfa}

func x86CallBefore(file *elf.File, returnAddress uint64) destination {
	for _, length := range []uint64{5, 6} { // direct, and through a pointer
		if found := decodeX86(file.From(returnAddress-length), returnAddress-length); found.operation == call && found.length == length {
			return found.destination
		}
	}
	return destination{}
}

func x86SlotOfStub(code []byte, address uint64) uint64 {
	if bytes.HasPrefix(code, endbr64) {
		code, address = code[len(endbr64):], address+uint64(len(endbr64))
	}
	if first := decodeX86(code, address); first.operation == jump {
		return first.destination.slot
	}
	return 0
}

// x86Register gives each part of a general register the location of the whole.
func x86Register(r x86asm.Reg) location {
	switch {
	case r >= x86asm.AX && r <= x86asm.R15:
		r = x86asm.RAX + (r-x86asm.AX)%16
	case r >= x86asm.AL && r <= x86asm.BH:
		r = x86asm.RAX + (r-x86asm.AL)%4
	case r >= x86asm.SPB && r <= x86asm.R15B:
		r = x86asm.RSP + r - x86asm.SPB
	}
	return location{register: int(r)}
}

func x86Registers(registers ...x86asm.Reg) (locations []location) {
	for _, r := range registers {
		if r != 0 && r != x86asm.RIP {
			locations = append(locations, x86Register(r))
		}
	}
	return locations
}

// x86Operand returns no location for a constant.
func x86Operand(operand x86asm.Arg) []location {
	switch o := operand.(type) {
	case x86asm.Reg:
		return x86Registers(o)
	case x86asm.Mem:
		// Optimized code has other uses for rbp, and a frame pointer's slots lie below it.
		if o.Index == 0 && (o.Base == x86asm.RSP || o.Base == x86asm.RBP && int32(o.Disp) < 0) {
			return []location{{register: int(o.Base), offset: o.Disp, isSlot: true}}
		}
		return []location{{}}
	}
	return nil
}

func decodeX86(code []byte, address uint64) instruction {
	if bytes.HasPrefix(code, endbr64) {
		return instruction{operation: compute, length: uint64(len(endbr64))}
	}
	decoded, err := x86asm.Decode(code, 64)
	if err != nil || decoded.Op == 0 {
		return instruction{}
	}
	result := instruction{operation: compute, length: uint64(decoded.Len)}
	next := address + result.length
	switch operand := decoded.Args[0].(type) {
	case x86asm.Rel:
		result.operation, result.destination.address = branch, next+uint64(operand)
	case x86asm.Mem:
		if operand.Base == x86asm.RIP {
			result.destination.slot = next + uint64(int32(operand.Disp))
		}
	}
	switch decoded.Op {
	case x86asm.CALL:
		result.operation = call
	case x86asm.JMP:
		result.operation = jump
	case x86asm.RET:
		result.operation = leave
	case x86asm.UD2, x86asm.HLT, x86asm.INT:
		result.operation = undecoded
	case x86asm.CMP, x86asm.TEST, x86asm.PUSH, x86asm.NOP:
	default:
		result.flows = x86Flows(decoded)
	}
	return result
}

func x86Flows(decoded x86asm.Inst) []flow {
	first, second := x86Operand(decoded.Args[0]), x86Operand(decoded.Args[1])
	if first == nil {
		return nil
	}
	f := flow{to: first[0]}
	switch op := decoded.Op; {
	case op == x86asm.POP:
		f.from = []location{{}}
	case op == x86asm.MUL:
		f = flow{x86Register(x86asm.RAX), append(first, x86Register(x86asm.RAX))}
	case op == x86asm.XOR && decoded.Args[0] == decoded.Args[1]:
	case op == x86asm.LEA:
		address, _ := decoded.Args[1].(x86asm.Mem)
		f.from = x86Registers(address.Base, address.Index)
	case op == x86asm.MOV, op == x86asm.MOVZX, op == x86asm.MOVSX, op == x86asm.MOVSXD, op == x86asm.IMUL && decoded.Args[2] != nil:
		f.from = second
	default:
		f.from = slices.Concat(first, second)
	}
	return []flow{f}
}
