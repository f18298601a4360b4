package output

import (
	"errors"
	"fmt"
	"slices"

	"nativehook/writer"
)

// A rotation continues one output in NAME.part2.htrace and so on, as max_file_size says,
// and removes the oldest files beyond max_files.
type rotation struct {
	files  *Files
	first  string
	number int      // of the latest part, from 1
	kept   []string // oldest first
}

func (f *Files) partsOf(first string) writer.Parts {
	r := &rotation{files: f, first: first, number: 1, kept: []string{first}}
	return writer.Parts{Bytes: f.options.Config.MaxFileBytes, Next: r.next}
}

func (r *rotation) next() (writer.Sink, error) {
	r.number++
	path := WithSuffix(r.first, fmt.Sprintf(".part%d", r.number))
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
	if limit := r.files.options.Config.MaxFiles; limit > 0 && len(r.kept) > limit {
		r.files.discard(r.kept[0])
		r.kept = r.kept[1:]
	}
	return sink, nil
}

// discard removes a part.
func (f *Files) discard(path string) {
	f.mutex.Lock()
	f.paths = slices.DeleteFunc(f.paths, func(p string) bool { return p == path })
	f.mutex.Unlock()
	f.remove(path)
}
