package hook

import (
	"bytes"
	"testing"

	"nativehook/internal/event"
)

func TestAppCannotMakeItsReportGrowWithoutEnd(t *testing.T) {
	var link appLink
	part := bytes.Repeat([]byte("x"), 5000)
	for range 1000 {
		if link.completes(&event.Event{Kind: event.AllocatorStats, Text: part}) {
			t.Fatal("a part was taken for the whole")
		}
	}
	last := event.Event{Kind: event.AllocatorStats}
	if !link.completes(&last) || len(last.Text) != longestText {
		t.Errorf("the report has %d bytes, want %d", len(last.Text), longestText)
	}
}

func TestMoveWithoutAnAddressIsDropped(t *testing.T) {
	if new(appLink).completes(&event.Event{Kind: event.TracedMove, Text: []byte{1, 2, 3}}) {
		t.Error("it makes an event")
	}
}

type fakeApp struct {
	isAlive bool
	image   string
}

func (a fakeApp) Alive() bool   { return a.isAlive }
func (a fakeApp) Image() string { return a.image }
func (a fakeApp) IsApp() bool   { return true }

func TestAppEndsWithItsProcessOrItsProgram(t *testing.T) {
	for name, tc := range map[string]struct {
		now  fakeApp
		want bool
	}{
		"it runs on":               {fakeApp{true, "first"}, false},
		"its main thread has left": {fakeApp{true, ""}, false},
		"it has made an exec":      {fakeApp{true, "second"}, true},
		"it has exited":            {fakeApp{false, ""}, true},
	} {
		if got := (&appLink{process: tc.now, image: "first"}).hasEnded(); got != tc.want {
			t.Errorf("%s: hasEnded() = %v", name, got)
		}
	}
}
