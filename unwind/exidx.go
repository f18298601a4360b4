package unwind

import (
	"math/bits"
	"sort"
)

// This file follows Arm's Exception Handling ABI (EHABI), sections 6, 7 and 10.3.

const armSP, armLR, armPC = 13, 14, 15

// prel31 resolves a signed 31-bit offset that is stored at place.
func prel31(value uint32, place uint64) uint64 {
	return uint64(uint32(place) + uint32(int32(value<<1)>>1))
}

// exidxRow returns the row for an address, or nil where there is no entry or a
// "cannot unwind" one. Linkers give those to all code without tables, so they do
// not prove that the stack has ended.
func (t *tables) exidxRow(address uint64, exact bool) *row {
	const cannotUnwind = 1
	entries := t.exidx
	start := func(i int) uint64 { return prel31(le.Uint32(entries.Bytes[8*i:]), entries.Address+uint64(8*i)) &^ 1 }
	i := sort.Search(len(entries.Bytes)/8, func(i int) bool { return start(i) > address }) - 1
	if i < 0 {
		return nil
	}
	words := entries.Bytes[8*i+4:][:4]
	if value := le.Uint32(words); value == cannotUnwind {
		return nil
	} else if value>>31 == 0 {
		words = t.file.From(prel31(value, entries.Address+uint64(8*i+4)))
	}
	if exact && address == start(i) {
		return ARM.leafRow() // the entry describes the frame after the prologue
	}
	opcodes, ok := unpackOpcodes(words)
	if !ok {
		return stopRow(Unsupported)
	}
	return ehabiRow(opcodes)
}

// unpackOpcodes takes the opcodes out of an entry's words, in the order they run.
func unpackOpcodes(words []byte) (opcodes []byte, ok bool) {
	if len(words) < 4 {
		return nil, false
	}
	skip, more := 1, 0
	switch model := words[3]; {
	case model == 0x80:
	case model == 0x81, model == 0x82:
		skip, more = 2, int(words[2])
	case model < 0x80 && len(words) >= 8: // a personality routine comes first
		words = words[4:]
		more = int(words[3])
	default:
		return nil, false
	}
	if len(words) < 4*(1+more) {
		return nil, false
	}
	for i := skip; i < 4*(1+more); i++ {
		opcodes = append(opcodes, words[i^3])
	}
	return opcodes, true
}

// An ehabiAction is one decoded opcode. Its parts apply in this order.
type ehabiAction struct {
	from int    // set the virtual sp from this register, unless it is -1
	pop  uint16 // a bit for each register to pop
	add  int64  // add to the virtual sp
}

// nextAction decodes one opcode. After the last, c is empty; a bad one sets c.failed.
func nextAction(c *cursor) ehabiAction {
	action := ehabiAction{from: -1}
	doubles := func(less1 byte) int64 { return 8 * (int64(less1) + 1) }
	switch op := c.byte(); {
	case op < 0x40:
		action.add = 4*int64(op) + 4
	case op < 0x80:
		action.add = -4*int64(op&0x3f) - 4
	case op < 0x90:
		action.pop = uint16(op&0x0f)<<12 | uint16(c.byte())<<4
		c.failed = c.failed || action.pop == 0 // "refuse to unwind"
	case op < 0xa0 && op != 0x9d && op != 0x9f:
		action.from = int(op & 0x0f)
	case op >= 0xa0 && op < 0xb0:
		action.pop = (1<<(op&7+1)-1)<<4 | uint16(op&8)<<11
	case op == 0xb0:
		c.rest = nil
	case op == 0xb1:
		action.pop = uint16(c.byte())
		c.failed = c.failed || action.pop == 0 || action.pop > 0x0f
	case op == 0xb2:
		action.add = 0x204 + 4*int64(uint32(c.uleb()))
	case op == 0xb3:
		action.add = doubles(c.byte()&0x0f) + 4
	case op >= 0xb8 && op < 0xc0:
		action.add = doubles(op&7) + 4
	case op == 0xc6, op == 0xc8, op == 0xc9:
		action.add = doubles(c.byte() & 0x0f)
	case op == 0xc7:
		action.add = 4 * int64(bits.OnesCount8(c.byte()&0x0f))
	case op >= 0xc0 && op < 0xc6, op >= 0xd0 && op < 0xd8:
		action.add = doubles(op & 7)
	default:
		c.failed = true
	}
	return action
}

// ehabiRow runs the opcodes on symbols, to get offsets from one base register.
// Those that change the base after a pop are left to runEHABI.
func ehabiRow(opcodes []byte) *row {
	var saved registerSet
	r := &row{cfa: registerRecipe(armSP, 0), returnColumn: armLR}
	popped, direct := uint16(0), true
	for c := (cursor{rest: opcodes}); len(c.rest) > 0; {
		action := nextAction(&c)
		if c.failed {
			return stopRow(UnwindInfo)
		}
		if action.from >= 0 {
			r.cfa = registerRecipe(uint64(action.from), 0)
			direct = direct && popped == 0
		}
		for rest := action.pop; rest != 0; rest &= rest - 1 {
			saved[bits.TrailingZeros16(rest)] = recipe{kind: atOffset, offset: r.cfa.offset}
			r.cfa.offset += 4
		}
		popped |= action.pop
		r.cfa.offset += action.add
	}
	if !direct || popped&(1<<armSP) != 0 {
		return &row{ehabi: opcodes}
	}
	for i := range saved {
		if saved[i].kind == atOffset {
			saved[i].offset -= r.cfa.offset
		}
	}
	if popped&(1<<armPC) != 0 {
		r.returnColumn = armPC
	}
	r.saved = saved.list()
	return r
}

// runEHABI runs opcodes that ehabiRow has checked, and returns the caller's pc.
func (w *walker) runEHABI(opcodes []byte) (uint64, bool) {
	sp, returnColumn := w.values[armSP], armLR
	for c := (cursor{rest: opcodes}); len(c.rest) > 0; {
		action := nextAction(&c)
		if action.from >= 0 {
			var ok bool
			sp, ok = w.register(action.from)
			if !ok {
				return 0, false
			}
		}
		for rest := action.pop; rest != 0; rest &= rest - 1 {
			value, ok := w.read(sp)
			if !ok {
				return 0, false
			}
			w.set(bits.TrailingZeros16(rest), value)
			sp += 4
		}
		if action.pop&(1<<armSP) != 0 {
			sp = w.values[armSP]
		}
		if action.pop&(1<<armPC) != 0 {
			returnColumn = armPC
		}
		sp = (sp + uint64(action.add)) & ARM.wordMask()
	}
	w.set(armSP, sp)
	return w.register(returnColumn)
}
