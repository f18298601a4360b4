package report

import (
	"bufio"
	"fmt"
	"slices"
	"strings"

	pprof "github.com/google/pprof/profile"

	"nativehook/internal/profile"
	"nativehook/internal/report/page"
	"nativehook/internal/text/printable"
)

// This file gives the holders to the formats other than text.

// topHolders applies --top.
func (r *Report) topHolders() (*holderTree, []*holder) {
	tree := r.newHolderTree(everyProcess)
	if r.options.Top > 0 {
		return tree, tree.holders[:min(len(tree.holders), r.options.Top)]
	}
	return tree, tree.holders
}

func (j jsonWriter) writeHolders(out *bufio.Writer, frames [][]byte) {
	_, holders := j.topHolders()
	writeList(out, "holders", holders, func(o object, h *holder) object {
		o = o.word("root", h.root).value("name", h.name).value("module", h.module).value("source", h.source).number("line", int64(h.line))
		if h.root == rootLost || h.root == rootCycle {
			o = o.number("dropped", h.dropped)
		}
		return j.withHeld(o, &h.held, frames)
	})
}

func (j jsonWriter) withHeld(o object, h *held, frames [][]byte) object {
	o = o.number("retained_bytes", h.retainedBytes).number("retained_blocks", h.retainedBlocks)
	o = append(o.key("holds"), '[')
	for i, child := range h.children {
		if i > 0 {
			o = append(o, ',')
		}
		inner := j.withFrames(object(nil).value("type", child.kind.maker.class), child.stack(), frames).number("blocks", child.blocks).number("bytes", child.bytes)
		if child.byMiddle != 0 {
			inner = inner.number("interior_blocks", child.byMiddle)
		}
		o = append(append(o, j.withHeld(inner, child, frames)...), '}')
	}
	return append(o, ']')
}

// A heldStep is a holder or a node, as a frame of a flame graph.
type heldStep struct {
	name, source string
	line         int
}

func (h *holder) step() heldStep { return heldStep{h.root + " " + h.name, h.source, h.line} }

// stepOf has no count in its name, so that two recordings give the same names.
func (t *holderTree) stepOf(h *held) heldStep {
	what := h.noun()
	if what == "" && (h.kind.maker.class != "" || h.stack() == 0) {
		what = t.shortNameOf(h)
	}
	if h.stack() == 0 {
		return heldStep{name: what}
	}
	own := t.blame.ownCall(h.stack())
	return heldStep{strings.TrimPrefix(what+" from "+t.blame.nameOf(own), " from "), own.Source, own.Line.Line}
}

// eachHeld visits the nodes that have blocks of their own, each with the steps from its holder.
func (r *Report) eachHeld(visit func(path []heldStep, h *held)) {
	tree, holders := r.topHolders()
	var descend func(path []heldStep, h *held)
	descend = func(path []heldStep, h *held) {
		if h.bytes != 0 {
			visit(path, h)
		}
		for _, child := range h.children {
			descend(append(path, tree.stepOf(child)), child)
		}
	}
	for _, h := range holders {
		descend([]heldStep{h.step()}, &h.held)
	}
}

func (f foldedWriter) writeHolders(out *bufio.Writer) {
	f.eachHeld(func(path []heldStep, h *held) {
		var names []string
		for _, step := range path {
			names = append(names, foldedName(printable.Line(step.name)))
		}
		fmt.Fprintf(out, "%s %d\n", strings.Join(names, ";"), h.bytes)
	})
}

// holders gives each node its own blocks, so that pprof's cumulative figure is what it retains.
func (b *pprofBuilder) holders() *pprof.Profile {
	b.result = &pprof.Profile{
		SampleType:        []*pprof.ValueType{{Type: "retained_objects", Unit: "count"}, {Type: "retained", Unit: "bytes"}},
		DefaultSampleType: "retained", PeriodType: &pprof.ValueType{Type: "space", Unit: "bytes"}, Period: 1, Comments: b.Notes,
	}
	locations := map[heldStep]*pprof.Location{}
	b.eachHeld(func(path []heldStep, h *held) {
		sample := &pprof.Sample{Value: []int64{h.blocks, h.bytes}}
		for _, step := range slices.Backward(path) {
			if locations[step] == nil {
				line := pprof.Line{Function: b.function(profile.Line{Function: step.name, Source: step.source}), Line: int64(step.line)}
				locations[step] = &pprof.Location{ID: uint64(len(locations) + 1), Address: madeUpAddress(fmt.Sprint(step), ""), Line: []pprof.Line{line}}
				b.result.Location = append(b.result.Location, locations[step])
			}
			sample.Location = append(sample.Location, locations[step])
		}
		b.result.Sample = append(b.result.Sample, sample)
	})
	return b.result
}

func (b *pageBuilder) addHolders() {
	b.data.Held = []page.Held{}
	if !b.HasHolders() {
		return
	}
	tree := b.newHolderTree(everyProcess)
	var add func(step heldStep, h *held, parent int)
	add = func(step heldStep, h *held, parent int) {
		shown := page.Held{Parent: parent, Name: printable.Line(step.name), ByMiddle: h.restsOnMiddle(), Parts: []int64{}}
		if step.source != "" {
			shown.Where = printable.Line(fileAndLine(call{Line: profile.Line{Source: step.source, Line: step.line}}))
		}
		for _, part := range h.parts {
			node := b.tree.add(&profile.Site{SiteKey: profile.SiteKey{Node: part.stack}})
			shown.Parts = append(shown.Parts, int64(part.process), int64(node), part.blocks, part.bytes)
		}
		b.data.Held = append(b.data.Held, shown)
		index := len(b.data.Held) - 1
		for _, child := range h.children {
			add(tree.stepOf(child), child, index)
		}
	}
	for _, h := range tree.holders {
		add(h.step(), &h.held, -1)
	}
}
