package report

import (
	"hash/maphash"
	"iter"
	"strings"

	"nativehook/internal/profile"
	"nativehook/unwind"
)

// An entry is the sum of the stacks that read the same, in the processes that have one label.
type entry struct {
	sites      []uint32
	sum        profile.Counters
	processes  int
	growthRate float64 // bytes a second
}

func (e *entry) counters() *profile.Counters { return &e.sum }

// A step is a row of a stack in text: a call and its repeats, or a run of library calls.
type step struct {
	calls     []call
	isLibrary bool
}

// A stackReader says what text shows of a stack, and which stacks so read the same.
type stackReader struct {
	*Report
	depth   int
	seed    maphash.Seed
	scratch []call
}

func (r *Report) newStackReader(depth int) *stackReader {
	if r.options.Depth > 0 {
		depth = r.options.Depth
	}
	return &stackReader{Report: r, depth: depth, seed: maphash.MakeSeed()}
}

// An ending is what lies beyond the steps of a stack.
type ending uint8

const (
	atRoot  ending = iota // nothing that was recorded
	atMain                // only start-up code
	atDepth               // more calls
)

// outward yields a stack's calls from its own frame on.
func (s *stackReader) outward(node uint32) iter.Seq[call] {
	return func(yield func(call) bool) {
		own := s.blame.ownerOf(node)
		skip, calleeHasNoTable := int(own.index), false
		for ; own.node != 0 && node != own.node; node = s.Nodes[node].Caller {
			calleeHasNoTable = s.Frames[s.Nodes[node].Frame].NoTable
		}
		for ; node != 0; node, skip = s.Nodes[node].Caller, 0 {
			frame := s.Nodes[node].Frame
			for i, c := range s.blame.callsAt(frame)[skip:] {
				c.library, c.byFramePointer = c.origin > own.origin, calleeHasNoTable && i+skip == 0
				if !yield(c) {
					return
				}
			}
			calleeHasNoTable = s.Frames[frame].NoTable
		}
	}
}

// steps appends those of a stack, which are valid until the next call. Unless a depth was asked for, it leaves out
// interpreters, start-up code and what runs a test, and makes each run of library calls one step.
func (s *stackReader) steps(steps []step, node uint32) ([]step, ending) {
	isBrief := s.options.Depth == 0 && s.blame.ownerOf(node).node != 0
	end, start := atRoot, 0
	s.scratch = s.scratch[:0]
	for c := range s.outward(node) {
		if isBrief && s.blame.origins.isInterpreter(c.frame) {
			continue
		}
		// Rust's lang_start calls its main, and a generated main calls that.
		if isBrief && c.library && (c.runsTests || strings.HasPrefix(c.Short, "std::rt::lang_start")) {
			end = atMain
			break
		}
		isLibrary, last := isBrief && c.library, len(steps)-1
		if last < 0 || steps[last].isLibrary != isLibrary || !isLibrary && steps[last].calls[0].appearance != c.appearance {
			if len(steps) >= s.depth && !isLibrary {
				end = atDepth
				break
			}
			steps, start = append(steps, step{isLibrary: isLibrary}), len(s.scratch)
		}
		s.scratch = append(s.scratch, c)
		steps[len(steps)-1].calls = s.scratch[start:]
		if isBrief && c.Short == "main" && s.Frames[c.frame].Kind != profile.Script {
			end = atMain
			break
		}
	}
	if last := len(steps) - 1; last >= 0 && steps[last].isLibrary && (end != atDepth || last >= s.depth) {
		steps = steps[:last]
	}
	return steps, end
}

// A reading is equal for stacks that read the same.
type reading struct {
	steps    uint64 // a hash
	end      ending
	cut      unwind.End
	tag      string
	label    string
	expanded bool
}

func (s *stackReader) hashOf(steps []step) uint64 {
	var hash maphash.Hash
	hash.SetSeed(s.seed)
	for _, step := range steps {
		if step.isLibrary {
			_ = hash.WriteByte(0) // a hash cannot fail
		} else {
			maphash.WriteComparable(&hash, [2]uint32{step.calls[0].appearance, uint32(len(step.calls))})
		}
	}
	return hash.Sum64()
}

// entries sums the sites that read the same.
func (s *stackReader) entries(sites []uint32) (entries []*entry) {
	labels := make([]string, len(s.Processes))
	for i, process := range s.Processes {
		labels[i] = label(process)
	}
	type membership struct {
		entry   *entry
		process uint32
	}
	byReading, members := map[reading]*entry{}, map[membership]bool{}
	var steps []step
	for _, id := range sites {
		site := &s.Sites[id]
		key := reading{tag: site.Tag, label: labels[site.Process], expanded: site.Expanded}
		steps, key.end = s.steps(steps[:0], site.Node)
		key.steps = s.hashOf(steps)
		if key.end == atRoot {
			key.cut = site.End
		}
		e := byReading[key]
		if e == nil {
			e = new(entry)
			byReading[key], entries = e, append(entries, e)
		}
		e.sites = append(e.sites, id)
		e.sum.Add(site.Counters)
		if member := (membership{e, site.Process}); len(s.Processes) > 1 && !members[member] {
			members[member] = true
			e.processes += max(s.Processes[site.Process].StandsFor, 1)
		}
		if span := s.Processes[site.Process].GrowthSpan; span > 0 {
			e.growthRate += float64(site.GrowthBytes) / span.Seconds()
		}
	}
	return entries
}
