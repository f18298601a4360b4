package stacks

import (
	"math/bits"
	"math/rand/v2"
	"unsafe"

	"nativehook/internal/tables"
)

// A path is a stack that changes at its inner end. Following each change through the tree
// would miss the cache at every branch, so a stack is looked up whole, by its fingerprint,
// and the tree is entered only for one that is new.
type path struct {
	sums   []uint64 // the root's, and then with each frame; empty when the stack is unknown
	frames []uint32 // outermost first
	nodes  []ID     // the root, and the nodes of as many frames as are known
	stack  ID
}

// wholeStacks finds a stack by its fingerprint: the sum of its frames, each times a random
// key for its depth. The keys are drawn for each table. Two of a million stacks then have
// the same fingerprint, and are counted as one, in about one recording in ten million.
type wholeStacks struct {
	keys  []uint64
	slots []wholeStack
	shift uint8
	room  int
}

type wholeStack struct {
	fingerprint uint64 // 0 is empty
	labeled
}

// labeled is a stack with a copy of what a Labeler gave for it, which spares a cache miss.
type labeled struct {
	stack ID
	label uint32
}

func newWholeStacks() (w wholeStacks) {
	w.keys = []uint64{rand.Uint64()}
	w.resize(1 << 10)
	return w
}

func (s *Table) restart(p *path, root ID) {
	p.sums = append(p.sums[:0], s.whole.keys[0]*uint64(root+1))
	p.frames, p.nodes = p.frames[:0], append(p.nodes[:0], root)
}

// move keeps so many of the path's frames, adds these, and returns the stack.
func (s *Table) move(p *path, kept int, frames []uint32) ID {
	fingerprint := s.whole.fingerprint(p, kept, frames)
	p.stack = Broken
	if fingerprint != 0 {
		p.frames = append(p.frames[:kept], frames...)
		p.nodes = p.nodes[:min(len(p.nodes), kept+1)]
		found := s.whole.find(fingerprint)
		if found.fingerprint == 0 {
			found = s.learn(p, fingerprint)
		}
		p.stack = found.stack
	}
	return p.stack
}

// fingerprint moves the path's sums alone. It returns 0 if the frames to keep were lost.
func (w *wholeStacks) fingerprint(p *path, kept int, frames []uint32) uint64 {
	if kept >= len(p.sums) {
		p.sums = p.sums[:0]
		return 0
	}
	const group = 4
	end := kept + 1 + len(frames)
	if end+group > cap(p.sums) || end+group > len(w.keys) {
		w.deepen(p, end+group)
	}
	sums, i := p.sums[:cap(p.sums)], 0
	sum := sums[kept]
	// Most moves add a few frames. Summing past their end is cheaper than a branch on their number.
	for ; i < len(frames) && i+group <= cap(frames); i += group {
		f := (*[group]uint32)(frames[i : i+group])
		k := (*[group]uint64)(w.keys[kept+1+i:])
		s := (*[group]uint64)(sums[kept+1+i:])
		s[0] = sum + k[0]*uint64(f[0])
		s[1] = s[0] + k[1]*uint64(f[1])
		s[2] = s[1] + k[2]*uint64(f[2])
		sum = s[2] + k[3]*uint64(f[3])
		s[3] = sum
	}
	for ; i < len(frames); i++ {
		sum += w.keys[kept+1+i] * uint64(frames[i])
		sums[kept+1+i] = sum
	}
	p.sums, sum = sums[:end], sums[end-1]
	return (sum^sum>>32)*tables.Golden | 1
}

func (w *wholeStacks) deepen(p *path, depth int) {
	for len(w.keys) < depth {
		w.keys = append(w.keys, rand.Uint64())
	}
	p.sums = append(p.sums, make([]uint64, max(0, depth-len(p.sums)))...)
}

// learn adds the stack that has the path's frames.
func (s *Table) learn(p *path, fingerprint uint64) *wholeStack {
	p.nodes = s.Extend(p.nodes, p.frames[len(p.nodes)-1:])
	return s.whole.add(wholeStack{fingerprint: fingerprint, labeled: labeled{stack: p.nodes[len(p.nodes)-1]}})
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
	w.slots = tables.New[wholeStack](count)
	w.shift = uint8(64 - bits.TrailingZeros(uint(count)))
	// A sparse table makes the first probe nearly always right; a large one saves memory instead.
	w.room = count / 4
	if count > 1<<16 {
		w.room = count / 8 * 5
	}
	for _, stack := range old {
		if stack.fingerprint != 0 {
			w.add(stack)
		}
	}
	tables.Discard(&old)
}

func (w *wholeStacks) fetch(ops *[4]walked) {
	at := func(i int) unsafe.Pointer { return unsafe.Pointer(&w.slots[w.home(ops[i].fingerprint)]) }
	tables.Prefetch(at(0), at(1), at(2), at(3))
}
