package resident

import (
	"testing"
	"time"
)

func TestWhenACensusIsDue(t *testing.T) {
	const mib, ms = 1 << 20, time.Millisecond
	const age = 2 * time.Second // which allows 20 ms
	for name, tc := range map[string]struct {
		before, now                 uint64 // MiB; the largest census had 16
		spent, onLatest, sinceTaken time.Duration
		want                        string
	}{
		"the first poll":                   {0, 100, 0, 0, age, ""},
		"no change":                        {16, 16, ms, ms, 100 * ms, ""},
		"no change for a while":            {16, 16, ms, ms, 1500 * ms, "interval"},
		"the same, with no time left":      {16, 16, 30 * ms, 30 * ms, 1500 * ms, ""},
		"still rising":                     {18, 22, ms, ms, 100 * ms, ""},
		"still rising, and far higher":     {18, 40, ms, ms, 100 * ms, "high"},
		"far higher, with no time left":    {18, 40, 30 * ms, 30 * ms, 100 * ms, ""},
		"the top":                          {24, 24, ms, ms, 100 * ms, "high"},
		"the top, after a slow census":     {24, 24, 35 * ms, 30 * ms, 100 * ms, "high"},
		"another top, after two slow ones": {24, 24, 60 * ms, 30 * ms, 100 * ms, ""},
	} {
		c := schedule{largestRSS: 16 * mib, polledRSS: tc.now * mib, spent: tc.spent, spentOnLatest: tc.onLatest}
		if got := c.due(tc.before*mib, age, tc.sinceTaken); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestACensusFollowsAFarMove(t *testing.T) {
	const mib = 1 << 20
	for name, tc := range map[string]struct {
		before, now uint64
		want        string
	}{
		"after a fall":        {20 * mib, 20 * mib, "interval"},
		"during a fall":       {40 * mib, 20 * mib, ""},
		"after a small one":   {90 * mib, 90 * mib, ""},
		"after a second rise": {180 * mib, 180 * mib, "interval"},
	} {
		s := schedule{polledRSS: tc.now, largestRSS: 200 * mib, latestRSS: 100 * mib}
		if got := s.due(tc.before, time.Hour, time.Second); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
