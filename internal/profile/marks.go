package profile

import (
	"cmp"
	"slices"
	"time"
)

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
	AfterMark          uint32 // the Number of the first of the two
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
