package record

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"nativehook/internal/formats/pb"
	"nativehook/internal/text/printable"
)

// This file is what the loop does for those who watch it: previews and marks.

// Each mark lists what has survived from every earlier one, so their number is limited.
const (
	maxMarks        = 100
	longestMarkName = 64
)

// ErrTooManyMarks is the error of a mark beyond the limit.
var ErrTooManyMarks = fmt.Errorf("a session or a process may have %d marks", maxMarks)

type live struct {
	requests
	names       MarkNames
	refusedMark bool
}

// Preview returns what a reader needs, beside the file, to know the present. That is nil once the process has ended.
// With survivors it says which marks the live blocks came after, which costs a pass over them all.
func (l *Loop) Preview(ctx context.Context, survivors bool) (*pb.Preview, error) {
	var preview *pb.Preview
	var failure error
	err := l.ask(ctx, func() { preview, failure = l.preview(survivors) })
	if err != nil {
		return nil, err
	}
	return preview, failure
}

func (l *Loop) preview(survivors bool) (*pb.Preview, error) {
	if l.out.Trace == nil {
		return nil, errors.New("a recording to text cannot be watched")
	}
	status := l.status(false)
	status.Survivors = survivors && l.heap.Marks() > 0
	defer l.lockOutput()()
	for _, note := range l.notes.takeUnwritten() {
		l.out.Note(note)
	}
	return l.out.Trace.Preview(&l.shown, status)
}

// Mark ends the interval and names this moment. It reports whether the process was still running.
func (l *Loop) Mark(ctx context.Context, name string) (bool, error) {
	var marked bool
	var failure error
	err := l.ask(ctx, func() { marked, failure = true, l.mark(name) })
	if err != nil {
		return false, err
	}
	return marked, failure
}

func (l *Loop) markForProgram(name string) {
	err := l.mark(name)
	if err != nil && !l.live.refusedMark {
		l.live.refusedMark = true
		l.notef("%s set more marks, which are ignored: %v", l.title(), err)
	}
}

func (l *Loop) mark(wanted string) error {
	name, err := l.live.names.Add(wanted)
	if err != nil {
		return err
	}
	l.heap.Mark()
	l.takeCensusForMark()
	status := l.status(false)
	status.Mark, status.Survivors = name, true
	l.endInterval(status)
	return nil
}

// MarkNames are the names that have been given. The zero value is ready.
type MarkNames struct{ given map[string]bool }

// Add returns a name like the wanted one that is new, is plain text, and cannot be taken for a time.
func (n *MarkNames) Add(wanted string) (string, error) {
	if len(n.given) == maxMarks {
		return "", ErrTooManyMarks
	}
	base := strings.TrimSpace(printable.Line(wanted))
	switch {
	case base == "":
		base = "mark"
	case strings.ContainsAny(base[:1], "0123456789.+-"):
		base = "mark-" + base
	}
	base = strings.ToValidUTF8(base[:min(len(base), longestMarkName)], "")
	name := base
	for repeat := 2; n.given[name]; repeat++ {
		name = fmt.Sprintf("%s-%d", base, repeat)
	}
	if n.given == nil {
		n.given = map[string]bool{}
	}
	n.given[name] = true
	return name, nil
}
