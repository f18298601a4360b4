// Package output keeps the files of one session: which process is written where, and
// how a large recording goes on in parts.
package output

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/internal/formats/pb"
	"nativehook/writer"
)

// Options say where a session's recording goes.
type Options struct {
	Config  *configs.Config // resolved
	Format  configs.OutputFormat
	Version string // of nativehook
	// Owner, unless nil, is the service's caller, with whose rights the files are made.
	Owner *access.Identity
	// Sink, unless nil, takes the trace in place of a file.
	Sink writer.Sink
	// File, unless nil, is a caller's open file, which takes the trace in place of Config.Output.
	File *os.File
	// StatisticsPath, unless empty, is where the allocator's statistics go.
	StatisticsPath string
}

// Files are all the outputs of one session. Any goroutine may use them.
type Files struct {
	// First takes the first process, and the others too unless each needs a file of its own.
	First *Output

	options Options
	start   int64 // on the clock of the events

	mutex      sync.Mutex
	paths      []string
	unrecorded []*pb.Unrecorded
}

// An Output is a writer, and the lock that its processes take turns with.
type Output struct {
	sync.Mutex
	writer.Output
	Trace *writer.Trace // nil for text

	path string
	file *writer.File // nil with a Sink
}

// Open opens the first output, which leaves an older file alone until Publish.
func Open(options Options) (*Files, error) {
	f := &Files{options: options, start: writer.Now(options.Config.ClockID())}
	var err error
	switch {
	case options.Sink != nil:
		f.First, err = f.traceTo(options.Sink, writer.Parts{})
	case options.File != nil:
		f.First, err = f.adopt(options.File)
	default:
		f.First, err = f.open(options.Config.Output)
	}
	return f, err
}

func (f *Files) open(path string) (*Output, error) {
	file, err := f.create(path)
	if err != nil {
		return nil, err
	}
	return f.outputOn(file, path)
}

// adopt returns an output that has no path.
func (f *Files) adopt(open *os.File) (*Output, error) {
	file, err := writer.Adopt(open)
	if err != nil {
		return nil, err
	}
	return f.outputOn(file, "")
}

func (f *Files) outputOn(file *writer.File, path string) (*Output, error) {
	out, err := f.writeTo(file, path)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	out.path, out.file = path, file
	return out, nil
}

func (f *Files) writeTo(file *writer.File, path string) (*Output, error) {
	isText := f.options.Format == configs.Text
	if f.options.Config.MaxFileBytes != 0 && (isText || file.IsStream()) {
		return nil, fmt.Errorf("cannot write %s in parts: max_file_size needs a regular file, and htrace or textproto", path)
	}
	if isText {
		return &Output{Output: writer.NewText(file)}, nil
	}
	sink, err := f.newSink(file)
	if err != nil {
		return nil, err
	}
	return f.traceTo(sink, f.partsOf(path))
}

func (f *Files) newSink(file *writer.File) (writer.Sink, error) {
	clock := f.options.Config.ClockID()
	switch f.options.Format {
	case configs.Textproto:
		return writer.NewTextproto(file), nil
	case configs.CompressedTrace:
		return writer.NewZlibContainer(file, clock)
	}
	return writer.NewContainer(file, clock)
}

func (f *Files) traceTo(sink writer.Sink, parts writer.Parts) (*Output, error) {
	config := f.options.Config.Hook
	trace, err := writer.NewTrace(sink, writer.TraceOptions{Config: config, Version: f.options.Version, Start: f.start, Parts: parts})
	return &Output{Output: writer.WithMatching(trace, config), Trace: trace}, err
}

// Publish gives an output's file its name.
func (f *Files) Publish(out *Output) error {
	if out.file == nil {
		return nil
	}
	out.Lock()
	err := out.file.Publish()
	out.Unlock()
	if err == nil && out.path != "" {
		f.addPath(out.path)
	}
	return err
}

func (f *Files) addPath(path string) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.paths = append(f.paths, path)
}

// Paths returns the files that have been written so far, and are still there.
func (f *Files) Paths() []string {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return slices.Clone(f.paths)
}

// ForLaterProcess returns where a process after the first is written. The caller closes it, unless it is First.
func (f *Files) ForLaterProcess(pid int, name string) (*Output, error) {
	if !f.needsFileForEachProcess() {
		return f.First, nil
	}
	path := withSuffix(f.First.path, fmt.Sprintf(".%d", pid))
	taken := f.Paths()
	for number := 2; slices.Contains(taken, path); number++ { // the pid has had an exec
		path = withSuffix(f.First.path, fmt.Sprintf(".%d-%d", pid, number))
	}
	out, err := f.open(path)
	if err != nil {
		return nil, err
	}
	if err := f.Publish(out); err != nil {
		return nil, errors.Join(err, out.Close())
	}
	f.First.Lock()
	defer f.First.Unlock()
	f.First.Note(fmt.Sprintf("process %d (%s) is in a file of its own, %s", pid, name, filepath.Base(path)))
	return out, nil
}

// ListUnrecorded says in the trace that a process ran unseen.
func (f *Files) ListUnrecorded(process *pb.Unrecorded) {
	f.mutex.Lock()
	f.unrecorded = append(f.unrecorded, process)
	f.mutex.Unlock()
	if f.First.Trace == nil { // text has no place for it
		return
	}
	f.First.Lock()
	defer f.First.Unlock()
	f.First.Trace.Unrecorded(process)
}

// ListReaped says in the trace how a process ended.
func (f *Files) ListReaped(process *pb.Reaped) {
	if f.First.Trace == nil {
		return
	}
	f.First.Lock()
	defer f.First.Unlock()
	f.First.Trace.Reaped(process)
}

// Unrecorded returns the processes that have been listed so far.
func (f *Files) Unrecorded() []*pb.Unrecorded {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return slices.Clone(f.unrecorded)
}

// needsFileForEachProcess is true of a trace of events, since SmartPerf pairs those by address alone.
func (f *Files) needsFileForEachProcess() bool {
	isForSmartPerf := f.options.Format.IsTrace()
	return f.isRegularFile() && isForSmartPerf && f.First.WantsChanges()
}

func (f *Files) isRegularFile() bool { return f.First.path != "" && !f.First.file.IsStream() }

// CanBeRead reports whether a report can be made from Paths.
func (f *Files) CanBeRead() bool {
	isGone := func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || info.Size() == 0
	}
	return !slices.ContainsFunc(f.Paths(), isGone) && f.isRegularFile() && f.options.Format.IsTrace()
}
