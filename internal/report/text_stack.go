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
func (t stackPrinter) rows(reader *stackReader, e *entry, by measure) (rows [][]span) {
	heaviest := &t.Sites[t.topSites(e.sites, by, 1)[0]]
	steps, end := reader.steps(heaviest.Node)
	t.blame.noticeWrappers(heaviest.Node)
	if len(steps) == 0 {
		rows = append(rows, []span{{plain, frameIndent + noStack}})
	}
	for i, step := range steps {
		if step.isLibrary {
			var names []string
			for _, c := range slices.Backward(step.calls) {
				names = append(names, t.blame.nameOf(c))
			}
			rows = append(rows, t.foldedRow("via ", slices.Compact(names)))
			continue
		}
		rows = append(rows, t.callRow(step.calls[0], len(step.calls), i == 0))
		if i == 0 {
			rows = append(rows, t.ownDetails(step.calls[0], e, by)...)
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

// namesInside leaves out an interpreter's calls, unless a depth was asked for.
func (t stackPrinter) namesInside(node uint32) (names []string) {
	for _, c := range t.blame.insideOf(node) {
		if t.options.Depth > 0 || !t.blame.origins.isInterpreter(c.frame) {
			names = append(names, t.blame.nameOf(c))
		}
	}
	return slices.Compact(names)
}

// chiefInside follows the calls inside the own frame, from the outermost for as long as most of an entry goes one way.
func (t stackPrinter) chiefInside(e *entry, by measure) (names []string, isOfAll bool) {
	type way struct {
		names  []string
		weight int64
	}
	var ways []way
	var total int64
	const mostFollowed = 2000
	for _, id := range t.topSites(e.sites, by, mostFollowed) {
		if value := by.value(&t.Sites[id].Counters); value != 0 {
			ways = append(ways, way{t.namesInside(t.Sites[id].Node), max(value, -value)})
			total += max(value, -value)
		}
	}
	for all := len(ways); ; {
		weights, chief := map[string]int64{}, ""
		for _, w := range ways {
			next := ""
			if len(w.names) > len(names) {
				next = w.names[len(names)]
			}
			if weights[next] += w.weight; weights[next] > total/3*2 {
				chief = next
			}
		}
		if chief == "" {
			if weights[""] <= total/3*2 && (len(weights) > 1 || weights[""] == 0) {
				names = append(names, "(several calls)")
			}
			return names, len(ways) == all
		}
		ways = slices.DeleteFunc(ways, func(w way) bool { return len(w.names) <= len(names) || w.names[len(names)] != chief })
		names = append(names, chief)
	}
}

func (t stackPrinter) ownDetails(own call, e *entry, by measure) (rows [][]span) {
	if text := t.sources.sourceOf(own); text != "" {
		rows = append(rows, []span{{faint, fmt.Sprintf("%s%d | ", detailIndent, own.Line.Line)}, {green, text}})
	}
	if inside, isOfAll := t.chiefInside(e, by); len(inside) > 0 && isOfAll {
		rows = append(rows, t.foldedRow("via ", inside))
	} else if len(inside) > 0 {
		rows = append(rows, t.foldedRow("mostly via ", inside))
	}
	return rows
}

// foldedRow names library calls from the outermost inwards, with as many of them as fit.
func (t stackPrinter) foldedRow(word string, names []string) []span {
	const arrow = " > "
	prefix := detailIndent + word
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
