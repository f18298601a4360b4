package output

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"nativehook/writer"
)

// Runs name the files of an app that is recorded each time it starts, and bound the room that they take.
//
// A run is written to NAME.DATE-TIME-PID.htrace, and old files are removed. In a directory that
// allows no listing or no removing, as a device's does, runs take turns with the fixed names
// NAME.run1.htrace and so on, and old files are emptied.
type Runs struct {
	Path     string // NAME.htrace
	MaxFiles int    // how many files of finished runs are kept; 0 is all
	// InUse reports whether a session is writing the run that starts with this file.
	InUse func(first string) bool
}

// maxTurns bounds the fixed names, and so how many processes of one app can be recorded at once.
const maxTurns = 64

// A runFile is one part of a run.
type runFile struct {
	path, first string
	written     time.Time
	isEmpty     bool
}

// Next returns the path for a new run, and whether that is one of the fixed names.
func (r Runs) Next(pid int) (path string, isFixed bool, err error) {
	if canTidy(filepath.Dir(r.Path)) {
		return withSuffix(r.Path, fmt.Sprintf(".%s-%d", time.Now().Format("20060102-150405"), pid)), false, nil
	}
	path, err = r.nextTurn()
	return path, true, err
}

// canTidy reports whether files in a directory can be listed and removed.
func canTidy(dir string) bool {
	listing, err := os.Open(dir)
	if err != nil {
		return errors.Is(err, os.ErrNotExist) // then the recording fails, and says why
	}
	_ = listing.Close()
	// Only trying tells. If it fails, this one empty file stays.
	probe := filepath.Join(dir, ".nativehook-probe")
	_ = empty(probe)
	err = os.Remove(probe)
	return err == nil || errors.Is(err, os.ErrNotExist)
}

// nextTurn empties and returns the fixed name whose run is the oldest, or one that has none.
func (r Runs) nextTurn() (string, error) {
	var oldest []runFile
	for turn := 1; turn <= maxTurns; turn++ {
		first := r.turnPath(turn)
		if r.InUse(first) {
			continue
		}
		files := partsOnDisk(first)
		if !slices.ContainsFunc(files, func(f runFile) bool { return !f.isEmpty }) {
			return first, nil
		}
		if oldest == nil || files[0].written.Before(oldest[0].written) {
			oldest = files
		}
	}
	if oldest == nil {
		return "", fmt.Errorf("%d runs of %s are being recorded already", maxTurns, r.Path)
	}
	for _, file := range oldest {
		if err := empty(file.path); err != nil {
			return "", err
		}
	}
	return oldest[0].first, nil
}

func (r Runs) turnPath(turn int) string { return withSuffix(r.Path, fmt.Sprintf(".run%d", turn)) }

// partsOnDisk looks a run's parts up by name. Where nothing is removed, their numbers have no gaps.
func partsOnDisk(first string) []runFile {
	var files []runFile
	for number := 1; ; number++ {
		path := partPath(first, number)
		info, err := os.Lstat(path)
		if err != nil {
			return files
		}
		files = append(files, runFile{path, first, info.ModTime(), info.Size() == 0})
	}
}

// Prune keeps the newest MaxFiles files of the finished runs.
func (r Runs) Prune() error {
	if r.MaxFiles == 0 {
		return nil
	}
	files := slices.DeleteFunc(r.files(), func(f runFile) bool { return f.isEmpty || r.InUse(f.first) })
	slices.SortFunc(files, func(a, b runFile) int { return cmp.Or(b.written.Compare(a.written), cmp.Compare(b.path, a.path)) })
	var errs []error
	for _, file := range files[min(len(files), r.MaxFiles):] {
		if os.Remove(file.path) != nil {
			errs = append(errs, empty(file.path))
		}
	}
	return errors.Join(errs...)
}

// files returns the parts of all runs, under both kinds of name.
func (r Runs) files() []runFile {
	var files []runFile
	for turn := 1; turn <= maxTurns; turn++ {
		files = append(files, partsOnDisk(r.turnPath(turn))...)
	}
	dir, base := filepath.Split(r.Path)
	extension := filepath.Ext(base)
	stem := regexp.QuoteMeta(strings.TrimSuffix(base, extension))
	ofRun := regexp.MustCompile(`^(` + stem + `\.\d{8}-\d{6}-\d+)(\.part\d+)?` + regexp.QuoteMeta(extension) + `$`)
	entries, _ := os.ReadDir(dir) // where that is refused, no run has such a name
	for _, entry := range entries {
		run := ofRun.FindStringSubmatch(entry.Name())
		if run == nil {
			continue
		}
		if info, err := entry.Info(); err == nil {
			files = append(files, runFile{filepath.Join(dir, entry.Name()), filepath.Join(dir, run[1]+extension), info.ModTime(), false})
		}
	}
	return files
}

// empty leaves a file with no bytes at a path. Like a recording, it refuses links and other users' files.
func empty(path string) error {
	file, err := writer.CreateFor(path, func(action func() error) error { return action() })
	if err != nil {
		return err
	}
	return errors.Join(file.Publish(), file.Close())
}
