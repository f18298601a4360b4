package daemon

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"nativehook/writer"
)

// withSuffix puts a suffix before a path's extension.
func withSuffix(path, suffix string) string {
	extension := filepath.Ext(path)
	return strings.TrimSuffix(path, extension) + suffix + extension
}

// parts continues an output in NAME.part2.htrace and so on, as max_file_size says, and
// removes the oldest files beyond max_files.
func (s *Session) parts(first string) writer.Parts {
	config, kept, number := s.options.Config, []string{first}, 1
	return writer.Parts{Bytes: config.MaxFileBytes, Next: func() (writer.Sink, error) {
		number++
		path := withSuffix(first, fmt.Sprintf(".part%d", number))
		file, err := s.create(path)
		if err != nil {
			return nil, err
		}
		sink, err := s.newSink(file)
		if err == nil {
			err = file.Publish()
		}
		if err != nil {
			return nil, errors.Join(err, file.Close())
		}
		s.mutex.Lock()
		defer s.mutex.Unlock()
		kept, s.paths = append(kept, path), append(s.paths, path)
		if oldest := kept[0]; config.MaxFiles > 0 && len(kept) > config.MaxFiles {
			kept, s.paths = kept[1:], slices.DeleteFunc(s.paths, func(p string) bool { return p == oldest })
			s.remove(oldest)
		}
		return sink, nil
	}}
}
