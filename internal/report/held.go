package report

import (
	"cmp"
	"slices"
	"strings"

	"nativehook/internal/profile"
	"nativehook/internal/text/names"
)

// This file sums the holders of several processes into one tree, in which what reads the same is one node.

// A holder is a root, with all that only it leads to.
type holder struct {
	rootName
	held          // it has no block of its own
	dropped int64 // how many blocks or rings, for a lost one
}

// held is the blocks of one kind that have one parent.
type held struct {
	kind     *blockKind // nil for a holder
	parent   *held
	children []*held // the largest first
	parts    []heldPart
	sample   blockSample

	blocks, bytes                 int64
	retainedBlocks, retainedBytes int64
	byMiddle                      int64
	closesRing                    bool
}

// A blockSample tells two allocations on one line apart: they differ in their call and in their size.
type blockSample struct {
	frame uint32
	size  int64
}

// A heldPart is the blocks that one stack has in a node.
type heldPart struct {
	process, stack uint32
	blocks, bytes  int64
}

// stack returns the one that has most of the bytes.
func (h *held) stack() uint32 {
	return slices.MaxFunc(h.parts, func(a, b heldPart) int { return cmp.Compare(a.bytes, b.bytes) }).stack
}

// restsOnMiddle reports that most of the blocks are held through a pointer into their middle.
func (h *held) restsOnMiddle() bool { return h.blocks > 0 && 2*h.byMiddle > h.blocks }

// A blockKind is what blocks must share to be one node.
type blockKind struct {
	maker blockMaker
	stack string // its functions, less recursion
}

// A blockMaker is what the nodes of a list or a tree share, whichever way the program came to make each.
type blockMaker struct {
	class  string
	size   int64
	isRest bool
	own    string // the function, and outside a comparison its line
	inside string // the calls inside that
}

// A holderTree is built once for some processes.
type holderTree struct {
	*Report
	holders  []*holder // the largest first
	total    int64
	kinds    map[blockKind]*blockKind
	children map[childOf]*held
	byRoot   map[holderKey]*holder
}

type childOf struct {
	parent *held
	kind   *blockKind
}

type holderKey struct {
	root, name, module string
	dropped            *blockKind
}

func (r *Report) newHolderTree(isWanted func(process uint32) bool) *holderTree {
	t := &holderTree{Report: r, kinds: map[blockKind]*blockKind{}, children: map[childOf]*held{}, byRoot: map[holderKey]*holder{}}
	passes := r.stackFilter()
	for i, process := range r.Processes {
		if process.Holders != nil && isWanted(uint32(i)) {
			t.addProcess(uint32(i), process.Holders, passes)
		}
	}
	t.holders = slices.DeleteFunc(t.holders, func(h *holder) bool { return !h.sumUp() })
	slices.SortStableFunc(t.holders, func(a, b *holder) int { return cmp.Compare(b.retainedBytes, a.retainedBytes) })
	for _, h := range t.holders {
		t.total += h.retainedBytes
		if h.name == "" {
			h.name = t.nameOfDropped(h)
		}
	}
	return t
}

func everyProcess(uint32) bool { return true }

func (t *holderTree) addProcess(process uint32, from *profile.Holders, passes func(stack uint32) bool) {
	rootNames := make([]rootName, len(from.Holders))
	for i, h := range from.Holders {
		rootNames[i] = rootNamer{t.Report}.name(h)
	}
	nodes := make([]*held, len(from.Rows)+1)
	for i, row := range from.Rows {
		kind, above := t.kindOf(row), nodes[row.Parent]
		if row.Parent == 0 {
			h := t.holderFor(rootNames[row.Holder-1], kind)
			above = &h.held
			h.dropped += row.Dropped
		}
		node := t.nodeUnder(above, kind, blockSample{t.blame.ownCall(row.Stack).frame, row.Bytes / cmp.Or(row.Blocks, 1)})
		nodes[i+1] = node
		node.closesRing = node.closesRing || row.ClosesRing
		part := heldPart{process: process, stack: row.Stack}
		if passes(row.Stack) {
			part.blocks, part.bytes = row.Blocks, row.Bytes
			node.byMiddle += row.ByMiddle
		}
		node.parts = append(node.parts, part)
		node.blocks += part.blocks
		node.bytes += part.bytes
	}
}

func (t *holderTree) holderFor(name rootName, top *blockKind) *holder {
	key := holderKey{root: name.root, name: name.name, module: name.module}
	if name.name == "" {
		key.dropped = top
	}
	if t.byRoot[key] == nil {
		t.byRoot[key] = &holder{rootName: name}
		t.holders = append(t.holders, t.byRoot[key])
	}
	return t.byRoot[key]
}

// nodeUnder folds a list or a tree into its first node.
func (t *holderTree) nodeUnder(above *held, kind *blockKind, sample blockSample) *held {
	for at := above; at.kind != nil; at = at.parent {
		if at.kind.maker == kind.maker && (at.sample.frame == sample.frame || at.sample.size == sample.size) {
			return at
		}
	}
	key := childOf{above, kind}
	if t.children[key] == nil {
		t.children[key] = &held{kind: kind, parent: above, sample: sample}
		above.children = append(above.children, t.children[key])
	}
	return t.children[key]
}

func (t *holderTree) kindOf(row profile.Held) *blockKind {
	kind := blockKind{maker: blockMaker{class: row.Class, size: row.Size, isRest: row.IsRest}}
	if row.Stack != 0 {
		own := t.blame.ownCall(row.Stack)
		kind.maker.own = names.WithoutBuildSuffix(own.Function)
		if !t.Compared { // an edit may have moved the lines
			kind.maker.own += " " + fileAndLine(own)
		}
		var inside, callers []string
		for _, c := range t.blame.insideOf(row.Stack) {
			inside = withoutRecursion(inside, c.Short)
		}
		for node := t.blame.ownerOf(row.Stack).node; node != 0; node = t.Nodes[node].Caller {
			callers = withoutRecursion(callers, t.nameToMatch(t.Nodes[node].Frame))
		}
		kind.maker.inside, kind.stack = strings.Join(inside, "\n"), strings.Join(callers, "\n")
	}
	if t.kinds[kind] == nil {
		t.kinds[kind] = &kind
	}
	return t.kinds[kind]
}

func (t *holderTree) nameToMatch(frame uint32) string {
	if name := t.Function(frame); name != "" {
		return names.WithoutBuildSuffix(name)
	}
	return profile.Place{Module: t.blame.moduleOf(frame), Address: t.Frames[frame].Address}.Offset()
}

// withoutRecursion adds a function to a path, or goes back to where the path has it already.
func withoutRecursion(path []string, function string) []string {
	const farthestLoop = 64
	recent := max(0, len(path)-farthestLoop)
	if i := slices.Index(path[recent:], function); i >= 0 {
		return path[:recent+i+1]
	}
	return append(path, function)
}

// sumUp sets what is retained, and drops the children that have nothing. It reports whether anything is left.
func (h *held) sumUp() bool {
	h.children = slices.DeleteFunc(h.children, func(child *held) bool { return !child.sumUp() })
	h.retainedBlocks, h.retainedBytes = h.blocks, h.bytes
	for _, child := range h.children {
		h.retainedBlocks += child.retainedBlocks
		h.retainedBytes += child.retainedBytes
	}
	slices.SortStableFunc(h.children, func(a, b *held) int { return cmp.Compare(b.retainedBytes, a.retainedBytes) })
	return h.blocks != 0 || h.bytes != 0 || len(h.children) > 0
}
