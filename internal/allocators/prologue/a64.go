package prologue

import (
	"errors"

	"nativehook/internal/event"
)

// Every arm64 instruction is one word, and few classes depend on their address.

// A branchClass is a kind of instruction that holds a distance in words.
type branchClass struct {
	mask, value  uint32
	shift, width uint
}

var (
	plainBranch    = branchClass{0xfc000000, 0x14000000, 0, 26} // b
	branchWithLink = branchClass{0xfc000000, 0x94000000, 0, 26} // bl
	literalLoad    = branchClass{0x3b000000, 0x18000000, 5, 19} // ldr, ldrsw and prfm of a label
	conditionals   = []branchClass{
		{0xff000000, 0x54000000, 5, 19}, // b.cond
		{0x7e000000, 0x34000000, 5, 19}, // cbz, cbnz
		{0x7e000000, 0x36000000, 5, 14}, // tbz, tbnz
	}
)

func (c branchClass) has(word uint32) bool { return word&c.mask == c.value }

// distance returns the signed number of bytes.
func (c branchClass) distance(word uint32) int64 {
	return 4 * int64(int32(word<<(32-c.shift-c.width))>>(32-c.width))
}

func (c branchClass) withDistance(word uint32, bytes int64) uint32 {
	field := uint32(1<<c.width-1) << c.shift
	return word&^field | uint32(bytes/4)<<c.shift&field
}

// branchOf returns how far a word jumps, unless it is no jump or a call.
func branchOf(word uint32) (class branchClass, isBranch bool) {
	for _, class := range conditionals {
		if class.has(word) {
			return class, true
		}
	}
	return plainBranch, plainBranch.has(word)
}

// a64Code is being assembled at an address.
type a64Code struct {
	address uint64
	bytes   []byte
	tooFar  bool
}

func (c *a64Code) add(word uint32) { c.bytes = le.AppendUint32(c.bytes, word) }

func (c *a64Code) jump(target uint64) {
	distance := int64(target - c.address - uint64(len(c.bytes)))
	word := plainBranch.withDistance(plainBranch.value, distance)
	c.tooFar = c.tooFar || plainBranch.distance(word) != distance
	c.add(word)
}

// load sets a register with movz and three movk.
func (c *a64Code) load(register uint32, value uint64) {
	opcode := uint32(0xd2800000)
	for part := range uint32(4) {
		c.add(opcode | part<<21 | uint32(uint16(value>>(16*part)))<<5 | register)
		opcode = 0xf2800000
	}
}

func patchA64(f Function, trampoline uint64) (event.Patch, error) {
	if f.Size < 4 {
		return event.Patch{}, errors.New("it has no instruction")
	}
	for at := 0; at+4 <= f.Size; at += 4 {
		word := le.Uint32(f.Code[at:])
		if class, isBranch := branchOf(word); isBranch && int64(at)+class.distance(word) == 0 {
			return event.Patch{}, errJumpsBack
		}
	}
	// ldr x16, 8; br x16; and room for the address
	code := a64Code{address: trampoline, bytes: append([]byte{0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6}, make([]byte, 8)...)}
	if err := code.move(le.Uint32(f.Code), f.Address); err != nil {
		return event.Patch{}, err
	}
	jump := a64Code{address: f.Address}
	jump.jump(trampoline)
	if code.tooFar || jump.tooFar {
		return event.Patch{}, errTooFar
	}
	return event.Patch{At: f.Address, Trampoline: trampoline, Replaced: f.Code[:4], Jump: jump.bytes, Code: code.bytes}, nil
}

// move appends what an instruction did at its old address, and the jump to the one after it.
func (c *a64Code) move(word uint32, address uint64) error {
	class, isBranch := branchOf(word)
	isAddress := word&0x1f000000 == 0x10000000      // adr, adrp
	isIndirectCall := word&0xfe600000 == 0xd6200000 // blr, and its signed forms
	isExclusive := word&0x3f000000 == 0x08000000    // a branch may end the exclusive access that it begins
	switch {
	case isBranch:
		c.add(class.withDistance(word, 8)) // over the next
		c.jump(address + 4)
		c.jump(address + uint64(class.distance(word)))
		return nil
	case isAddress:
		offset := int64(int32(word<<8)>>13)<<2 | int64(word>>29&3)
		target := address + uint64(offset)
		if isPage := word>>31 == 1; isPage {
			target = address&^0xfff + uint64(offset<<12)
		}
		c.load(word&31, target)
	case branchWithLink.has(word), literalLoad.has(word), isIndirectCall, isExclusive:
		return errors.New("its first instruction cannot be moved")
	default:
		c.add(word)
	}
	c.jump(address + 4)
	return nil
}
