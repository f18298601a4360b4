package daemon

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"nativehook/writer"
)

// An output is a writer and the lock that its processes take turns with.
type output struct {
	sync.Mutex
	writer.Output
	path string
	file *writer.File
}

func (s *Session) openOutput(path string) (*output, error) {
	file, err := writer.Create(path)
	if err != nil {
		return nil, err
	}
	out := &output{path: path, file: file}
	var sink writer.Sink
	switch s.options.Format {
	case "text":
		out.Output = writer.NewText(file)
		return out, nil
	case "textproto":
		sink = writer.NewTextproto(file)
	default:
		sink, err = writer.NewContainer(file, s.options.Config.ClockID())
	}
	if err == nil {
		out.Output, err = s.newTrace(sink)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	out.Output = writer.WithMatching(out.Output, s.config)
	return out, nil
}

func (s *Session) newTrace(sink writer.Sink) (*writer.Trace, error) {
	return writer.NewTrace(sink, writer.TraceOptions{Config: s.config, Version: s.options.Version, Start: s.start})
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
	extension := filepath.Ext(s.first.path)
	stem := fmt.Sprintf("%s.%d", strings.TrimSuffix(s.first.path, extension), p.pid)
	path := stem + extension
	for n, taken := 2, s.Paths(); slices.Contains(taken, path); n++ { // after an exec
		path = fmt.Sprintf("%s-%d%s", stem, n, extension)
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
