package hook

import (
	"time"

	"nativehook/internal/event"
)

// This file keeps the tally's rounds in order with the ring. An account is opened in the ring before it
// is used, so a round follows the records up to its end. The last round precedes the first heap event.

// longestUnsettled is how long a thread may stay inside an update before the tally is closed. It then counts as a hole in the ring.
const longestUnsettled = time.Second

// EndTally makes the client log its heap blocks from now on. A later Drain takes over those that it has. Any goroutine may call it.
func (n *Native) EndTally() { n.tally.close() }

// HasTally reports that the client still has its heap blocks.
func (n *Native) HasTally() bool { return n.tally.hasBlocks }

// drainWithRounds reads the ring, and all that has been counted so far.
func (n *Native) drainWithRounds(handle func(*event.Event)) error {
	if n.gone {
		n.EndTally()
	}
	if n.tally.ended != nil { // it is left from an earlier drain, so later counts are on the other side
		if err := n.drainRound(handle); err != nil || n.IsHeldUp() {
			return err
		}
	}
	if n.tally.hasBlocks {
		n.tally.endRound()
	}
	return n.drainRound(handle)
}

// drainRound reads the ring, and then the round that has ended, if nothing holds that up.
func (n *Native) drainRound(handle func(*event.Event)) error {
	head := n.header.head.Load()
	if err := n.drainWithMarks(head, handle); err != nil || !n.tally.hasBlocks {
		return err
	}
	if !isBefore(n.tail, head) && (n.tally.ended.isSettled() || n.gone) {
		n.tally.passRound(handle, n.hasDied)
	} else if time.Since(n.tally.ended.endedAt) > longestUnsettled {
		n.EndTally()
	}
	return nil
}

// takeOverTally reads the rounds that are left. It fails while a thread is inside one of their updates.
func (n *Native) takeOverTally(head uint32, handle func(*event.Event)) bool {
	return n.tally.passLastRounds(handle, n.hasDied, func() bool { return n.gone || n.holeIsDead(head) })
}

// followsTally reports whether a record is one that a client logs only once the tally is closed.
func followsTally(record []uint64) bool {
	switch uint8(record[0]) & kindMask {
	case recordMalloc, recordFree, recordFreeWithStack, recordInnerFree, recordMark, recordExiting:
		return true
	case recordReleaseBegin:
		return record[3] == 0 // it has no size, so it is a realloc's
	case recordReleaseDone, recordReleaseFailed:
		return record[2] != 0
	}
	return false
}
