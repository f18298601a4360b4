package heapgraph

// State says how a block can be reached. The first three terms are those of valgrind's memcheck.
type State uint8

// The states.
const (
	Lost           State = iota // from nowhere, or only from blocks that it leads to itself
	IndirectlyLost              // only from lost blocks
	Reachable
	Unchecked   // only from memory that may be the allocator's free memory, or a block that is not known
	OfAllocator // set by the caller beforehand: the block is no leak, and holds nothing
	States      // how many there are
)

// IsLost is true of both kinds of lost.
func (s State) IsLost() bool { return s <= IndirectlyLost }

// A Holding gives two blocks by their numbers.
type Holding struct{ Holder, Block uint32 }

// Classify sets the states. It lists each indirectly lost block once, after a block that points to it.
//
// It marks what the roots lead to. Each block that is left then claims all that it leads to, so
// that a list or a cycle has one lost block.
func (g *Graph) Classify() []Holding {
	flood := g.NewFlood()
	defer flood.Close()
	var state State
	var claimant *Block
	enter := func(link Link) bool {
		b := &g.Blocks[link.Block()]
		if b.State != Lost || b == claimant {
			return false
		}
		b.State = state
		return true
	}
	state = Reachable
	for _, root := range g.Roots {
		flood.From(root.To, enter)
	}
	state = Unchecked
	for _, root := range g.Doubtful {
		flood.From(root.To, enter)
	}
	state = IndirectlyLost
	for i := range g.Blocks {
		if claimant = &g.Blocks[i]; claimant.State == Lost {
			flood.beyond(uint32(i), enter)
		}
	}
	return g.holdings()
}

// holdings gives each indirectly lost block to the first that is found to point at it, from the lost ones outwards.
func (g *Graph) holdings() (held []Holding) {
	isHeld := make([]bool, len(g.Blocks))
	claim := func(holder uint32) {
		for _, link := range g.linksOf(holder) {
			if target := link.Block(); g.Blocks[target].State == IndirectlyLost && !isHeld[target] {
				isHeld[target] = true
				held = append(held, Holding{holder, target})
			}
		}
	}
	for i := range g.Blocks {
		if g.Blocks[i].State == Lost {
			claim(uint32(i))
		}
	}
	for i := 0; i < len(held); i++ {
		claim(held[i].Block)
	}
	return held
}
