package profile

import (
	"cmp"
	"fmt"
	"slices"
)

// An alignment says which calls of two profiles are the same line of the source, though an edit may have
// moved it. It looks at each set of calls from one function to one callee by itself.
type alignment struct {
	sides  [2]*side // the newer, and the base
	sets   map[callSetKey]*callSet
	builds map[string]bool // the build ids of the newer
}

// A side is one of the two profiles.
type side struct {
	*Profile
	identities   []uint32 // by frame; equal in both profiles for frames of one function
	shownCallers []uint32 // by node; see shownStack
}

type callSetKey struct{ function, callee uint32 } // identities; the callee of an innermost frame is 0

// A callSet is the calls from one function to one callee.
type callSet struct {
	flows   [2]map[uint32]flow    // by side and frame
	matches [2]map[uint32]matched // nil until they are needed
}

// A flow is all that was counted through a call. An unchanged line mostly has the same in both profiles.
type flow struct{ count, amount int64 }

func (f flow) plus(other flow) flow { return flow{f.count + other.count, f.amount + other.amount} }

// matched is what a call is in the comparison.
type matched struct {
	slot  uint32 // tells it from the other calls of its set
	shown uint32 // a frame of the newer profile, or 0 if no line can be shown
}

func newAlignment(newer, base *Profile) *alignment {
	a := &alignment{sets: map[callSetKey]*callSet{}, builds: map[string]bool{}}
	for _, module := range newer.Modules {
		a.builds[module.BuildID] = module.BuildID != ""
	}
	identities := New()
	for i, p := range []*Profile{newer, base} {
		a.sides[i] = &side{Profile: p, shownCallers: make([]uint32, len(p.Nodes))}
		a.sides[i].identities = perFrame(p, func(frame uint32) uint32 { return identities.Frame(p.identity(frame, newer, base)) })
		a.addFlows(i)
	}
	return a
}

func (a *alignment) addFlows(side int) {
	s := a.sides[side]
	add := func(frame, callee uint32, f flow) {
		key := callSetKey{s.identities[frame], s.identities[callee]}
		if a.sets[key] == nil {
			a.sets[key] = &callSet{flows: [2]map[uint32]flow{{}, {}}}
		}
		a.sets[key].flows[side][frame] = a.sets[key].flows[side][frame].plus(f)
	}
	through := make([]flow, len(s.Nodes))
	for _, site := range s.Sites {
		f := flow{site.Allocations + site.Samples, site.AllocatedBytes + site.Period}
		through[site.Node] = through[site.Node].plus(f)
		add(s.Nodes[site.Node].Frame, 0, f)
	}
	for id := len(s.Nodes) - 1; id > 0; id-- {
		node := s.Nodes[id]
		through[node.Caller] = through[node.Caller].plus(through[id])
		add(s.Nodes[node.Caller].Frame, node.Frame, through[id])
	}
}

// match takes a frame of one side, and the frame that it calls or 0.
func (a *alignment) match(side int, frame, callee uint32) matched {
	if frame == 0 {
		return matched{}
	}
	s := a.sides[side]
	set := a.sets[callSetKey{s.identities[frame], s.identities[callee]}]
	if set.matches[side] == nil {
		a.align(set)
	}
	return set.matches[side][frame]
}

// A callLine is the calls of a set that one side has on one line, or one call if its line is not known.
type callLine struct {
	frames  []uint32
	flow    flow
	order   []int // the line, and those of the calls inlined at it; nil if they are not known
	joined  bool  // it stands for all the calls on its line
	address uint64
	buildID string
}

// place is equal for two lines of one build that are the same.
func (l *callLine) place() string {
	if !l.joined {
		return fmt.Sprint(l.address)
	}
	return fmt.Sprint(l.order)
}

// align pairs lines in the surest way first. Those that are left share a slot, and show no line.
func (a *alignment) align(set *callSet) {
	set.matches = [2]map[uint32]matched{{}, {}}
	newer, base := a.linesOf(set)
	var slot uint32
	give := func(shown uint32, newer, base []*callLine) {
		slot++
		for side, lines := range [][]*callLine{newer, base} {
			for _, line := range lines {
				for _, frame := range line.frames {
					set.matches[side][frame] = matched{slot, shown}
				}
			}
		}
	}
	pair := func(n, b *callLine) { give(n.frames[0], []*callLine{n}, []*callLine{b}) }

	if len(base) > 0 && a.builds[base[0].buildID] {
		newer, base = pairUnique(newer, base, (*callLine).place, pair)
		for _, gone := range base {
			give(a.sides[0].copyFrame(a.sides[1].Profile, gone.frames[0]), nil, []*callLine{gone})
		}
		base = nil
	}
	newer, base = pairUnique(newer, base, func(l *callLine) flow { return l.flow }, pair)
	switch {
	case len(base) == 0:
		for _, added := range newer {
			give(added.frames[0], []*callLine{added}, nil)
		}
	case len(newer) == len(base) && inOneOrder(newer, base):
		for i := range newer {
			pair(newer[i], base[i])
		}
	default:
		give(0, newer, base)
	}
}

// linesOf sorts each side's calls by address. Calls on one line are joined if both sides know their lines.
func (a *alignment) linesOf(set *callSet) (newer, base []*callLine) {
	var lines [2][]*callLine
	allKnown := true
	isPlain := len(set.flows[0]) <= 1 && len(set.flows[1]) <= 1 // which spares reading DWARF
	for side, s := range a.sides {
		for frame, f := range set.flows[side] {
			line := &callLine{frames: []uint32{frame}, flow: f, address: s.Frames[frame].Address, buildID: s.Modules[s.Frames[frame].Module].BuildID}
			if !isPlain {
				line.order = s.lineNumbers(frame)
			}
			allKnown = allKnown && line.order != nil
			lines[side] = append(lines[side], line)
		}
		slices.SortFunc(lines[side], func(a, b *callLine) int {
			return cmp.Or(cmp.Compare(a.address, b.address), cmp.Compare(a.frames[0], b.frames[0]))
		})
	}
	if allKnown {
		return joinedByLine(lines[0]), joinedByLine(lines[1])
	}
	return lines[0], lines[1]
}

func (s *side) lineNumbers(frame uint32) (numbers []int) {
	for _, line := range slices.Backward(s.Lines(frame)) {
		if line.Line == 0 {
			return nil
		}
		numbers = append(numbers, line.Line)
	}
	return numbers
}

func byLine(a, b *callLine) int { return slices.Compare(a.order, b.order) }

func joinedByLine(calls []*callLine) (lines []*callLine) {
	slices.SortStableFunc(calls, byLine)
	for _, call := range calls {
		if last := len(lines) - 1; last >= 0 && byLine(lines[last], call) == 0 {
			lines[last].frames = append(lines[last].frames, call.frames...)
			lines[last].flow = lines[last].flow.plus(call.flow)
		} else {
			call.joined = true
			lines = append(lines, call)
		}
	}
	return lines
}

// inOneOrder reports whether both lists follow the source. One whose binary has gone is in the order
// of its addresses, which is taken for that of its lines if the compiler kept the other's.
func inOneOrder(newer, base []*callLine) bool {
	knowsLines := func(lines []*callLine) bool { return lines[0].order != nil }
	return len(newer) == 1 || (knowsLines(newer) || knowsLines(base)) && slices.IsSortedFunc(newer, byLine) && slices.IsSortedFunc(base, byLine)
}

// pairUnique pairs the lines whose key each side has once, and returns the others.
func pairUnique[Key comparable](newer, base []*callLine, key func(*callLine) Key, pair func(newer, base *callLine)) (restOfNewer, restOfBase []*callLine) {
	found := map[Key][2][]*callLine{}
	for side, lines := range [][]*callLine{newer, base} {
		for _, line := range lines {
			both := found[key(line)]
			both[side] = append(both[side], line)
			found[key(line)] = both
		}
	}
	isUnique := func(line *callLine) bool { return len(found[key(line)][0]) == 1 && len(found[key(line)][1]) == 1 }
	for _, line := range newer {
		if isUnique(line) {
			pair(line, found[key(line)][1][0])
		}
	}
	return slices.DeleteFunc(newer, isUnique), slices.DeleteFunc(base, isUnique)
}
