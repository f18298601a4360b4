package profile

import (
	"testing"
	"time"
)

func TestTheCensusThatIsExplainedIsOneThatStood(t *testing.T) {
	type level struct{ ms, mib int64 }
	census := func(at level, total int64, occasion string) *Census {
		c := &Census{Time: time.Duration(at.ms) * time.Millisecond, Occasion: occasion, Total: total << 20, LiveHeap: at.mib << 20}
		c.Bytes[LiveBlocks], c.Bytes[AllocatorFree] = c.LiveHeap, c.Total-c.LiveHeap
		return c
	}
	for name, tc := range map[string]struct {
		heap     []level // the first has a census, and so has the last, which is the exit
		wantExit bool
		wantMs   int64
	}{
		"it works, and cleans up":      {[]level{{100, 48}, {500, 48}, {900, 0}, {910, 0}}, false, 800},
		"it frees all, and then idles": {[]level{{100, 48}, {200, 0}, {500, 0}, {900, 0}}, true, 700},
		"it is met on its way up":      {[]level{{150, 40}, {165, 48}, {300, 0}, {310, 0}}, true, 0},
		"it comes back again":          {[]level{{100, 48}, {200, 20}, {300, 48}, {400, 20}, {500, 0}}, false, 200},
		"no interval says otherwise":   {[]level{{100, 48}, {900, 0}}, false, 800},
	} {
		process := &Process{}
		for _, at := range tc.heap {
			m := Moment{Time: time.Duration(at.ms) * time.Millisecond}
			m.Live[Heap] = at.mib << 20
			process.Timeline = append(process.Timeline, m)
		}
		process.AddCensus(census(tc.heap[0], 50, "high"))
		process.AddCensus(census(tc.heap[len(tc.heap)-1], 55, "exit"))
		_, length := process.Longest()
		if got := process.Explained(); (got.Occasion == "exit") != tc.wantExit || length.Milliseconds() != tc.wantMs {
			t.Errorf("%s: the census at the %s is explained, and the longest stood for %v", name, got.Occasion, length)
		}
	}
}

func TestOurOwnPagesMakeNoCensusTheLargest(t *testing.T) {
	early, late := &Census{Time: 1, Total: 64 << 20}, &Census{Time: 2, Total: 55 << 20}
	early.Bytes[Profiler] = 12 << 20
	process := &Process{}
	process.AddCensus(early)
	process.AddCensus(late)
	if process.ResidentAtPeak != late || process.HighestRSS != early.Total {
		t.Errorf("the largest is %+v, and the highest size %d", process.ResidentAtPeak, process.HighestRSS)
	}
}
