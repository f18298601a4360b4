package hook

import (
	"sync/atomic"
	"time"
)

// A hole is a record that is reserved and not whole. Its writer is nearly always
// about to finish, but may have died, or jumped out of a signal handler.
type hole struct {
	open        bool
	at          uint32 // its position
	headAtFirst uint32 // the head when it was found
	age         time.Duration
	checked     time.Time
	activity    uint32 // changes while other threads of the process run

	// Once a hole is given up, so are the others that were there when it was found.
	anyDead    bool
	deadBefore uint32
}

const (
	holePoll = 2 * time.Millisecond
	// A hole is given up after this long, counting only time in which other threads
	// of the process ran: one that is stopped as a whole loses nothing.
	holeLife = 3 * time.Second
	// The same, once a thread has told us that it left a record unfinished.
	abandonedHoleLife = 200 * time.Millisecond
	// longestAging is the most that one look adds to a hole's age.
	longestAging = 40 * time.Millisecond
)

// isBefore compares two positions, which wrap.
func isBefore(a, b uint32) bool { return int32(a-b) < 0 }

// skipHole moves on to the next whole record if the one at the tail will never be.
func (n *Native) skipHole(head uint32) bool {
	if !n.holeIsDead(head) && !n.gone {
		return false
	}
	if n.isWholeAt(n.tail) { // it has only been waiting for the tally
		return true
	}
	if !n.isExiting || !n.hasDied { // a call that the exit has cut short never returned, so nothing is missing
		n.skippedHoles++
	}
	n.rules.announce() // the writer may believe that we have its stack
	n.tail++
	for n.tail != head && !n.isWholeAt(n.tail) {
		n.tail++
	}
	return true
}

func (n *Native) isWholeAt(position uint32) bool {
	first := atomic.LoadUint64(&n.ring[position&(n.settings.ringWords-1)])
	return uint32(first>>32) == stamp(position)
}

func (n *Native) holeIsDead(head uint32) bool {
	h := &n.hole
	now := time.Now()
	activity := head + n.header.waitRounds.Load()
	if !h.open || h.at != n.tail {
		h.open = true
		h.at = n.tail
		h.headAtFirst = head
		h.age = 0
		h.checked = now
		h.activity = activity
	} else if activity != h.activity {
		h.age += min(now.Sub(h.checked), longestAging)
		h.checked, h.activity = now, activity
	}

	life := holeLife
	if n.header.abandonedRecords.Load() > 0 && isBefore(n.tail, n.header.abandonedBefore.Load()) {
		life = abandonedHoleLife
	}
	if h.age > life {
		h.anyDead, h.deadBefore = true, h.headAtFirst
	} else if !isBefore(n.tail, h.deadBefore) {
		h.anyDead = false
	}
	return h.anyDead
}
