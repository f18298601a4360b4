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
		w := window{from: r.From, to: r.To}
		if mark := process.MarkNamed(r.FromMark); mark != nil {
			w.from, w.firstMark = mark.Time, mark.Number
		}
		if mark := process.MarkNamed(r.ToMark); mark != nil {
			w.to = mark.Time
		}
		if w.to == 0 {
			w.to = r.timeOfPreview(process)
		}
		r.windows[idOf(process)] = w
	}
	r.profile.Notef("between marks, leaked bytes are the blocks that were allocated in the window and were live at its end; " +
		"the peak, the timeline and the threads' figures count each net rise")
	return nil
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
	if process.stage != inside {
		return nil
	}
	survivors, err := f.readSurvivors(process, m.Survivors)
	if err != nil {
		return err
	}
	process.Survivors = survivors
	name := m.Mark.GetName()
	if len(name) == 0 {
		return nil
	}
	if len(process.Marks) == maxMarks || len(name) > longestMarkName {
		return fmt.Errorf("a process has more than %d marks, or a name of more than %d bytes", maxMarks, longestMarkName)
	}
	mark := profile.Mark{Name: string(name), Number: m.Mark.Number, Time: process.moment.Time}
	mark.Survivors = append(mark.Survivors, survivors...)
	process.Marks = append(process.Marks, mark)
	return f.allowance.spend(1, recordCost+len(name))
}

// readSurvivors returns nil only for no message.
func (f *ownFile) readSurvivors(process *ownProcess, m *pb.Survivors) ([]profile.Survivor, error) {
	if m == nil {
		return nil, nil
	}
	if n := len(m.Site); len(m.AfterMark) != n || len(m.Allocations) != n || len(m.Bytes) != n {
		return nil, fmt.Errorf("survivors: %w", errUnequalLists)
	}
	if err := f.allowance.spend(len(m.Site), survivorCost); err != nil {
		return nil, err
	}
	survivors := make([]profile.Survivor, len(m.Site))
	for i, site := range m.Site {
		account, err := f.account(process, uint64(site))
		if err != nil {
			return nil, err
		}
		survivors[i] = profile.Survivor{
			Site: process.accounts[account].site, AfterMark: m.AfterMark[i], Allocations: int64(m.Allocations[i]), Bytes: int64(m.Bytes[i]),
		}
	}
	return survivors, nil
}

// countSurvivors replaces each site's net rise by what was really allocated in the window and is still live.
func (b *book) countSurvivors() {
	beganInside := len(b.bases) == 0
	reachedWindow := len(b.Timeline) > 0
	if !b.derived || !b.byMarks() || beganInside || !reachedWindow {
		return
	}
	if b.window.firstMark == 0 || b.Survivors == nil {
		b.profile.Notef("process %d (%s) lacks a mark at one end of the window, so there it is rounded to whole intervals, "+
			"and leaked bytes are each stack's net rise", b.PID, b.Name)
		return
	}
	addLeak := func(site *profile.Site, allocations, bytes int64) {
		leak := profile.Counters{LeakedAllocations: allocations, LeakedBytes: bytes}
		site.Add(leak)
		b.Totals[site.Type.Ledger()].Add(leak)
	}
	for _, a := range b.accounts {
		site := &b.profile.Sites[a.site]
		addLeak(site, -site.LeakedAllocations, -site.LeakedBytes)
	}
	for _, survivor := range b.Survivors {
		if survivor.AfterMark >= b.window.firstMark {
			addLeak(&b.profile.Sites[survivor.Site], survivor.Allocations, survivor.Bytes)
		}
	}
	for ledger := range profile.Ledgers {
		if b.Totals[ledger].LeakedBytes > b.Totals[ledger].PeakBytes {
			b.movePeakToEnd(ledger)
		}
	}
}

func (b *book) movePeakToEnd(ledger profile.Ledger) {
	move := func(c *profile.Counters) { c.PeakAllocations, c.PeakBytes = c.LeakedAllocations, c.LeakedBytes }
	move(&b.Totals[ledger])
	for _, a := range b.accounts {
		if a.ledger == ledger {
			move(&b.profile.Sites[a.site].Counters)
		}
	}
}
