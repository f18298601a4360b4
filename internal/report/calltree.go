package report

import (
	"slices"

	"nativehook/internal/profile"
)

// A callTree has a report's stacks with other frames: each becomes a list of steps, such as the
// functions that were inlined at it. Stacks that come to have the same steps are one.
type callTree struct {
	*profile.Profile // only its nodes are used, and their frames are steps

	report  *Report
	stepsAt func(frame uint32) []uint32 // outermost first; frame 0 stands for a stack with no frames
	steps   [][]uint32                  // for each frame of the report
	nodes   []uint32                    // for each node of the report; 0 until it is needed
	path    []uint32
}

func (r *Report) newCallTree(stepsAt func(frame uint32) []uint32) *callTree {
	return &callTree{
		Profile: profile.New(), report: r, stepsAt: stepsAt,
		steps: make([][]uint32, len(r.Frames)), nodes: make([]uint32, len(r.Nodes)),
	}
}

// add returns the tree's node for a site.
func (t *callTree) add(site *profile.Site) uint32 {
	if site.Node == 0 {
		return t.extend(0, 0)
	}
	t.path = t.path[:0]
	known := site.Node
	for ; known != 0 && t.nodes[known] == 0; known = t.report.Nodes[known].Caller {
		t.path = append(t.path, known)
	}
	node := t.nodes[known]
	for _, next := range slices.Backward(t.path) {
		node = t.extend(node, t.report.Nodes[next].Frame)
		t.nodes[next] = node
	}
	return node
}

func (t *callTree) extend(node, frame uint32) uint32 {
	if t.steps[frame] == nil {
		t.steps[frame] = t.stepsAt(frame)
	}
	for _, step := range t.steps[frame] {
		node = t.Node(node, step)
	}
	return node
}
