package record

import "fmt"

// MaxNotes keeps a client from filling the trace and the terminal with warnings.
const MaxNotes = 50

// notes are the warnings about one process, on their way to the trace.
type notes struct {
	count     int
	unwritten []string
}

func (n *notes) takeUnwritten() []string {
	unwritten := n.unwritten
	n.unwritten = nil
	return unwritten
}

// note warns both now and in the trace.
func (l *Loop) note(message string) {
	if l.notes.count < MaxNotes {
		l.noteAlways(message)
	}
}

// noteAlways is for the few notes that say why a recording has ended.
func (l *Loop) noteAlways(message string) {
	l.notes.count++
	l.notes.unwritten = append(l.notes.unwritten, message)
	l.options.Warn(message)
}

func (l *Loop) notef(format string, args ...any) { l.note(fmt.Sprintf(format, args...)) }
