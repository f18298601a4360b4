package hook

import (
	"math/bits"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"nativehook/internal/event"
)

// A tally reads what a client counts in the process, a round at a time. No thread ever waits for
// it: ending a round turns them to the other side, and this one is read once they have left it.
// Its zero value is that of a client without one.
type tally struct {
	shared         *sharedTally
	hasBlocks      bool   // until its last round has been read
	side           uint64 // that the client counts on
	ended          *round // until it has been read
	skippedUpdates uint64 // that a living thread never ended
	counts         event.Counts
}

// A round is one that takes no more updates.
type round struct {
	gate, side uint64
	endedAt    time.Time
	underWay   []update
}

// An update is known by its book's count of them, which is odd until it ends.
type update struct {
	updates *atomic.Uint64
	seen    uint64
}

func (u update) hasEnded() bool { return u.updates.Load() != u.seen }

func openTally(memory []byte) tally {
	shared := &viewAs[sharedTally](memory)[0]
	shared.gate.Store(gateOpen)
	return tally{shared: shared, hasBlocks: true}
}

// close makes the current round the last. Any goroutine may call it.
func (t *tally) close() {
	if t.shared != nil {
		t.shared.close()
	}
}

func (s *sharedTally) close() { s.gate.And(^uint64(gateOpen)) }

func (s *sharedTally) usedBooks() []sharedBook {
	return s.books[1 : 1+min(s.lastBook.Load(), tallyBooks-1)]
}

// endRound begins the next one, unless the tally is closed. The one before must have been read.
func (t *tally) endRound() {
	t.ended = &round{side: t.side, endedAt: time.Now()}
	t.side ^= 1
	t.ended.gate = t.shared.swapGate(gateOpen | t.side<<gateSideShift)
	books := t.shared.usedBooks()
	for i := range books {
		if seen := books[i].updates.Load(); seen%2 == 1 {
			t.ended.underWay = append(t.ended.underWay, update{&books[i].updates, seen})
		}
	}
}

// swapGate returns the gate as it was, and leaves one that is closed as it is.
func (s *sharedTally) swapGate(next uint64) uint64 {
	const attempts = 10_000 // a client could keep us here
	for range attempts {
		gate := s.gate.Load()
		if gate&gateOpen == 0 || s.gate.CompareAndSwap(gate, next) {
			return gate
		}
	}
	s.close()
	return s.gate.Load() &^ gateOpen
}

func (r *round) isLast() bool { return r.gate&gateOpen == 0 }

// isSettled reports whether every update has ended. That takes nanoseconds, unless its thread has lost its processor.
func (r *round) isSettled() bool {
	const looks = 1000
	for i := 0; i < looks && len(r.underWay) > 0; i++ {
		r.underWay = slices.DeleteFunc(r.underWay, update.hasEnded)
	}
	return len(r.underWay) == 0
}

// passRound hands on the round that has ended, settled or not.
func (t *tally) passRound(handle func(*event.Event), hasDied bool) {
	if !hasDied { // or its calls never returned, and count as made or not
		t.skippedUpdates = max(t.skippedUpdates, uint64(len(t.ended.underWay))) // the last round meets them again
	}
	counts := t.read()
	handle(&event.Event{Kind: event.Counted, Counts: counts})
	if counts.IsLast {
		t.hasBlocks = false
		t.shared.giveBackTables()
	}
}

// passLastRounds closes the tally and hands on what is left. It fails at an update that is under way, unless that is given up.
func (t *tally) passLastRounds(handle func(*event.Event), hasDied bool, givesUp func() bool) bool {
	t.close()
	for t.hasBlocks {
		if t.ended == nil {
			t.endRound()
			t.ended.gate &^= gateOpen // even if the client has opened it again
		}
		if !t.ended.isSettled() && !givesUp() {
			return false
		}
		t.passRound(handle, hasDied)
	}
	return true
}

func (s *sharedTally) giveBackTables() {
	all := unsafe.Slice((*byte)(unsafe.Pointer(s)), tallyBytes)
	_ = unix.Madvise(all[largestPage:], unix.MADV_REMOVE) // without it, they only stay in memory
}

// read returns the round that has ended, and clears its side for the next but one.
func (t *tally) read() *event.Counts {
	r, c := t.ended, &t.counts
	t.ended = nil
	*c = event.Counts{Changes: t.shared.takeChanges(r, c.Changes[:0]), Blocks: t.shared.blocks, IsLast: r.isLast()}
	books := t.shared.usedBooks()
	for i := range books {
		book := &books[i]
		if side := book.sides[r.side]; side != (bookSide{}) {
			book.sides[r.side] = bookSide{}
			c.UnknownFrees += side.unknownFrees
			for length, count := range side.sizes {
				c.Sizes[length] += count
			}
		}
		if c.IsLast && book.tid != 0 {
			c.Threads = append(c.Threads, event.CountingThread{TID: uint32(book.tid), LastBlock: book.lastBlock, Resized: book.resized()})
		}
	}
	return c
}

func (b *sharedBook) resized() event.CountedBlock {
	addr := b.resizedBlock
	block := blockOf(b.resizedWord, addr)
	block.Addr = addr
	return block
}

func (s *sharedTally) takeChanges(r *round, changes []event.AccountChange) []event.AccountChange {
	lastMoment := (r.gate | gateOpen) &^ gateDepth
	changed := s.changed[r.side][:min(s.lastAccount.Load(), event.MaxAccounts-1)/64+1]
	for i, word := range changed {
		for ; word != 0; word &= word - 1 {
			number := uint32(64*i + bits.TrailingZeros64(word))
			a := s.accounts[r.side][number]
			s.accounts[r.side][number] = sharedAccount{}
			if a.moment != lastMoment {
				a.liveAtHigh = a.live
			}
			changes = append(changes, event.AccountChange{Account: number, Allocated: a.allocated, Live: a.live, LiveAtHigh: a.liveAtHigh, Temporaries: a.temporaries})
		}
	}
	clear(changed)
	return changes
}

// blocks yields those in the leaves.
func (s *sharedTally) blocks(yield func(event.CountedBlock) bool) {
	grain := s.grain.Load() % 8
	for leaf := range s.spans {
		span := s.spans[leaf].Load()
		if span == 0 {
			continue
		}
		for i, word := range &s.leaves[leaf] {
			if word != 0 && !yield(blockOf(word, ((span-1)<<leafBits+uint64(i))<<grain)) {
				return
			}
		}
	}
}
