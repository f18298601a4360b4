package profile

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"nativehook/internal/text/words"
)

// A Suppression is the PATTERN of one of LeakSanitizer's "leak:PATTERN" lines. It matches
// any part of a name; * stands for any text, and ^ and $ anchor it.
type Suppression string

var lineEnd = regexp.MustCompile(`\r\n|\r|\n`)

// ParseSuppressions reads a file of them.
func ParseSuppressions(text string) (suppressions []Suppression, err error) {
	for i, line := range lineEnd.Split(text, -1) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		kind, pattern, _ := strings.Cut(line, ":")
		pattern = strings.TrimSpace(pattern)
		if !strings.EqualFold(strings.TrimSpace(kind), "leak") || pattern == "" {
			return nil, fmt.Errorf("line %d: expected leak:PATTERN, found %.60q", i+1, line)
		}
		suppressions = append(suppressions, Suppression(pattern))
	}
	return suppressions, nil
}

func (s Suppression) matches(name string) bool {
	if name == "" {
		return false
	}
	pattern, atStart := strings.CutPrefix(string(s), "^")
	pattern, atEnd := strings.CutSuffix(pattern, "$")
	for {
		part, rest, hasStar := strings.Cut(pattern, "*")
		if !hasStar && atEnd {
			return strings.HasSuffix(name, part) && (!atStart || name == part)
		}
		before, after, found := strings.Cut(name, part)
		if !found || atStart && before != "" {
			return false
		}
		if !hasStar {
			return true
		}
		pattern, name, atStart = rest, after, false
	}
}

// A suppressor tries suppressions on stacks as LeakSanitizer would have seen them.
type suppressor struct {
	*Profile
	suppressions []Suppression
	used         []bool          // by suppression
	names        map[string]bool // whether any matches
	nodes        map[uint32]bool
}

func (s *suppressor) matchesName(name string) bool {
	matches, tried := s.names[name]
	if !tried {
		for i, suppression := range s.suppressions {
			if suppression.matches(name) {
				s.used[i], matches = true, true
			}
		}
		s.names[name] = matches
	}
	return matches
}

// matchesAny tries every name, so that each suppression that matches is known to be used.
func (s *suppressor) matchesAny(names ...string) (matches bool) {
	for _, name := range names {
		matches = s.matchesName(name) || matches
	}
	return matches
}

func (s *suppressor) matchesFrame(frame uint32) bool {
	module := s.Modules[s.Frames[frame].Module]
	names := []string{module.Path}
	if linked := s.symbols.files.linkName(module); linked != "" { // the loader knows a library by that name, and the kernel by its file's
		names = append(names, path.Join(path.Dir(module.Path), linked))
	}
	for _, line := range s.Lines(frame) {
		names = append(names, line.Function, line.Short, line.Source)
	}
	return s.matchesAny(names...)
}

func (s *suppressor) matchesNode(node uint32) bool {
	matches, tried := s.nodes[node]
	if !tried && node != 0 {
		inCallers := s.matchesNode(s.Nodes[node].Caller)
		matches = s.matchesFrame(s.Nodes[node].Frame) || inCallers
		s.nodes[node] = matches
	}
	return matches
}

// matchesStack begins with the allocation function. LeakSanitizer has an operator new of its own,
// so a pattern for the C++ library or for malloc does not cover all that a program makes with new.
func (s *suppressor) matchesStack(node uint32) bool {
	var allocator []string
	for ; node != 0 && strings.HasPrefix(s.Function(s.Nodes[node].Frame), "operator new"); node = s.Nodes[node].Caller {
		allocator = []string{s.Function(s.Nodes[node].Frame)}
	}
	if allocator == nil && node != 0 {
		allocator = []string{s.Callee(s.Nodes[node].Frame)}
	}
	inAllocator := s.matchesAny(allocator...)
	return s.matchesNode(node) || inAllocator
}

// Suppress stops counting the stacks that a suppression matches as leaked or growing, and notes how much that was.
func (p *Profile) Suppress(suppressions []Suppression) {
	s := suppressor{p, suppressions, make([]bool, len(suppressions)), map[string]bool{}, map[uint32]bool{}}
	var total Counters
	isSuppressed := make([]bool, len(p.Sites))
	for i := range p.Sites {
		site := &p.Sites[i]
		if leak := site.leak(); leak != (Counters{}) && s.matchesStack(site.Node) {
			p.discount(site, leak)
			total.Add(leak)
			isSuppressed[i] = true
		}
	}
	for _, process := range p.Processes {
		total.Add(s.suppressHeld(process, isSuppressed))
		process.dropSurvivors(isSuppressed)
		process.Holders = process.Holders.without(s.matchesStack)
	}
	p.Notef("suppressed %s in %s", words.Plain(total.LeakedBytes, "leaked byte"), words.Plain(total.LeakedAllocations, "block"))
	for i, suppression := range suppressions {
		if !s.used[i] && !slices.Contains(p.UnusedSuppressions, suppression) {
			p.UnusedSuppressions = append(p.UnusedSuppressions, suppression)
		}
	}
}

// suppressHeld covers the lost blocks that a suppressed one holds, which LeakSanitizer takes for a root. It returns their sum.
func (s *suppressor) suppressHeld(process *Process, isSuppressed []bool) (total Counters) {
	process.LostTree = slices.Clone(process.LostTree)
	isCovered := make([]bool, len(process.LostTree))
	for i := range process.LostTree {
		node := &process.LostTree[i]
		isCovered[i] = isSuppressed[node.Site] || node.Parent != 0 && isCovered[node.Parent-1]
		if isCovered[i] && !isSuppressed[node.Site] {
			held := Counters{LeakedAllocations: node.Blocks, LeakedBytes: node.Bytes, IndirectlyLostBlocks: node.Blocks, IndirectlyLostBytes: node.Bytes}
			held.GrowthBytes = min(node.Bytes, s.Sites[node.Site].GrowthBytes)
			s.discount(&s.Sites[node.Site], held)
			total.Add(held)
		}
		if isCovered[i] {
			node.Blocks, node.Bytes = 0, 0
		}
	}
	return total
}

func (process *Process) dropSurvivors(isSuppressed []bool) {
	without := func(survivors []Survivor) []Survivor {
		return slices.DeleteFunc(slices.Clone(survivors), func(s Survivor) bool { return isSuppressed[s.Site] })
	}
	process.Survivors, process.Marks = without(process.Survivors), slices.Clone(process.Marks)
	for i := range process.Marks {
		process.Marks[i].Survivors = without(process.Marks[i].Survivors)
	}
}

// leak returns the counters that a suppression takes away.
func (c Counters) leak() Counters {
	c.Allocations, c.AllocatedBytes, c.Temporaries = 0, 0, 0
	c.PeakAllocations, c.PeakBytes = 0, 0
	c.ResidentBytes, c.PinnedBytes = 0, 0
	return c
}

// discount takes counters from a site and from its process's totals.
func (p *Profile) discount(site *Site, c Counters) {
	site.Subtract(c)
	p.Processes[site.Process].Totals[site.Type.Ledger()].Subtract(c)
}
