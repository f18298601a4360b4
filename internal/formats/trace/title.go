package trace

import "time"

// A usualTitle finds the title that a process showed for most of its life, by a majority vote over time.
// The last one would not do: a worker of nginx ends as "worker process is shutting down".
type usualTitle struct {
	text  string
	lead  time.Duration // how much longer it was shown than the others
	since time.Duration // the time of the previous vote
}

// vote takes the title at the end of an interval, and returns the usual one so far.
func (u *usualTitle) vote(title string, now time.Duration) string {
	shownFor := max(0, now-u.since)
	u.since = now
	switch {
	case title == "":
	case title == u.text:
		u.lead += shownFor
	case shownFor < u.lead:
		u.lead -= shownFor
	default:
		u.text, u.lead = title, shownFor-u.lead
	}
	return u.text
}
