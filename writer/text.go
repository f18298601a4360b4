package writer

import (
	"bufio"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"nativehook/internal/event"
	"nativehook/internal/text/printable"
	"nativehook/stats"
)

// Text is the stock daemon's semicolon format: a line for each event, then one for
// each of its frames. It has no place for totals or notes.
type Text struct {
	file   *File
	out    *bufio.Writer
	tails  map[*Process]*[]string // for each frame, its line from the symbol on
	frames []uint32
}

// NewText returns an Output that writes text to the file, which it then owns.
func NewText(file *File) *Text {
	return &Text{file: file, out: bufio.NewWriterSize(file, 64<<10), tails: map[*Process]*[]string{}}
}

// textField keeps a name from forging another field or line.
func textField(name string) string { return strings.ReplaceAll(printable.Line(name), ";", `\x3b`) }

func appendHex(b []byte, value uint64) []byte {
	return strconv.AppendUint(append(b, "0x"...), value, 16)
}

func (t *Text) eventLine(kind string, p *Process, tid uint32, time int64, addr uint64) []byte {
	b := append(t.out.AvailableBuffer(), kind...)
	for _, number := range [...]int64{int64(p.Info.Pid), int64(tid), time / 1e9, time % 1e9} {
		b = strconv.AppendInt(append(b, ';'), number, 10)
	}
	return appendHex(append(b, ';'), addr)
}

// WantsChanges implements Output.
func (t *Text) WantsChanges() bool { return true }

// Change implements Output.
func (t *Text) Change(p *Process, c *stats.Change) {
	kind := "malloc"
	addr := c.Addr
	size := c.Size
	switch {
	case c.Fate == stats.Remainder:
		return
	case c.Type == stats.Malloc && c.Fate == stats.Released:
		kind, size = "free", 0
	case c.GoneSize != 0:
		kind = "munmap"
		addr = c.GoneAddr
		size = c.GoneSize
	case c.Fate == stats.Released:
		kind = "munmap"
	case c.Type != stats.Malloc:
		kind = "mmap"
	}
	// The buffer keeps its first error for Interval and Close.
	_, _ = t.out.Write(append(strconv.AppendUint(append(t.eventLine(kind, p, c.Thread.ShownTID, c.Time, addr), ';'), size, 10), '\n'))
	t.frames, _ = p.Code.Stacks.Frames(c.Stack, t.frames[:0])
	for i, id := range t.frames {
		sp := uint64(0)
		if i < len(p.Code.SPs) {
			sp = p.Code.SPs[i]
		}
		b := appendHex(append(appendHex(t.out.AvailableBuffer(), p.Code.Frames[id].PC), ';'), sp)
		_, _ = t.out.Write(append(b, t.tail(p, id)...))
	}
}

func (t *Text) tail(p *Process, id uint32) string {
	if t.tails[p] == nil {
		t.tails[p] = new([]string)
	}
	tail := entry(t.tails[p], id)
	if *tail == "" {
		d := p.Code.Frames[id].Name()
		*tail = fmt.Sprintf(";%s;%s;%#x;%d\n", textField(d.Function()), textField(d.Path), d.Start, d.FromStart)
	}
	return *tail
}

// NameMapping implements Output.
func (t *Text) NameMapping(p *Process, ev *event.Event) {
	_, _ = t.out.Write(append(t.eventLine("prctl", p, ev.TID, ev.Time, ev.Addr), ":tag:"+anonymousLabel+textField(string(ev.Text))+"\n"...))
}

// Interval implements Output.
func (t *Text) Interval(p *Process, s Status) error {
	if s.Last {
		delete(t.tails, p)
	}
	return t.out.Flush()
}

// Full implements Output. Text is never split.
func (t *Text) Full() bool { return false }

// Note implements Output.
func (t *Text) Note(string) {}

// Close implements Output.
func (t *Text) Close() error { return errors.Join(t.out.Flush(), t.file.Close()) }
