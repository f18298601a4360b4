package record

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"nativehook/internal/formats/pb"
	"nativehook/internal/text/printable"
)

// This file is what the loop does for those who watch it: previews and marks.

// Each mark lists what has survived from every earlier one, so their number is limited.
const (
	maxMarks        = 100
	longestMarkName = 64
)

// A long recording has long intervals. So the previews of a watched process are kept for a while, to give its timeline detail.
const (
	keptPreviews     = 120
	keptPreviewBytes = 2 << 20
	previewSpacing   = 900 * time.Millisecond
)

// ErrTooManyMarks is the error of a mark beyond the limit.
var ErrTooManyMarks = fmt.Errorf("a session or a process may have %d marks", maxMarks)

type live struct {
	requests
	names       MarkNames
	refusedMark bool
	previews    []*pb.Preview
}

// PreviewOptions say what a reader needs.
type PreviewOptions struct {
	Survivors bool // which marks the live blocks came after; this costs a pass over them all
	Earlier   bool // also the previews that were kept
}

// Preview returns what a reader needs, beside the file, to know the present. That is nothing once the process has ended.
func (l *Loop) Preview(ctx context.Context, options PreviewOptions) ([]*pb.Preview, error) {
	var previews []*pb.Preview
	var failure error
	err := l.ask(ctx, func() { previews, failure = l.preview(options) })
	if err != nil {
		return nil, err
	}
	return previews, failure
}

func (l *Loop) preview(options PreviewOptions) ([]*pb.Preview, error) {
	if l.out.Trace == nil {
		return nil, errors.New("a recording to text cannot be watched")
	}
	status := l.status(false)
	status.Survivors = options.Survivors && l.heap.Marks() > 0
	defer l.lockOutput()()
	for _, note := range l.notes.takeUnwritten() {
		l.out.Note(note)
	}
	l.shown.Frames = l.frames.Frames()
	preview, err := l.out.Trace.Preview(&l.shown, status)
	if err != nil || !options.Earlier {
		return []*pb.Preview{preview}, err
	}
	previews := append(slices.Clone(l.live.previews), preview)
	l.live.keep(preview)
	return previews, nil
}

func (v *live) keep(preview *pb.Preview) {
	if n := len(v.previews); n > 0 && time.Duration(preview.ElapsedNs-v.previews[n-1].ElapsedNs) < previewSpacing {
		return
	}
	v.previews = append(v.previews, preview)
	bytes := 0
	for i, kept := range slices.Backward(v.previews) {
		bytes += len(kept.Interval)
		if bytes > keptPreviewBytes || len(v.previews)-i > keptPreviews {
			v.previews = slices.Delete(v.previews, 0, i+1)
			break
		}
	}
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
