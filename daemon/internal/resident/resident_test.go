package resident

import (
	"os"
	"testing"

	"nativehook/daemon/internal/feature/featuretest"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
)

func TestTheTallyHidesNoHigh(t *testing.T) {
	c := New(featuretest.Parts(t, os.Getpid(), &featuretest.Connection{}), nil, true)
	c.keep(&pb.Census{TotalBytes: 76 << 20, ProfilerBytes: 16 << 20})
	c.Observe(&event.Event{Kind: event.Counted})
	c.schedule.polledRSS = 74 << 20
	if occasion := c.schedule.due(74<<20, 0, 0); occasion != "high" {
		t.Errorf("the occasion is %q", occasion)
	}
	higher := &pb.Census{TotalBytes: 74 << 20, ProfilerBytes: 4 << 20}
	c.keep(higher)
	if occasion := c.schedule.due(74<<20, 0, 0); c.largest != higher || occasion != "" {
		t.Errorf("the largest is %v, and the occasion %q", c.largest, occasion)
	}
}
