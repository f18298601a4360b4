package resident

import "time"

const (
	// The censuses that we choose the time of may take this part of a recording, and a little to begin with.
	shareOfTime = 200
	allowance   = 10 * time.Millisecond

	pollPeriod      = 50 * time.Millisecond
	smallestNewHigh = 1 << 20
	smallestMove    = 8 << 20
	shortestRefresh = time.Second
)

// A schedule decides when a census is worth its time.
type schedule struct {
	polledAt      time.Time
	polledRSS     uint64
	largestRSS    uint64 // what the largest census would be now
	latestRSS     uint64 // of the latest one
	spent         time.Duration
	spentOnLatest time.Duration
}

// due returns the occasion for a census now, or "". before is the resident size at the poll before this one.
func (s *schedule) due(before uint64, age, sinceLatest time.Duration) string {
	if before == 0 {
		return ""
	}
	largest := s.largestRSS
	isNewHigh := s.polledRSS > largest+max(smallestNewHigh, largest/50)
	hasLevelled := s.polledRSS <= before+before/100
	budget := allowance + age/shareOfTime
	switch {
	// The one that matters is at the top, so a slow one on the way up must not use up its time.
	case isNewHigh && hasLevelled && s.spent-s.spentOnLatest <= budget:
		return "high"
	case s.hasSettledElsewhere(before) && s.spent-s.spentOnLatest <= budget:
		return "interval"
	case s.spent > budget:
		return ""
	case isNewHigh && s.polledRSS > largest+largest/2: // while it grows fast, a census is soon outdated
		return "high"
	case sinceLatest > max(shortestRefresh, age/4):
		return "interval"
	}
	return ""
}

// hasSettledElsewhere reports a resident size that is steady, and so far from the latest census that this would mislead.
func (s *schedule) hasSettledElsewhere(before uint64) bool {
	distance := func(a, b uint64) uint64 { return max(a, b) - min(a, b) }
	return s.latestRSS != 0 && distance(s.polledRSS, before) <= before/100 && distance(s.polledRSS, s.latestRSS) > max(smallestMove, s.latestRSS/4)
}

func (s *schedule) charge(took time.Duration) {
	s.spentOnLatest = took
	s.spent += took
}
