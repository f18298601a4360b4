package subject_test

import (
	"os"
	"slices"
	"testing"

	"nativehook/daemon/internal/feature/featuretest"
	"nativehook/daemon/internal/subject"
	"nativehook/internal/coverage"
	"nativehook/internal/event"
	"nativehook/internal/stacks"
)

func TestANoteWaitsUntilAnIntervalWithItIsWritten(t *testing.T) {
	s := featuretest.Parts(t, os.Getpid(), new(featuretest.Connection)).Subject
	s.Notef("first")
	featuretest.Status(false, s) // a preview
	written := featuretest.Status(false, s)
	s.Notef("second")
	s.Written(written)
	next := featuretest.Status(false, s)
	if !slices.Equal(written.Notes, []string{"first"}) || !slices.Equal(next.Notes, []string{"second"}) {
		t.Errorf("the intervals have %q and %q", written.Notes, next.Notes)
	}
}

func TestAFloodOfNotesLeavesRoomForTheLastWord(t *testing.T) {
	s := featuretest.Parts(t, os.Getpid(), new(featuretest.Connection)).Subject
	for range 1000 {
		s.Notef("again")
	}
	s.NoteAlways("ended")
	if notes := featuretest.Status(true, s).Notes; len(notes) != subject.MaxNotes+1 || notes[subject.MaxNotes] != "ended" {
		t.Errorf("got %q", notes)
	}
}

func TestLostEventsAreAGap(t *testing.T) {
	connection := new(featuretest.Connection)
	s := featuretest.Parts(t, os.Getpid(), connection).Subject
	before := s.Coverage()
	connection.LostEvents = 1
	if len(before) != 0 || !s.Coverage().Has(coverage.LostEvents) {
		t.Errorf("the coverage was %v, and is %v", before, s.Coverage())
	}
}

func TestOnlyThreadsThatHaveEndedAreForgotten(t *testing.T) {
	const aboveEveryPID = 1 << 23
	heap := featuretest.Parts(t, os.Getpid(), new(featuretest.Connection)).Heap
	threads := subject.NewThreads(os.Getpid(), heap, stacks.NewTable())
	heap.Apply(&event.Event{Kind: event.Malloc, TID: uint32(os.Getpid()), Addr: 16, Size: 1}, 0)
	for i := range uint32(300) {
		heap.Apply(&event.Event{Kind: event.Malloc, TID: aboveEveryPID + i, Addr: uint64(32 + 16*i), Size: 1}, 0)
	}
	threads.FindEnded()
	beforeTheDrain := heap.LiveThreadCount()
	threads.ForgetEnded()
	if beforeTheDrain != 301 || heap.LiveThreadCount() != 1 {
		t.Errorf("%d threads before the drain, and %d after it", beforeTheDrain, heap.LiveThreadCount())
	}
}
