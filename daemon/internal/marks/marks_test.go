package marks

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"nativehook/daemon/internal/feature/featuretest"
	"nativehook/internal/event"
)

// A member is a process of a tree. It notes the marks of its intervals, and those lent to it.
type member struct {
	*Marks
	written, lent []string
	hasTally      bool
}

func (m *member) InsertMark(name string) { m.lent = append(m.lent, name) }

func (m *member) EndTally() { m.hasTally = false }

func (m *member) HasTally() bool { return m.hasTally }

func (m *member) sets(name string) { m.Observe(&event.Event{Kind: event.Mark, Text: []byte(name)}) }

func join(t *testing.T, tree *Tree) *member {
	m := new(member)
	m.Marks = New(featuretest.Parts(t, os.Getpid(), new(featuretest.Connection)), tree, func() {
		status := featuretest.Status(false, m)
		m.written = append(m.written, status.Mark)
		m.Written(status)
	})
	tree.Join(m.Marks, m)
	return m
}

func TestAMarkIsLentOnceToEachOtherProcess(t *testing.T) {
	tree := new(Tree)
	parent, worker, ended := join(t, tree), join(t, tree), join(t, tree)
	tree.Leave(ended.Marks)
	parent.sets("warm")
	worker.sets("warm")
	if len(parent.lent)+len(ended.lent) != 0 || !slices.Equal(worker.lent, []string{"warm"}) {
		t.Errorf("lent: %q to the parent, %q to the worker, %q to one that has ended", parent.lent, worker.lent, ended.lent)
	}
	if name, _ := tree.Reserve("warm"); name != "warm-2" {
		t.Errorf("a mark from outside is called %q", name)
	}
}

func TestAMarkIsInOneInterval(t *testing.T) {
	m := join(t, new(Tree))
	m.sets("a")
	m.sets("a")
	if next := featuretest.Status(false, m); !slices.Equal(m.written, []string{"a", "a-2"}) || next.Mark != "" || next.Survivors {
		t.Errorf("wrote %q, and then %+v", m.written, next)
	}
	if !featuretest.Status(true, m).Survivors {
		t.Error("the last interval has no survivors")
	}
}

func TestNamesArePlainAndNoTimes(t *testing.T) {
	for wanted, want := range map[string]string{"": "mark", " a ": "a", "5s": "mark-5s", strings.Repeat("x", 63) + "é": strings.Repeat("x", 63)} {
		if got, _ := new(names).add(wanted); got != want {
			t.Errorf("%q becomes %q, want %q", wanted, got, want)
		}
	}
}

func TestMarksPastTheLimitGetOneNote(t *testing.T) {
	m := join(t, new(Tree))
	for range most + 5 {
		m.sets("again")
	}
	notes := featuretest.Status(true, m.Subject).Notes
	if len(m.written) != most || len(notes) != 1 || !errors.Is(m.Set("more"), ErrTooMany) {
		t.Errorf("%d marks, and the notes %q", len(m.written), notes)
	}
}

func TestAMarkFromOutsideNeedsTheBlocks(t *testing.T) {
	var tree Tree
	m := join(t, &tree)
	m.hasTally = true
	early := m.Set("early")
	tree.Prepare(m.Marks)
	if late := m.Set("late"); early == nil || late != nil || !slices.Equal(m.written, []string{"late"}) {
		t.Errorf("the marks gave %v and %v, and %q were written", early, late, m.written)
	}
}
