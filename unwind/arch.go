// Package unwind turns a thread's registers and a copy of its stack into a call
// stack, for amd64, arm64 and arm on any host.
//
// A Space is the address space of one process. For each pc it decodes, once, a
// row of the unwind tables (.eh_frame, .debug_frame or EXIDX), which says where
// the caller's registers are. Nearly every row reduces to a Rule, which needs
// only the stack and frame pointers; a walk uses rules alone until it meets a
// row that does not, and then starts again with every register.
//
// Stacks, registers and files are untrusted. A Space belongs to one goroutine.
package unwind

import (
	goelf "debug/elf"
	"encoding/binary"
)

var le = binary.LittleEndian

// An Arch describes an instruction set. Registers are indexed by their DWARF numbers.
type Arch struct {
	Name      string
	WordSize  int // in bytes
	SP, PC    int
	Registers int // how many there are; the pc is the last

	fp      [2]int // the frame pointers; an architecture with one names it twice
	link    int    // the register that holds the return address; the pc on amd64
	machine goelf.Machine
}

// The architectures.
var (
	AMD64 = &Arch{Name: "amd64", WordSize: 8, SP: 7, PC: 16, Registers: 17, fp: [2]int{6, 6}, link: 16, machine: goelf.EM_X86_64}
	ARM64 = &Arch{Name: "arm64", WordSize: 8, SP: 31, PC: 32, Registers: 33, fp: [2]int{29, 29}, link: 30, machine: goelf.EM_AARCH64}
	ARM   = &Arch{Name: "arm", WordSize: 4, SP: 13, PC: 15, Registers: 16, fp: [2]int{7, 11}, link: 14, machine: goelf.EM_ARM}
)

const maxRegisters = 33

// ArchByName returns the architecture that Go calls name, or nil.
func ArchByName(name string) *Arch {
	for _, arch := range []*Arch{AMD64, ARM64, ARM} {
		if arch.Name == name {
			return arch
		}
	}
	return nil
}

func (a *Arch) hasLinkRegister() bool { return a.link != a.PC }

// wordMask has the bits of one word.
func (a *Arch) wordMask() uint64 { return ^uint64(0) >> (64 - 8*a.WordSize) }

// word reads the word at an offset in memory.
func word(memory []byte, offset uint64, size int) (uint64, bool) {
	if offset >= uint64(len(memory)) {
		return 0, false
	}
	if rest := memory[offset:]; size == 8 && len(rest) >= 8 {
		return le.Uint64(rest), true
	} else if size == 4 && len(rest) >= 4 {
		return uint64(le.Uint32(rest)), true
	}
	return 0, false
}
