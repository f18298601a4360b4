package hook

import "nativehook/internal/event"

// Traits implements Client.
func (n *Native) Traits() event.Traits {
	return event.Traits{OwnCode: n.OwnCode, CopiesAtCall: true, SendsMaps: true, Walker: n}
}

// SendRunsTo implements Client.
func (n *Native) SendRunsTo(handle func(*event.Run)) { n.handleRun = handle }

// IsHeldUp implements Client.
func (n *Native) IsHeldUp() bool { return n.hole.open || n.tally.ended != nil }

// Traits implements Client.
func (s *Stock) Traits() event.Traits {
	const hookAndCopier = 2
	return event.Traits{SkippedFrames: hookAndCopier, WalksPartOfStack: s.decoder.walksPart}
}

// SendRunsTo implements Client. The stock wire has no runs.
func (s *Stock) SendRunsTo(func(*event.Run)) {}

// IsHeldUp implements Client. The stock client writes each record under a lock.
func (s *Stock) IsHeldUp() bool { return false }
