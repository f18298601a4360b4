package report

import (
	"slices"

	"nativehook/internal/profile"
)

// A callTree has the stacks by function name: inlined calls are frames of their own,
// and calls from different lines of one function are the same.
type callTree struct {
	*profile.Profile
	report *Report
	frames [][]uint32 // for each frame of the report: its functions, outermost first
	nodes  []uint32   // for each node of the report; 0 until it is needed
	path   []uint32
}

func (r *Report) newCallTree() *callTree {
	return &callTree{Profile: profile.New(), report: r, frames: make([][]uint32, len(r.Frames)), nodes: make([]uint32, len(r.Nodes))}
}

// add returns the tree's node for a site.
func (t *callTree) add(site *profile.Site) uint32 {
	if site.Node == 0 {
		return t.Node(0, t.Frame(profile.Frame{Function: noStack}))
	}
	t.path = t.path[:0]
	known := site.Node
	for ; known != 0 && t.nodes[known] == 0; known = t.report.Nodes[known].Caller {
		t.path = append(t.path, known)
	}
	node := t.nodes[known]
	for _, step := range slices.Backward(t.path) {
		for _, function := range t.functionsAt(t.report.Nodes[step].Frame) {
			node = t.Node(node, function)
		}
		t.nodes[step] = node
	}
	return node
}

func (t *callTree) functionsAt(frame uint32) []uint32 {
	if t.frames[frame] == nil {
		for _, line := range slices.Backward(t.report.Lines(frame)) {
			t.frames[frame] = append(t.frames[frame], t.Frame(profile.Frame{Function: line.Function}))
		}
	}
	return t.frames[frame]
}
