package report

import (
	"cmp"
	"hash/maphash"

	"nativehook/internal/profile"
)

// An entry is the sum of the stacks that read the same, in the processes that have one label.
type entry struct {
	sites      []uint32
	sum        profile.Counters
	processes  int
	growthRate float64 // bytes a second
}

// A step is a row of a stack in text: a call and its repeats, or a run of library calls.
type step struct {
	calls     []call
	isLibrary bool
}

// A stackReader says what text shows of a stack, and which stacks so read the same.
type stackReader struct {
	*Report
	depth int
	seed  maphash.Seed
	run   []*call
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

// walk visits the calls that are shown of a stack, from its own frame outwards. Unless a depth was asked for, it leaves
// out interpreters, start-up code and what runs a test, and makes each run of library calls one step.
func (s *stackReader) walk(node uint32, visit func(c *call, isLibrary, beginsStep bool)) ending {
	own := s.blame.ownerOf(node)
	isBrief := s.options.Depth == 0 && own.node != 0
	steps, last := 0, uint32(0) // the appearance of the latest step; 0 for a run of library calls
	s.run = s.run[:0]           // those wait, since a run that no other call follows is not shown
	for at, skip := cmp.Or(own.node, node), int(own.index); at != 0; at, skip = s.Nodes[at].Caller, 0 {
		frame := s.Nodes[at].Frame
		if isBrief && s.blame.origins.isInterpreter(frame) {
			continue
		}
		calls := s.blame.callsAt(frame)
		for i := skip; i < len(calls); i++ {
			c := &calls[i]
			if isBrief && c.origin > own.origin {
				if c.startsProgram {
					return atMain
				}
				s.run, last = append(s.run, c), 0
				continue
			}
			if len(s.run) > 0 && steps < s.depth {
				steps++
				for i, library := range s.run {
					visit(library, true, i == 0)
				}
			}
			s.run = s.run[:0]
			beginsStep := c.appearance != last
			if beginsStep && steps == s.depth {
				return atDepth
			} else if beginsStep {
				steps, last = steps+1, c.appearance
			}
			visit(c, false, beginsStep)
			if isBrief && c.Short == "main" && s.Frames[frame].Kind != profile.Script {
				return atMain
			}
		}
	}
	return atRoot
}

// steps returns the rows of a stack.
func (s *stackReader) steps(node uint32) (steps []step, end ending) {
	byFramePointer := map[uint32]bool{}
	for at := node; at != 0; at = s.Nodes[at].Caller {
		byFramePointer[s.Nodes[s.Nodes[at].Caller].Frame] = s.Frames[s.Nodes[at].Frame].NoTable
	}
	end = s.walk(node, func(c *call, isLibrary, beginsStep bool) {
		if beginsStep {
			steps = append(steps, step{isLibrary: isLibrary})
		}
		shown := *c
		shown.byFramePointer = byFramePointer[c.frame] && c == &s.blame.callsAt(c.frame)[0]
		steps[len(steps)-1].calls = append(steps[len(steps)-1].calls, shown)
	})
	return steps, end
}

// readingOf returns a hash that is equal for the sites that read the same.
func (s *stackReader) readingOf(site *profile.Site, label uint64) uint64 {
	mix := func(hash, value uint64) uint64 { return maphash.Comparable(s.seed, [2]uint64{hash, value}) }
	hash := mix(label, maphash.String(s.seed, site.Tag))
	if site.Expanded {
		hash = mix(hash, 1)
	}
	end := s.walk(site.Node, func(c *call, isLibrary, beginsStep bool) {
		if !isLibrary {
			hash = mix(hash, uint64(c.appearance)<<8)
		} else if beginsStep {
			hash = mix(hash, 2)
		}
	})
	if end == atRoot {
		hash = mix(hash, uint64(site.End))
	}
	return mix(hash, uint64(end))
}

// An entryList is some sites, sorted into entries. A million of them may each be one, so an entry is built only to be shown.
type entryList struct {
	*Report
	sites   []uint32
	numbers []uint32 // of each site's entry
	count   int
	built   map[uint32]*entry
}

func (s *stackReader) entries(sites []uint32) *entryList {
	labels := make([]uint64, len(s.Processes))
	for i, process := range s.Processes {
		labels[i] = maphash.String(s.seed, label(process))
	}
	list := &entryList{Report: s.Report, sites: sites, numbers: make([]uint32, len(sites)), built: map[uint32]*entry{}}
	byReading := map[uint64]uint32{}
	for i, id := range sites {
		site := &s.Sites[id]
		reading := s.readingOf(site, labels[site.Process])
		number, known := byReading[reading]
		if !known {
			number = uint32(len(byReading))
			byReading[reading] = number
		}
		list.numbers[i] = number
	}
	list.count = len(byReading)
	return list
}

// top returns the first entries by a measure, and how many have any of it.
func (l *entryList) top(by measure, limit int) (entries []*entry, count int) {
	type weight struct{ value, leaked, allocated int64 }
	weights := make([]weight, l.count)
	for i, id := range l.sites {
		c, w := &l.Sites[id].Counters, &weights[l.numbers[i]]
		*w = weight{w.value + by.value(c), w.leaked + c.LeakedBytes, w.allocated + c.AllocatedBytes + c.Period}
	}
	var numbers []uint32
	for number, w := range weights {
		if w.value != 0 {
			numbers = append(numbers, uint32(number))
		}
	}
	// These counters rank as the entry's own would.
	var standIn profile.Counters
	byStandIn := measure{name: by.name, value: byGrowth.value}
	return l.build(top(numbers, limit, func(number uint32) *profile.Counters {
		standIn.GrowthBytes, standIn.LeakedBytes, standIn.AllocatedBytes = weights[number].value, weights[number].leaked, weights[number].allocated
		return &standIn
	}, byStandIn)), len(numbers)
}

// build returns the same entry whenever it is given a number again.
func (l *entryList) build(numbers []uint32) (entries []*entry) {
	isNew := make([]bool, l.count)
	for _, number := range numbers {
		if isNew[number] = l.built[number] == nil; isNew[number] {
			l.built[number] = new(entry)
		}
		entries = append(entries, l.built[number])
	}
	type membership struct{ entry, process uint32 }
	members := map[membership]bool{}
	for i, id := range l.sites {
		if !isNew[l.numbers[i]] {
			continue
		}
		e, site := l.built[l.numbers[i]], &l.Sites[id]
		process := l.Processes[site.Process]
		e.sites = append(e.sites, id)
		e.sum.Add(site.Counters)
		if member := (membership{l.numbers[i], site.Process}); len(l.Processes) > 1 && !members[member] {
			members[member] = true
			e.processes += max(process.StandsFor, 1)
		}
		if process.GrowthSpan > 0 {
			e.growthRate += float64(site.GrowthBytes) / process.GrowthSpan.Seconds()
		}
	}
	return entries
}
