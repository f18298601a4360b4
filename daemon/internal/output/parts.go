package output

import (
	"errors"
	"fmt"
	"slices"

	"nativehook/writer"
)

// A rotation continues one output in NAME.part2.htrace and so on, as max_file_size says,
// and keeps at most max_files of them.
type rotation struct {
	files *Files
	first string
	named int      // how many names have been used
	kept  []string // oldest first
}

func (f *Files) partsOf(first string) writer.Parts {
	r := &rotation{files: f, first: first, named: 1, kept: []string{first}}
	return writer.Parts{Bytes: f.options.Config.MaxFileBytes, Next: r.next}
}

// partPath returns the name of a part. They count from 1.
func partPath(first string, number int) string {
	if number == 1 {
		return first
	}
	return withSuffix(first, fmt.Sprintf(".part%d", number))
}

func (r *rotation) next() (writer.Sink, error) {
	path := r.nextPath()
	file, err := r.files.create(path)
	if err != nil {
		return nil, err
	}
	sink, err := r.files.newSink(file)
	if err == nil {
		err = file.Publish()
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	r.kept = append(r.kept, path)
	r.files.addPath(path)
	return sink, nil
}

// nextPath makes room for one more part. Where the oldest cannot be removed, its name is
// used again; each part holds its own number, so a reader still finds their order.
func (r *rotation) nextPath() string {
	limit := r.files.options.Config.MaxFiles
	if limit > 0 && len(r.kept) >= limit {
		oldest := r.kept[0]
		r.kept = r.kept[1:]
		r.files.dropPath(oldest)
		if !r.files.remove(oldest) {
			return oldest
		}
	}
	r.named++
	return partPath(r.first, r.named)
}

func (f *Files) dropPath(path string) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.paths = slices.DeleteFunc(f.paths, func(p string) bool { return p == path })
}
