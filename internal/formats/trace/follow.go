package trace

import (
	"os"
	"slices"
	"sync"
	"time"

	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
)

const (
	// A follower runs inside the recorder, so it keeps less history than a report does, and none for a reader who has left.
	followedChanges = 250_000
	forgetAfter     = 5 * time.Minute
)

// A Follower reads growing traces of our own again and again, and each time only what is new.
// The previews stay in its timeline, which so has more detail than the files'. Its zero value is ready.
type Follower struct {
	mutex  sync.Mutex
	own    *ownReader // nil until the first Read
	files  []*ownFile
	forget *time.Timer
}

// Read is the function Read for a running recording with no window. The profile is valid until the next call.
func (f *Follower) Read(paths []string, previews []*pb.Preview) (*profile.Profile, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.forget == nil {
		f.forget = time.AfterFunc(forgetAfter, func() {
			f.mutex.Lock()
			defer f.mutex.Unlock()
			f.own, f.files = nil, nil
		})
	}
	f.forget.Reset(forgetAfter)

	canFollow, err := f.findFiles(paths)
	if canFollow {
		err = f.readOn(previews)
	}
	if canFollow && err == nil {
		return f.present(), nil
	}
	f.own, f.files = nil, nil
	if err != nil {
		return nil, err
	}
	return Read(paths, Options{Running: true, Previews: previews})
}

// ReadFinished is Read for files that have been closed.
func (f *Follower) ReadFinished(paths []string) (*profile.Profile, error) {
	p, err := f.Read(paths, nil)
	if err != nil {
		return nil, err
	}
	p.Running = false
	return p, nil
}

// findFiles learns how long each file is now. It starts afresh if one has gone or was replaced.
func (f *Follower) findFiles(paths []string) (canFollow bool, err error) {
	for _, known := range f.files {
		info, err := os.Stat(known.path)
		if err != nil || !slices.Contains(paths, known.path) || !os.SameFile(info, known.info) || info.Size() < known.size {
			f.own, f.files = nil, nil
			break
		}
		known.info, known.size = info, info.Size()
	}
	if f.own == nil {
		f.own = newOwnReader(&reader{Options: Options{Running: true}, profile: profile.New(), allowance: new(allowance)})
		f.own.profile.Running = true
		f.own.timekeeper.MostChanges = followedChanges
	}
	for _, path := range paths {
		if slices.ContainsFunc(f.files, func(known *ownFile) bool { return known.path == path }) {
			continue
		}
		source, err := inspect(path)
		if err != nil || source.packed || source.recording == nil { // a compressed file cannot be entered in the middle
			return false, err
		}
		source.followed, source.verified = true, true // it has no hash yet
		f.files = append(f.files, f.own.open(source))
		f.own.describe(source)
	}
	return true, nil
}

func (f *Follower) readOn(previews []*pb.Preview) error {
	var sources []*file
	f.own.total = 0
	for _, known := range f.files {
		sources = append(sources, known.file)
		f.own.total += known.size
	}
	f.own.allowance.total = newAllowance(sources).total
	f.own.Previews = previews
	for _, known := range f.files {
		for _, process := range known.processes {
			if process.part == known.recording.Part {
				known.givePreviews(process)
			}
		}
		if err := known.readToEnd(); err != nil {
			return err
		}
	}
	return nil
}

// present does the last steps of a reading to a copy, so that the reading itself can go on.
func (f *Follower) present() *profile.Profile {
	r := *f.own.reader
	r.profile = r.profile.Copy()
	own := newOwnReader(&r)
	own.elsewhere = f.own.elsewhere
	for _, known := range f.files {
		counted := *known
		counted.ownReader = own
		counted.countProcesses()
	}
	own.listMissing()
	own.reaped = f.own.reaped
	own.applyReaped()
	for _, open := range r.books {
		b := *open
		b.reader, b.Process = &r, r.profile.Processes[b.index]
		b.close()
	}
	r.profile.CountUnchecked()
	r.profile.MeasureGrowth()
	foldForAnswer(r.profile)
	return r.profile
}
