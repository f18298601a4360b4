package profile

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// AtPeak, as the end of a window, stands for the largest census, unless a mark has that name.
const AtPeak = "peak"

// A Mark is a moment that has a name.
type Mark struct {
	Name      string
	Number    uint32 // from 1 in each process
	Borrowed  bool   // another process set it
	Time      time.Duration
	Survivors []Survivor // then
}

// A Survivor is the live blocks of one site that were allocated between the same two marks.
type Survivor struct {
	Site               uint32
	AfterMark          uint32 // the Number of the first of the two; 0 stands for the start of the process
	Allocations, Bytes int64
}

// MarkNamed returns a process's mark, or nil. One of its own goes before one that it has borrowed.
func (process *Process) MarkNamed(name string) *Mark {
	var found *Mark
	for i := range process.Marks {
		if mark := &process.Marks[i]; mark.Name == name && (found == nil || found.Borrowed) {
			found = mark
		}
	}
	return found
}

// Marks returns the first mark of each name, in order of time.
func (p *Profile) Marks() (marks []Mark) {
	for _, process := range p.Processes {
		marks = append(marks, process.Marks...)
	}
	slices.SortStableFunc(marks, func(a, b Mark) int { return cmp.Compare(a.Time, b.Time) })
	seen := map[string]bool{}
	return slices.DeleteFunc(marks, func(mark Mark) bool {
		isRepeat := seen[mark.Name]
		seen[mark.Name] = true
		return isRepeat
	})
}

// MarksBy counts the marks that are not after a time. They are in order.
func MarksBy(marks []Mark, at time.Duration) int {
	return sort.Search(len(marks), func(i int) bool { return marks[i].Time > at })
}

// CompleteSurvivors adds to those of each process that began after a mark what it allocated before any mark of its own.
// A trace does not list these blocks, though they too came after a mark.
func (p *Profile) CompleteSurvivors() {
	marks := p.Marks()
	if p.survivorsAreComplete || len(marks) == 0 {
		return
	}
	p.survivorsAreComplete = true
	listed, isWanted := map[uint32]Survivor{}, make([]bool, len(p.Processes))
	for index, process := range p.Processes {
		isWanted[index] = MarksBy(marks, process.Started) > 0 && (process.Survivors != nil || len(process.Marks) == 0)
		if isWanted[index] {
			process.Survivors = append([]Survivor{}, process.Survivors...)
			for _, s := range process.Survivors {
				listed[s.Site] = Survivor{Allocations: listed[s.Site].Allocations + s.Allocations, Bytes: listed[s.Site].Bytes + s.Bytes}
			}
		}
	}
	for i, site := range p.Sites {
		id, process := uint32(i), p.Processes[site.Process]
		rest := Survivor{Site: id, Allocations: site.LeakedAllocations - listed[id].Allocations, Bytes: site.LeakedBytes - listed[id].Bytes}
		if isWanted[site.Process] && rest.Allocations > 0 {
			process.Survivors = append(process.Survivors, rest)
		}
	}
}
