package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"nativehook/writer"
)

// An output is a writer and the lock that its processes take turns with.
type output struct {
	sync.Mutex
	writer.Output
	path  string
	file  *writer.File
	trace *writer.Trace // nil for text
}

// DefaultOutput names a file after its target.
func DefaultOutput(target string, pid int, format string) string {
	return fmt.Sprintf("%s.%d%s", filepath.Base(target), pid, extensionOf(format))
}

func extensionOf(format string) string {
	return cmp.Or(map[string]string{"text": ".txt", "textproto": ".textproto"}[format], ".htrace")
}

// create opens one of the session's files, with its owner's rights.
func (s *Session) create(path string) (*writer.File, error) {
	if owner := s.options.owner; owner != nil {
		return writer.CreateFor(path, owner.do)
	}
	return writer.Create(path)
}

// remove deletes one of the session's files, which the user may have taken away already.
func (s *Session) remove(path string) {
	_ = cmp.Or(s.options.owner, &identity{}).do(func() error { return os.Remove(path) })
}

func (s *Session) openOutput(path string) (*output, error) {
	if sink := s.options.sink; sink != nil {
		trace, err := s.newTrace(sink, writer.Parts{})
		return &output{Output: writer.WithMatching(trace, s.config), trace: trace}, err
	}
	file, err := s.create(path)
	if err != nil {
		return nil, err
	}
	if s.options.Config.MaxFileBytes != 0 && (file.IsStream() || s.options.Format == "text") {
		return nil, errors.Join(fmt.Errorf("cannot write %s in parts: max_file_size needs a regular file, and htrace or textproto", path), file.Close())
	}
	out := &output{path: path, file: file}
	if s.options.Format == "text" {
		out.Output = writer.NewText(file)
		return out, nil
	}
	sink, err := s.newSink(file)
	if err == nil {
		out.trace, err = s.newTrace(sink, s.parts(path))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	out.Output = writer.WithMatching(out.trace, s.config)
	return out, nil
}

func (s *Session) newSink(file *writer.File) (writer.Sink, error) {
	switch s.options.Format {
	case "textproto":
		return writer.NewTextproto(file), nil
	case "htrace-zlib":
		return writer.NewZlibContainer(file, s.options.Config.ClockID())
	}
	return writer.NewContainer(file, s.options.Config.ClockID())
}

func (s *Session) newTrace(sink writer.Sink, parts writer.Parts) (*writer.Trace, error) {
	return writer.NewTrace(sink, writer.TraceOptions{Config: s.config, Version: s.options.Version, Start: s.start, Parts: parts})
}

func (s *Session) publish(out *output) error {
	if out.file == nil {
		return nil
	}
	out.Lock()
	err := out.file.Publish()
	out.Unlock()
	if err == nil {
		s.mutex.Lock()
		s.paths = append(s.paths, out.path)
		s.mutex.Unlock()
	}
	return err
}

// outputFor returns where a process after the first is written. SmartPerf pairs
// events by address alone, so in a trace of events each process has its own file.
func (s *Session) outputFor(p *process) (*output, error) {
	if s.first.file == nil || s.first.file.IsStream() || !s.first.WantsChanges() || s.options.Format == "text" || s.options.Format == "textproto" {
		return s.first, nil
	}
	path := withSuffix(s.first.path, fmt.Sprintf(".%d", p.pid))
	for n, taken := 2, s.Paths(); slices.Contains(taken, path); n++ { // after an exec
		path = withSuffix(s.first.path, fmt.Sprintf(".%d-%d", p.pid, n))
	}
	out, err := s.openOutput(path)
	if err != nil {
		return nil, err
	}
	if err := s.publish(out); err != nil {
		return nil, errors.Join(err, out.Close())
	}
	s.first.Lock()
	defer s.first.Unlock()
	s.first.Note(fmt.Sprintf("process %d (%s) is in a file of its own, %s", p.pid, p.view.Info.Name, filepath.Base(path)))
	return out, nil
}
