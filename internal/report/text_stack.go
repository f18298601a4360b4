package report

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"nativehook/internal/profile"
	"nativehook/internal/text/layout"
	"nativehook/unwind"
)

const (
	frameIndent  = "       "
	detailIndent = frameIndent + "  "
)

// A stackPrinter turns a stack into rows of text.
type stackPrinter struct{ textWriter }

// rows gives an entry's stack as text. It begins at the own frame, with its source line and one line for the calls inside it.
func (t stackPrinter) rows(reader *stackReader, e *entry, heaviest *profile.Site) (rows [][]span) {
	steps, end := reader.steps(nil, heaviest.Node)
	if len(steps) == 0 {
		rows = append(rows, []span{{plain, frameIndent + noStack}})
	}
	for i, step := range steps {
		if step.isLibrary {
			var names []string
			for _, c := range slices.Backward(step.calls) {
				names = append(names, t.blame.nameOf(c))
			}
			rows = append(rows, t.foldedRow(slices.Compact(names)))
			continue
		}
		rows = append(rows, t.callRow(step.calls[0], len(step.calls), i == 0))
		if i == 0 {
			rows = append(rows, t.ownDetails(step.calls[0], t.sharedInside(e))...)
		}
	}
	switch {
	case end == atDepth:
		rows = append(rows, []span{{faint, frameIndent + "... more frames"}})
	case end == atRoot && heaviest.End != unwind.Complete:
		rows = append(rows, []span{{yellow, frameIndent + "(cut: " + heaviest.End.Reason() + ")"}})
	}
	return rows
}

// sharedInside returns the calls inside the own frame, from the outermost to where the entry's stacks part.
func (t stackPrinter) sharedInside(e *entry) []string {
	shared, parts := t.blame.insideOf(t.Sites[e.sites[0]].Node), false
	for _, id := range e.sites[1:] {
		inside := t.blame.insideOf(t.Sites[id].Node)
		same := 0
		for same < min(len(shared), len(inside)) && shared[same] == inside[same] {
			same++
		}
		parts = parts || same < max(len(shared), len(inside))
		shared = shared[:same]
	}
	if parts {
		shared = append(shared, "(several calls)")
	}
	return shared
}

func (t stackPrinter) ownDetails(own call, inside []string) (rows [][]span) {
	if text := t.sources.sourceOf(own); text != "" {
		rows = append(rows, []span{{faint, fmt.Sprintf("%s%d | ", detailIndent, own.Line.Line)}, {green, text}})
	}
	if len(inside) > 0 {
		rows = append(rows, t.foldedRow(inside))
	}
	return rows
}

// foldedRow names library calls from the outermost inwards, with as many of them as fit.
func (t stackPrinter) foldedRow(names []string) []span {
	const prefix, arrow = detailIndent + "via ", " > "
	text := strings.Join(names, arrow)
	if len(names) > 2 && !t.options.FullNames && len(prefix)+layout.Width(text) > t.width {
		text = fmt.Sprintf("%s%s(%d more)%s%s", names[0], arrow, len(names)-2, arrow, names[len(names)-1])
	}
	return []span{{faint, prefix}, {faint, text}}
}

func (t stackPrinter) callRow(c call, repeats int, isOwn bool) []span {
	row := []span{{plain, frameIndent}, {plain, t.blame.nameOf(c)}}
	if isOwn {
		row[1].style = bold
	}
	if twins := t.blame.twinsOf(c.frame); len(twins) > 0 && !c.inlined {
		row = append(row, span{yellow, " or " + strings.Join(twins, " or ")})
	}
	if c.Source != "" {
		row = append(row, span{cyan, "  " + fileAndLine(c)})
	}
	frame, module := t.Frames[c.frame], t.blame.moduleOf(c.frame).Name()
	switch {
	case c.inlined:
		row = append(row, span{faint, "  (inlined)"})
	case frame.Module == 0 || frame.Kind == profile.Script || t.Function(c.frame) == "":
	case c.Source == "" && frame.Address != 0: // the address is then all that tells two calls apart
		row = append(row, span{faint, fmt.Sprintf("  (%s+%#x)", module, frame.Address)})
	default:
		row = append(row, span{faint, "  (" + module + ")"})
	}
	if c.byFramePointer && frame.Kind != profile.Script { // a script's frames always are
		row = append(row, span{faint, "  (by frame pointer)"})
	}
	if repeats > 1 {
		row = append(row, span{plain, fmt.Sprintf("  x%d", repeats)})
	}
	return row
}

func fileAndLine(c call) string {
	if c.Line.Line == 0 {
		return path.Base(c.Source)
	}
	return fmt.Sprintf("%s:%d", path.Base(c.Source), c.Line.Line)
}
