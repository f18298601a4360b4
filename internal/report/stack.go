package report

import (
	"fmt"
	"path"
	"regexp"

	"nativehook/internal/profile"
)

var standardLibrary = regexp.MustCompile(`^(?:[\w:]+[ *&]+)?<?(?:std|__gnu_cxx|core|alloc)::`)

// stackLines gives a stack as text from its innermost frame, with a run of one frame on one line.
// Unless a depth was asked for, it leaves out the start-up code beyond main, and the inner
// workings of standard libraries.
func (r *Report) stackLines(site *profile.Site, depth int) (text []string) {
	if site.Node == 0 {
		text = []string{noStack}
	}
	node, brief := site.Node, r.options.Depth == 0
	for ; node != 0 && depth > 0; depth-- {
		frame, repeats := r.Nodes[node].Frame, 0
		for ; node != 0 && r.Nodes[node].Frame == frame; node = r.Nodes[node].Caller {
			repeats++
		}
		var lines []profile.Line
		if name := r.Function(frame); brief && name != "" && runtimeLibraries.MatchString(r.Modules[r.Frames[frame].Module].Name()) {
			lines = []profile.Line{{Function: name}} // reading the C library's DWARF takes longer than all the rest
		} else {
			lines = r.Lines(frame)
		}
		for i, line := range lines {
			inlined := i < len(lines)-1
			if !brief || !inlined || !standardLibrary.MatchString(lines[i+1].Function) {
				text = append(text, r.place(frame, line, inlined))
			}
		}
		if repeats > 1 {
			text[len(text)-1] += fmt.Sprintf("  x%d", repeats)
		}
		if brief && lines[len(lines)-1].Function == "main" && r.Frames[frame].Kind != profile.Script {
			return text
		}
	}
	more := int64(0)
	for ; node != 0; node = r.Nodes[node].Caller {
		more++
	}
	if more > 0 {
		return append(text, "... "+plural(more, "more frame"))
	} else if site.End != 0 {
		return append(text, "(cut: "+site.End.Reason()+")")
	}
	return text
}

func (r *Report) place(frame uint32, line profile.Line, inlined bool) string {
	text, f := line.Function, r.Frames[frame]
	if line.Source != "" {
		text += fmt.Sprintf("  %s:%d", path.Base(line.Source), line.Line)
	}
	switch {
	case inlined:
		return text + "  (inlined)"
	case f.Module == 0 || f.Kind == profile.Script || r.Function(frame) == "":
		return text
	case line.Source == "" && f.Address != 0: // the address is then all that tells two calls apart
		return fmt.Sprintf("%s  (%s+%#x)", text, r.Modules[f.Module].Name(), f.Address)
	}
	return text + "  (" + r.Modules[f.Module].Name() + ")"
}
