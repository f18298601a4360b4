// Package trace reads .htrace files, ours and the stock daemon's, into a profile.
//
// Our own files hold all that a report needs in their extension, so their events are
// skipped. Stock events are replayed through package stats, and so are ours for an
// exact time window. Memory grows with stacks and live blocks, never with events.
package trace

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"nativehook/internal/coverage"
	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
)

// ErrWindow is wrapped by the error for a window that lies after the recording.
var ErrWindow = errors.New("the window")

// Options say what to read.
type Options struct {
	From, To time.Duration // since the recording began; a To of 0 is its end
	// FromMark and ToMark, if set, take the places of From and To.
	FromMark, ToMark string
	// Running says that the files are still being written. Previews bring them up to the present.
	Running  bool
	Previews []*pb.Preview
	Progress func(done, total int64) // optional; in bytes
	// AddressOf, if set, turns an offset in a file into an ELF address, for a library whose symbols an offline trace lacks.
	AddressOf func(path string, offset uint64) uint64
}

func (o Options) windowed() bool { return o.From > 0 || o.To > 0 }
func (o Options) byMarks() bool  { return o.FromMark != "" || o.ToMark != "" }

type reader struct {
	Options
	profile       *profile.Profile
	allowance     *allowance
	books         []*book // one for each process of the profile that has not been folded
	booksOpened   uint32
	live          []int64              // for each site of the profile
	windows       map[processID]window // of the processes that have FromMark or ToMark
	timekeeper    profile.Timekeeper
	end           time.Duration // the latest time seen, inside the window or not
	rotated       bool          // some file is not the first of its recording
	endsAtPeak    bool          // ToMark stands for the largest census
	keptSurvivors int           // for the marks
	replayed      int           // how many processes
	done, total   int64
}

// Read reads the files as one profile. The rotated parts of a recording continue each
// other; all else adds processes.
func Read(paths []string, options Options) (*profile.Profile, error) {
	r := &reader{Options: options, profile: profile.New()}
	if r.byMarks() {
		if err := r.findMarks(paths); err != nil {
			return nil, err
		}
	}
	r.profile.From, r.profile.Running = r.From, r.Running
	files, err := r.inspectAll(paths)
	if err != nil {
		return nil, err
	}
	r.allowance = newAllowance(files)
	own, stock := newOwnReader(r), newStockReader(r)
	defer stock.close()
	for _, f := range files {
		switch {
		case f.recording == nil:
			err = stock.read(f, nil)
		case r.replays(f):
			err = own.replay(f, stock)
		default:
			_, err = own.read(f)
		}
		if err != nil {
			return nil, err
		}
		r.describe(f)
	}
	stock.finish()
	if !r.Running {
		r.noteCutFiles(files)
	}
	own.listMissing()
	own.applyReaped()
	r.noteSeveralRecordings(files)
	if r.From > 0 && r.From >= r.end {
		return nil, fmt.Errorf("%w starts at %v, but the recording ends at %v", ErrWindow, r.From, r.end.Round(time.Microsecond))
	}
	for _, b := range r.books {
		b.close()
	}
	r.profile.CountUnchecked()
	r.profile.MeasureGrowth()
	return r.profile, nil
}

func (r *reader) inspectAll(paths []string) ([]*file, error) {
	var files []*file
	for _, path := range paths {
		f, err := inspect(path)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(files, func(other *file) bool { return os.SameFile(f.info, other.info) }) {
			return nil, fmt.Errorf("%s is given twice", path)
		}
		f.verified = r.Running // it has no hash yet
		files = append(files, f)
		r.rotated = r.rotated || f.recording.GetPart() > 0
	}
	for _, f := range files {
		passes := int64(1)
		if f.recording == nil {
			passes = 2
		} else if r.replays(f) {
			passes = 3
		}
		r.total += passes * f.size
	}
	// A shell sorts part 10 before part 2.
	slices.SortStableFunc(files, func(a, b *file) int { return cmp.Compare(a.recording.GetPart(), b.recording.GetPart()) })
	return files, nil
}

// replays reports whether one of our own files is read by its events. A rotated part cannot
// be, since it lacks the frees of earlier parts' blocks.
func (r *reader) replays(f *file) bool {
	return r.windowed() && !r.byMarks() && f.recording.GetEveryEvent() && !r.rotated
}

func (r *reader) advance(bytes int64) {
	r.done += bytes
	if r.Progress != nil {
		r.Progress(r.done, r.total)
	}
}

func (r *reader) noteCutFiles(files []*file) {
	cut := slices.DeleteFunc(slices.Clone(files), func(f *file) bool { return !f.cut })
	if len(cut) == 0 {
		return
	}
	subject := cut[0].path
	if len(cut) > 1 {
		subject += fmt.Sprintf(", like %d more of the files,", len(cut)-1)
	}
	r.profile.Incomplete = true
	r.profile.Notef("%s is cut or still being written; it was read up to its last whole record, and blocks live at that point count as leaked", subject)
}

// noteSeveralRecordings is for a pattern that also takes in what an earlier run to the same name has left.
func (r *reader) noteSeveralRecordings(files []*file) {
	first := map[uint64]string{} // of each recording, by its start
	var paths []string
	for i, f := range files {
		start := cmp.Or(f.recording.GetStartNs(), uint64(i))
		if first[start] == "" {
			first[start] = f.path
			paths = append(paths, f.path)
		}
	}
	if len(paths) > 1 && !r.Running {
		r.profile.Notef("the files are from %d recordings, which are added up: %s is from another than %s", len(paths), paths[1], paths[0])
	}
}

// describe notes what a file's settings mean for the numbers.
func (r *reader) describe(f *file) {
	p := r.profile
	if interval := max(uint64(f.config.GetSampleInterval()), f.recording.GetSampleInterval()); interval > 1 {
		p.Estimated = true
		p.Notef("all figures are estimates, scaled up from one sample for every %d bytes allocated", interval)
		p.Lacks.Temporaries = "sampling hides which blocks were temporary; record with sample_interval = 0"
	}
	for _, reason := range coverage.OfConfig(f.config).Reasons(coverage.SomeBlocks) {
		p.Notef("%s", reason)
	}
}

// site returns the index of a site in the profile.
func (r *reader) site(key profile.SiteKey) uint32 {
	id := r.profile.Site(key)
	if int(id) == len(r.live) {
		r.live = append(r.live, 0)
	}
	return id
}

// memoryType reads a RecordStatisticsEvent.MemoryType. Those that 6.1 adds are resources
// that the program traces, and are told apart by a tag.
func memoryType(number uint64, tag string) (profile.Type, string) {
	if number > uint64(profile.Traced) {
		return profile.Traced, cmp.Or(tag, nameIn(statisticsNames, number-uint64(profile.Traced)-1))
	}
	return profile.Type(number), tag
}
