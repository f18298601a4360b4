package prologue

import (
	"bytes"
	"errors"
	"fmt"

	"golang.org/x/arch/x86/x86asm"

	"nativehook/internal/event"
)

const x86JumpBytes = 5

var endbr64 = []byte{0xf3, 0x0f, 0x1e, 0xfa}

// x86Code is being assembled at an address.
type x86Code struct {
	address uint64
	bytes   []byte
	tooFar  bool
}

func (c *x86Code) distanceTo(target uint64, fromOffset int) uint32 {
	distance := int64(target - (c.address + uint64(fromOffset)))
	c.tooFar = c.tooFar || distance != int64(int32(distance))
	return uint32(distance)
}

// branch appends an opcode that takes a 32-bit distance.
func (c *x86Code) branch(target uint64, opcode ...byte) {
	c.bytes = append(c.bytes, opcode...)
	c.bytes = le.AppendUint32(c.bytes, c.distanceTo(target, len(c.bytes)+4))
}

func (c *x86Code) jump(target uint64) { c.branch(target, 0xe9) }

// pushAddress leaves every register alone.
func (c *x86Code) pushAddress(address uint64) {
	c.bytes = le.AppendUint32(append(c.bytes, 0x68), uint32(address))                       // push
	c.bytes = le.AppendUint32(append(c.bytes, 0xc7, 0x44, 0x24, 0x04), uint32(address>>32)) // mov to 4(%rsp)
}

func decodeX86(code []byte) (x86asm.Inst, error) {
	if bytes.HasPrefix(code, endbr64) {
		return x86asm.Inst{Op: x86asm.NOP, Len: len(endbr64)}, nil
	}
	// The decoder takes some vector instructions for others, of another length.
	if len(code) == 0 || code[0] == 0xc4 || code[0] == 0xc5 || code[0] == 0x62 {
		return x86asm.Inst{}, x86asm.ErrUnrecognized
	}
	inst, err := x86asm.Decode(code, 64)
	if err == nil && inst.Op == 0 { // a prefix that it could not place
		err = x86asm.ErrUnrecognized
	}
	return inst, err
}

func patchX86(f Function, trampoline uint64) (event.Patch, error) {
	start := 0
	if bytes.HasPrefix(f.Code, endbr64) { // an indirect call has to land on it
		start = len(endbr64)
	}
	// jmp *2(%rip), two bytes of padding, and room for the address
	code := x86Code{address: trampoline, bytes: append([]byte{0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc}, make([]byte, 8)...)}
	end, goesOn := start, true
	for end < start+x86JumpBytes {
		inst, err := decodeX86(f.Code[end:])
		isPadding := err == nil && (inst.Op == x86asm.NOP || f.Code[end] == 0xcc)
		switch {
		case !goesOn && !isPadding, goesOn && end >= f.Size:
			return event.Patch{}, errors.New("it begins with too few instructions to hold a jump")
		case err != nil:
			return event.Patch{}, fmt.Errorf("the instruction at offset %d is not known", end)
		case goesOn:
			goesOn, err = code.move(inst, f.Code[end:end+inst.Len], f.Address+uint64(end))
		}
		if err != nil {
			return event.Patch{}, err
		}
		end += inst.Len
	}
	if goesOn {
		code.jump(f.Address + uint64(end))
	}
	if mayBranchBefore(f.Code[:f.Size], end) {
		return event.Patch{}, errJumpsBack
	}

	jump := x86Code{address: f.Address + uint64(start)}
	jump.jump(trampoline)
	if code.tooFar || jump.tooFar {
		return event.Patch{}, errTooFar
	}
	return event.Patch{At: jump.address, Trampoline: trampoline, Replaced: f.Code[start:end], Jump: jump.bytes, Code: code.bytes}, nil
}

// move appends what an instruction did at its old address, and reports whether the next one runs after it.
func (c *x86Code) move(inst x86asm.Inst, raw []byte, address uint64) (goesOn bool, err error) {
	next := address + uint64(len(raw))
	distance, isBranch := inst.Args[0].(x86asm.Rel)
	target := next + uint64(distance)
	switch {
	case isBranch && inst.Op == x86asm.JMP:
		c.jump(target)
		return false, nil
	case isBranch && inst.Op == x86asm.CALL: // it returns to the function itself, where unwind tables cover it
		c.pushAddress(next)
		c.jump(target)
		return false, nil
	case isBranch && raw[0]&0xf0 == 0x70:
		c.branch(target, 0x0f, 0x80|raw[0]&0xf)
		return true, nil
	case isBranch && raw[0] == 0x0f && raw[1]&0xf0 == 0x80:
		c.branch(target, raw[0], raw[1])
		return true, nil
	case isBranch, inst.Op == x86asm.CALL, inst.Op == x86asm.SYSCALL, inst.Op == x86asm.INT:
		return false, fmt.Errorf("it begins with %v, which cannot be moved", inst.Op)
	}

	at := len(c.bytes)
	c.bytes = append(c.bytes, raw...)
	if usesInstructionPointer(inst) {
		if inst.PCRel != 4 {
			return false, errTooFar
		}
		field := c.bytes[at+inst.PCRelOff:]
		le.PutUint32(field, c.distanceTo(next+uint64(int32(le.Uint32(field))), len(c.bytes)))
	}
	return inst.Op != x86asm.RET && inst.Op != x86asm.JMP && inst.Op != x86asm.UD2, nil
}

func usesInstructionPointer(inst x86asm.Inst) bool {
	for _, arg := range inst.Args {
		if memory, isMemory := arg.(x86asm.Mem); isMemory && (memory.Base == x86asm.RIP || memory.Base == x86asm.EIP) {
			return true
		}
	}
	return false
}

// mayBranchBefore reports whether a function may jump to one of its first bytes. Past an
// instruction that is not known, every byte is taken for the possible start of a jump.
func mayBranchBefore(code []byte, end int) bool {
	isExact := true
	for at := 0; at < len(code); {
		inst, err := decodeX86(code[at:])
		isExact = isExact && err == nil
		if distance, isBranch := inst.Args[0].(x86asm.Rel); err == nil && isBranch {
			target := at + inst.Len + int(distance)
			isRecursion := inst.Op == x86asm.CALL && target == 0
			if 0 <= target && target < end && !isRecursion {
				return true
			}
		}
		if isExact {
			at += inst.Len
		} else {
			at++
		}
	}
	return false
}
