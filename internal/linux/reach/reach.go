// Package reach tells which heap blocks of a stopped process can still be reached.
//
// It is conservative: any aligned word whose value lies in a block counts as a pointer
// to it, whatever tag its top bits hold. Memory is read once, in order of address, to list the pointers in each block
// and those outside all blocks. The latter are the roots, less those in memory that is
// not the program's or is no longer in use.
package reach

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"nativehook/unwind"
)

// State says how a block can be reached. The terms are those of valgrind's memcheck.
type State uint8

// The states.
const (
	Lost           State = iota // from nowhere, or only from blocks that it leads to itself
	IndirectlyLost              // only from lost blocks
	Reachable
	Unchecked // only from memory that may be the allocator's free memory, or a block that is not known
)

// A Block is a live heap block.
type Block struct {
	Addr, Size uint64
	Owner      uint32 // for the caller
	State      State  // one that is Reachable beforehand stays so, and holds nothing
}

func (b *Block) end() uint64 { return b.Addr + max(b.Size, 1) }

// A Thread is a stopped thread.
type Thread struct {
	StackInUse uint64 // the lowest address of its stack that matters
	Pointer    uint64 // the thread pointer
	Registers  []uint64
}

// A Process is what is to be scanned.
type Process struct {
	PID      int // or the id of any of its threads
	WordSize int
	Threads  []Thread
	Allocators
	// IsAllocator picks the file whose globals point at the allocator's chunks.
	IsAllocator func(path string) bool
	// OpenMapped opens the file of a shared mapping.
	OpenMapped func(unwind.Mapping) (*os.File, error)
}

// Untagged clears the top byte of an address, where arm64's allocators keep a tag.
func Untagged(address uint64) uint64 { return address & (1<<56 - 1) }

// A Result is what Classify finds besides the states.
type Result struct {
	// Held lists each indirectly lost block once, after the block that holds it.
	Held []Holding
	// PartlyRead names the shared mappings that were too large to read beyond their resident pages.
	PartlyRead []string
}

// A Holding gives two blocks by their indexes.
type Holding struct{ Holder, Block uint32 }

// Classify sorts the blocks by address and sets their State.
func Classify(process Process, blocks []Block) (Result, error) {
	for i := range blocks {
		blocks[i].Addr = Untagged(blocks[i].Addr)
	}
	slices.SortFunc(blocks, func(a, b Block) int { return cmp.Compare(a.Addr, b.Addr) })
	if len(blocks) == 0 {
		return Result{}, nil
	}
	s := &scan{Process: process, graph: newGraph(blocks)}
	if err := s.run(); err != nil {
		return Result{}, fmt.Errorf("reading its memory: %w", err)
	}
	s.classify(s.roots(), blocksOf(s.doubtful))
	return Result{Held: s.holdings(), PartlyRead: s.partlyRead}, nil
}

// A graph holds the pointers between blocks, which are numbered in order of address.
type graph struct {
	blocks      []Block
	starts      []uint64 // of the blocks, packed for searching
	low, span   uint64
	addressBits uint64 // the bits of a pointer that are not its tag
	targets     []uint32
	first       []int // where each block's targets begin
}

func newGraph(blocks []Block) graph {
	g := graph{blocks: blocks, starts: make([]uint64, len(blocks)), low: blocks[0].Addr}
	for i := range blocks {
		g.starts[i] = blocks[i].Addr
		g.span = max(g.span, blocks[i].end()-g.low)
	}
	g.addressBits = 1<<48 - 1
	if g.low+g.span > g.addressBits { // a program can ask for higher addresses
		g.addressBits = Untagged(^uint64(0))
	}
	return g
}

// find returns the block that an address lies in.
func (g *graph) find(address uint64) (uint32, bool) {
	address &= g.addressBits
	if address-g.low >= g.span {
		return 0, false
	}
	i, exact := slices.BinarySearch(g.starts, address)
	if !exact {
		i--
	}
	return uint32(i), address < g.blocks[i].end()
}

// link adds a pointer. Calls come in ascending order of from.
func (g *graph) link(from int, to uint32) {
	g.closeBefore(from)
	g.targets = append(g.targets, to)
}

func (g *graph) closeBefore(block int) {
	for len(g.first) <= block {
		g.first = append(g.first, len(g.targets))
	}
}

// classify marks what the roots lead to. Each block that is left then claims all that it
// leads to, so that a list or a cycle has one lost block.
func (g *graph) classify(roots, doubtful []uint32) {
	g.closeBefore(len(g.blocks))
	g.spread(roots, Reachable, -1)
	g.spread(doubtful, Unchecked, -1)
	var pending []uint32
	for i := range g.blocks {
		if g.blocks[i].State == Lost {
			pending = g.spread(append(pending, g.targets[g.first[i]:g.first[i+1]]...), IndirectlyLost, i)
		}
	}
}

// spread gives a state to every block but one that is still Lost and follows from pending, which it empties.
func (g *graph) spread(pending []uint32, state State, except int) []uint32 {
	for len(pending) > 0 {
		i := int(pending[len(pending)-1])
		pending = pending[:len(pending)-1]
		if i != except && g.blocks[i].State == Lost {
			g.blocks[i].State = state
			pending = append(pending, g.targets[g.first[i]:g.first[i+1]]...)
		}
	}
	return pending
}

// holdings gives each indirectly lost block to the first that is found to point at it, from the lost ones outwards.
func (g *graph) holdings() (held []Holding) {
	isHeld := make([]bool, len(g.blocks))
	claim := func(holder uint32) {
		for _, target := range g.targets[g.first[holder]:g.first[holder+1]] {
			if g.blocks[target].State == IndirectlyLost && !isHeld[target] {
				isHeld[target] = true
				held = append(held, Holding{holder, target})
			}
		}
	}
	for i := range g.blocks {
		if g.blocks[i].State == Lost {
			claim(uint32(i))
		}
	}
	for i := 0; i < len(held); i++ {
		claim(held[i].Block)
	}
	return held
}
