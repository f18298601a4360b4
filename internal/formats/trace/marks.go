package trace

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
)

// ErrMark is wrapped by the errors about FromMark and ToMark.
var ErrMark = errors.New("mark")

func idOf(p *profile.Process) processID { return processID{p.Recording, p.PID, p.Started} }

// A window is the time that is read of one process. Each process reaches a mark at a time of its own.
type window struct {
	from, to  time.Duration
	firstMark uint32 // the number of the mark at from; 0 if there is none
	lacksMark bool   // it was running at one of the two moments, and has no mark there
}

func (r *reader) windowOf(process *profile.Process) window {
	if w, hasMarks := r.windows[idOf(process)]; hasMarks {
		return w
	}
	return window{from: r.From, to: r.To}
}

// findMarks reads the files once, to turn the marks into times.
func (r *reader) findMarks(paths []string) error {
	whole, err := Read(paths, Options{Running: r.Running, Previews: r.Previews, AddressOf: r.AddressOf})
	if err != nil {
		return err
	}
	r.From, err = timeOfMark(whole, r.FromMark, r.From)
	if err != nil {
		return err
	}
	r.To, err = timeOfMark(whole, r.ToMark, r.To)
	if largest := whole.Largest(); err != nil && r.ToMark == profile.AtPeak && largest != nil {
		r.To, err, r.endsAtPeak = endOfIntervalAt(largest, largest.ResidentAtPeak.Time), nil, true
	}
	if err != nil {
		return err
	}
	if r.To > 0 && r.To <= r.From {
		return fmt.Errorf("the %w makes the window end at %v, which is not after its start at %v",
			ErrMark, r.To.Round(time.Millisecond), r.From.Round(time.Millisecond))
	}
	r.profile.FromMark, r.profile.ToMark = r.FromMark, r.ToMark
	r.windows = map[processID]window{}
	for _, process := range whole.Processes {
		r.windows[idOf(process)] = r.windowByMarks(process)
	}
	if r.FromMark == "" && r.endsAtPeak {
		return nil
	}
	r.profile.Notef("between marks, leaked bytes are the blocks that were allocated in the window and were live at its end; " +
		"the timeline and the threads' figures count each net rise")
	return nil
}

// endOfIntervalAt returns the end of the interval that holds a time.
func endOfIntervalAt(process *profile.Process, at time.Duration) time.Duration {
	for _, moment := range process.Timeline {
		if moment.Time >= at {
			return moment.Time
		}
	}
	return at
}

// windowByMarks takes a process's own marks where it has them, and else the tree's moments.
func (r *reader) windowByMarks(process *profile.Process) window {
	w := window{from: r.From, to: r.To}
	first, last := process.MarkNamed(r.FromMark), process.MarkNamed(r.ToMark)
	switch {
	case first != nil:
		w.from, w.firstMark = first.Time, first.Number
	case r.FromMark != "" && process.Started >= r.From: // all of its life comes after the mark
		w.from = 0
	}
	switch {
	case last != nil && last.Time > w.from:
		w.to = last.Time
	case r.ToMark != "" && first != nil && (last != nil || w.to <= w.from): // it never got to the second mark, so its end stands for that
		w.to = 0
	}
	if w.to == 0 {
		w.to = r.timeOfPreview(process)
	}
	end := process.Started
	if n := len(process.Timeline); n > 0 {
		end = process.Timeline[n-1].Time
	}
	w.lacksMark = r.FromMark != "" && first == nil && w.from > 0 && end > w.from ||
		r.ToMark != "" && !r.endsAtPeak && last == nil && w.to == r.To && process.Started < r.To && end > r.To
	return w
}

// timeOfPreview is where an open window ends, or 0. Only the preview says what has survived since a mark;
// an ordinary interval that reaches the file a moment later does not.
func (r *reader) timeOfPreview(process *profile.Process) time.Duration {
	for _, preview := range r.Previews {
		if preview.StartNs == process.Recording && preview.Pid == process.PID {
			return time.Duration(preview.ElapsedNs)
		}
	}
	return 0
}

// timeOfMark returns otherwise if there is no name.
func timeOfMark(p *profile.Profile, name string, otherwise time.Duration) (time.Duration, error) {
	if name == "" {
		return otherwise, nil
	}
	var names []string
	for _, mark := range p.Marks() {
		if mark.Name == name {
			return mark.Time, nil
		}
		names = append(names, mark.Name)
	}
	const mostListed = 20
	known := "the recording has none"
	if len(names) > 0 {
		known = "the recording has " + strings.Join(names[:min(len(names), mostListed)], ", ")
	}
	return 0, fmt.Errorf("%q is not a time, such as 1.5s, and not a %w: %s", name, ErrMark, known)
}

// addMark takes an interval's mark and survivors.
func (f *ownFile) addMark(process *ownProcess, m *pb.Interval) error {
	if process.stage == after {
		return nil
	}
	if err := f.addSurvivors(process, m.Survivors); err != nil {
		return err
	}
	name := m.Mark.GetName()
	if len(name) == 0 || process.stage != inside {
		return nil
	}
	if len(process.Marks) == maxMarks || len(name) > longestMarkName {
		return fmt.Errorf("a process has more than %d marks, or a name of more than %d bytes", maxMarks, longestMarkName)
	}
	mark := profile.Mark{Name: string(name), Number: m.Mark.Number, Borrowed: m.Mark.Borrowed, Time: process.moment.Time}
	// A trace has only the changes, and the whole lists grow with the square of the marks.
	const mostKept = 1 << 20
	f.keptSurvivors += len(process.survivors.rows)
	if f.keptSurvivors <= mostKept {
		mark.Survivors = process.survivors.now()
		earlier := process.beforeItsMarks(mark.Survivors)
		mark.Survivors = append(mark.Survivors, earlier...)
		f.keptSurvivors += len(earlier)
	} else {
		f.profile.Lacks.Survivors = true
	}
	process.Marks = append(process.Marks, mark)
	return f.allowance.spend(1, recordCost+len(name))
}
