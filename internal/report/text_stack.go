package report

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"nativehook/internal/profile"
	"nativehook/internal/text/layout"
	"nativehook/internal/text/words"
	"nativehook/unwind"
)

const (
	frameIndent  = "       "
	detailIndent = frameIndent + "  "
)

// A stackPrinter turns a stack into rows of text.
type stackPrinter struct{ textWriter }

// stackRows gives a stack as text. It begins at the own frame, with its source line and one line
// for the calls inside it. Unless a depth was asked for, it leaves out the start-up code, and gives
// each later run of library calls one line.
func (t stackPrinter) stackRows(site *profile.Site, depth int) (rows [][]span) {
	calls := t.blame.callsOf(site.Node)
	own := slices.IndexFunc(calls, func(c call) bool { return !c.library })
	brief := t.options.Depth == 0 && own >= 0
	inside, outside := calls[:max(own, 0)], calls[max(own, 0):]
	reachesMain := false
	if brief {
		outside, reachesMain = t.withoutStartUp(outside)
		outside = slices.DeleteFunc(outside, func(c call) bool { return t.blame.isInterpreter(c.frame) })
	}
	if len(calls) == 0 {
		rows = append(rows, []span{{plain, frameIndent + noStack}})
	}
	for ; len(outside) > 0 && depth > 0; depth-- {
		first := outside[0]
		if brief && first.library {
			run := runLength(outside, func(c call) bool { return c.library })
			rows = append(rows, t.foldedRow(outside[:run]))
			outside = outside[run:]
			continue
		}
		repeats := runLength(outside, func(c call) bool { return c == first })
		isOwn := len(rows) == 0
		rows = append(rows, t.callRow(first, repeats, isOwn))
		if isOwn {
			rows = append(rows, t.ownDetails(first, inside)...)
		}
		outside = outside[repeats:]
	}
	switch {
	case len(outside) > 0:
		rows = append(rows, []span{{faint, frameIndent + "... " + words.Count(int64(len(outside)), "more frame")}})
	case site.End != unwind.Complete && !reachesMain:
		rows = append(rows, []span{{yellow, frameIndent + "(cut: " + site.End.Reason() + ")"}})
	}
	return rows
}

func runLength(calls []call, belongs func(call) bool) (length int) {
	for length < len(calls) && belongs(calls[length]) {
		length++
	}
	return length
}

// withoutStartUp drops what lies outside main, or outside a thread's first function. The calls begin with an own frame.
func (t stackPrinter) withoutStartUp(calls []call) (kept []call, reachesMain bool) {
	for i, c := range calls {
		if c.Short == "main" && t.Frames[c.frame].Kind != profile.Script {
			calls, reachesMain = calls[:i+1], true
			break
		}
		if strings.HasPrefix(c.Short, "std::rt::lang_start") { // it calls Rust's main, and a generated main calls it
			calls, reachesMain = calls[:i], true
			break
		}
	}
	for len(calls) > 1 && calls[len(calls)-1].library {
		calls = calls[:len(calls)-1]
	}
	return calls, reachesMain
}

func (t stackPrinter) ownDetails(own call, inside []call) (rows [][]span) {
	if text := t.sources.sourceOf(own); text != "" {
		rows = append(rows, []span{{faint, fmt.Sprintf("%s%d | ", detailIndent, own.Line.Line)}, {green, text}})
	}
	if len(inside) > 0 {
		rows = append(rows, t.foldedRow(inside))
	}
	return rows
}

// foldedRow names library calls from the outermost inwards, with as many of them as fit.
func (t stackPrinter) foldedRow(calls []call) []span {
	const prefix, arrow = detailIndent + "via ", " > "
	var names []string
	for _, c := range slices.Backward(calls) {
		names = append(names, t.blame.nameOf(c))
	}
	names = slices.Compact(names)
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
	if c.Line.Line == 0 && strings.HasSuffix(c.Source, ".py") {
		return path.Base(c.Source)
	}
	return fmt.Sprintf("%s:%d", path.Base(c.Source), c.Line.Line)
}
