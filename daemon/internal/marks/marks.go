// Package marks gives moments their names, and says which live blocks came after each.
package marks

import (
	"nativehook/daemon/internal/feature"
	"nativehook/internal/event"
	"nativehook/writer"
)

// Marks is the feature.
type Marks struct {
	feature.Idle
	feature.Parts
	endInterval func()
	names       Names
	unwritten   string // the name of the mark that is being set
	hasRefused  bool
}

// New returns the feature. It calls endInterval at each mark.
func New(parts feature.Parts, endInterval func()) *Marks {
	return &Marks{Parts: parts, endInterval: endInterval}
}

// Observe takes the marks that the program sets.
func (m *Marks) Observe(ev *event.Event) {
	if ev.Kind != event.Mark {
		return
	}
	err := m.Set(string(ev.Text))
	if err != nil && !m.hasRefused {
		m.hasRefused = true
		m.Subject.Notef("%s set more marks, which are ignored: %v", m.Subject, err)
	}
}

// Set names this moment.
func (m *Marks) Set(wanted string) error {
	name, err := m.names.Add(wanted)
	if err != nil {
		return err
	}
	m.Heap.Mark()
	m.unwritten = name
	m.endInterval()
	return nil
}

// Describe implements feature.Feature.
func (m *Marks) Describe(status *writer.Status) {
	status.Mark = m.unwritten
	isWanted := status.Survivors || status.Last || m.unwritten != ""
	status.Survivors = isWanted && m.Heap.Marks() > 0
}

// Written implements feature.Feature.
func (m *Marks) Written(*writer.Status) { m.unwritten = "" }
