// Package marks gives moments their names, and says which live blocks came after each.
//
// A mark is a moment of the whole tree: the process that sets it waits while the others borrow it.
package marks

import (
	"fmt"

	"nativehook/daemon/internal/feature"
	"nativehook/internal/event"
	"nativehook/writer"
)

// Marks is the feature.
type Marks struct {
	feature.Idle
	feature.Parts
	endInterval func()
	tree        *Tree
	names       names // its own
	hasRefused  bool

	// Of the mark that is being set.
	unwritten  string
	isBorrowed bool
}

// New returns the feature. It calls endInterval at each mark.
func New(parts feature.Parts, tree *Tree, endInterval func()) *Marks {
	return &Marks{Parts: parts, tree: tree, endInterval: endInterval}
}

// Observe takes the marks that this program and the others set.
func (m *Marks) Observe(ev *event.Event) {
	switch ev.Kind {
	case event.Mark:
		m.setForProgram(string(ev.Text))
	case event.BorrowedMark:
		m.write(string(ev.Text), true)
	}
}

func (m *Marks) setForProgram(wanted string) {
	name, err := m.names.add(wanted)
	if err == nil {
		m.tree.lend(m, name)
		m.write(name, false)
	} else if !m.hasRefused {
		m.hasRefused = true
		m.Subject.Notef("%s set more marks, which are ignored: %v", m.Subject, err)
	}
}

// Set names this moment, with a name that the Tree has reserved. The Tree must have prepared the process.
func (m *Marks) Set(name string) error {
	if !m.tree.isPrepared(m) {
		return fmt.Errorf("%s stands still inside an allocation; set the mark once it runs", m.Subject)
	}
	if _, err := m.names.add(name); err != nil {
		return err
	}
	m.write(name, false)
	return nil
}

func (m *Marks) write(name string, isBorrowed bool) {
	m.Heap.Mark()
	m.unwritten, m.isBorrowed = name, isBorrowed
	m.endInterval()
}

// Describe implements feature.Feature.
func (m *Marks) Describe(status *writer.Status) {
	status.Mark, status.MarkIsBorrowed = m.unwritten, m.isBorrowed
	isWanted := status.Survivors || status.Last || m.unwritten != ""
	status.Survivors = isWanted && m.Heap.Marks() > 0
}

// Written implements feature.Feature.
func (m *Marks) Written(*writer.Status) { m.unwritten = "" }
