package stats

import (
	"math/bits"
	"math/rand/v2"
)

// golden spreads a key over the top bits of a word.
const golden = 0x9e3779b97f4a7c15

// A path is a stack that changes at its inner end. Following each change through the tree
// would miss the cache at every branch, so a stack is looked up whole, by its fingerprint,
// and the tree is entered only for one that is new.
type path struct {
	sums   []uint64  // the root's, and then with each frame; empty when the stack is unknown
	frames []uint32  // outermost first
	nodes  []StackID // the root, and the nodes of as many frames as are known
	stack  StackID
}

// wholeStacks finds a stack by its fingerprint: the sum of its frames, each times a random
// key for its depth. The keys are drawn for each table. Two of a million stacks then have
// the same fingerprint, and are counted as one, in about one recording in ten million.
type wholeStacks struct {
	keys   []uint64
	slots  []wholeStack
	shift  uint8
	room   int
	broken wholeStack
}

type wholeStack struct {
	fingerprint uint64 // 0 is empty
	stack       StackID
	site        SiteID // a copy of its node's, which spares a cache miss
}

func newWholeStacks() (w wholeStacks) {
	w.keys, w.broken.stack = []uint64{rand.Uint64()}, BrokenStack
	w.resize(minSlots)
	return w
}

func (s *Stacks) restart(p *path, root StackID) {
	p.sums = append(p.sums[:0], s.whole.keys[0]*uint64(root+1))
	p.frames, p.nodes = p.frames[:0], append(p.nodes[:0], root)
}

// move keeps so many of the path's frames, adds these, and returns the stack.
func (s *Stacks) move(p *path, kept int, frames []uint32) StackID {
	return s.settle(p, kept, frames, s.whole.fingerprint(p, kept, frames)).stack
}

// fingerprint is the first half of a move. It returns 0 if the frames to keep were lost.
func (w *wholeStacks) fingerprint(p *path, kept int, frames []uint32) uint64 {
	if kept >= len(p.sums) {
		p.sums = p.sums[:0]
		return 0
	}
	end := kept + 1 + len(frames)
	if end > cap(p.sums) || end > len(w.keys) {
		w.deepen(p, end)
	}
	p.sums = p.sums[:end]
	sum, sums, keys := p.sums[kept], p.sums[kept+1:][:len(frames)], w.keys[kept+1:][:len(frames)]
	for i, frame := range frames {
		sum += keys[i] * uint64(frame)
		sums[i] = sum
	}
	return (sum^sum>>32)*golden | 1
}

func (w *wholeStacks) deepen(p *path, depth int) {
	for len(w.keys) < depth {
		w.keys = append(w.keys, rand.Uint64())
	}
	p.sums = append(p.sums, make([]uint64, max(0, depth-len(p.sums)))...)
}

// settle is the second half of a move. Several first halves can come before their second ones.
func (s *Stacks) settle(p *path, kept int, frames []uint32, fingerprint uint64) *wholeStack {
	if fingerprint == 0 {
		p.stack = BrokenStack
		return &s.whole.broken
	}
	p.frames, p.nodes = append(p.frames[:kept], frames...), p.nodes[:min(len(p.nodes), kept+1)]
	found := s.whole.find(fingerprint)
	if found.fingerprint == 0 {
		p.nodes = s.Extend(p.nodes, p.frames[len(p.nodes)-1:])
		found = s.whole.add(wholeStack{fingerprint: fingerprint, stack: p.nodes[len(p.nodes)-1]})
	}
	p.stack = found.stack
	return found
}

func (w *wholeStacks) home(fingerprint uint64) int { return int(fingerprint >> (w.shift & 63)) }

// find returns the slot that holds a fingerprint, or the empty one where it belongs.
func (w *wholeStacks) find(fingerprint uint64) *wholeStack {
	for i := w.home(fingerprint); ; i = (i + 1) & (len(w.slots) - 1) {
		if s := &w.slots[i]; s.fingerprint == fingerprint || s.fingerprint == 0 {
			return s
		}
	}
}

func (w *wholeStacks) add(stack wholeStack) *wholeStack {
	if w.room == 0 {
		w.resize(2 * len(w.slots))
	}
	slot := w.find(stack.fingerprint)
	*slot, w.room = stack, w.room-1
	return slot
}

func (w *wholeStacks) resize(count int) {
	old := w.slots
	w.slots, w.shift = newTable[wholeStack](count), uint8(64-bits.TrailingZeros(uint(count)))
	// A sparse table makes the first probe nearly always right; a large one saves memory instead.
	if w.room = count / 4; count > 1<<16 {
		w.room = count / 8 * 5
	}
	for _, stack := range old {
		if stack.fingerprint != 0 {
			w.add(stack)
		}
	}
	discard(&old)
}
