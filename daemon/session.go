// Package daemon runs recordings: one by itself as a Session, or many for the callers of
// a Service or for hiprofilerd's plugin.
//
// A Session is one recording with one config. Each of its processes has a goroutine that
// runs a loop of package record. They share only the cache of binaries and the output.
package daemon

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/endings"
	"nativehook/daemon/internal/family"
	"nativehook/daemon/internal/gate"
	"nativehook/daemon/internal/marks"
	"nativehook/daemon/internal/output"
	"nativehook/daemon/internal/record"
	"nativehook/daemon/internal/scripts"
	"nativehook/internal/allocators"
	"nativehook/internal/formats/pb"
	"nativehook/internal/frames"
	"nativehook/writer"
)

// Options say what a Session records and where it goes.
type Options struct {
	Config *configs.Config // resolved, with Output and Duration
	Format configs.OutputFormat
	// WideningIntervals starts with intervals of milliseconds and widens them as a
	// process ages, whatever statistics_interval says.
	WideningIntervals bool
	Expand            bool // complete cut stacks from the thread's earlier ones
	CheckWalks        bool // compare each of the native client's walks with the full unwinder
	LeakCheck         bool
	InspectAt         uint64 // with LeakCheck: also check a process when its resident size first passes this
	InApp             bool   // on a HookSocket, use our own client and not the stock one
	Version           string
	// Warn hears of each problem that does not end the session. It is called from any goroutine.
	Warn func(message string)

	owner *access.Identity // the service's caller, whose rights bound the targets and the files
	sink  writer.Sink      // takes the trace in place of a file

	file *os.File // or this open file of the caller's does

	statisticsPath string       // for dump_nmd, if not the usual one
	report         *reportOrder // in place of dump_nmd's
}

// A Session is one recording.
type Session struct {
	options Options
	config  *pb.NativeHookConfig
	began   time.Time
	marks   marks.Tree
	endings *endings.Ledger
	files   *output.Files
	shared  record.Options // by its loops
	working *gate.Gate     // a loop is inside unless it waits for its client

	// With our own client.
	allocators *allocators.Finder
	scripts    scripts.Session
	family     *family.Watcher
	children   *nativeListener // of attached processes
	treeEnded  atomic.Bool     // no launched process is left

	mutex     sync.Mutex
	served    []*served // in order of arrival
	running   map[*running]bool
	attached  []access.Process
	failure   error
	stopping  chan struct{}
	processes sync.WaitGroup
}

// DefaultOutput names a file after its target.
func DefaultOutput(target string, pid int, format configs.OutputFormat) string {
	return fmt.Sprintf("%s.%d%s", filepath.Base(target), pid, format.Extension())
}

// NewSession opens the output, which leaves an older file of that name alone until Begin.
func NewSession(options Options) (*Session, error) {
	began := time.Now()
	files, err := output.Open(output.Options{
		Config:         options.Config,
		Format:         options.Format,
		Version:        options.Version,
		Owner:          options.owner,
		Sink:           options.sink,
		File:           options.file,
		StatisticsPath: options.statisticsPath,
	})
	if err != nil {
		return nil, err
	}
	s := &Session{options: options, config: options.Config.Hook, files: files, running: map[*running]bool{}, stopping: make(chan struct{})}
	s.began = began
	s.endings = endings.NewLedger(files.ListReaped)
	s.working = gate.New()
	s.allocators = allocators.NewFinder(options.Config.Allocators, options.LeakCheck)
	s.shared = record.Options{
		Files:             files,
		Binaries:          &frames.Binaries{Warn: s.warn},
		WideningIntervals: options.WideningIntervals,
		Expand:            options.Expand,
	}
	return s, nil
}

// Begin says that recording has started: the output takes its name, and the duration runs.
func (s *Session) Begin() error {
	if duration := s.options.Config.Duration; duration > 0 {
		go s.stopAfter(duration)
	}
	return s.files.Publish(s.files.First)
}

func (s *Session) stopAfter(duration time.Duration) {
	select {
	case <-time.After(duration):
		s.Stop()
	case <-s.stopping:
	}
}

// Stop asks every process to stop logging, and admits no more. It does not wait.
func (s *Session) Stop() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.isStopping() {
		return
	}
	if s.family != nil {
		s.family.Stop()
	}
	close(s.stopping)
	for process := range s.running {
		process.loop.Stop()
	}
}

// Stopping is closed when the session is told to stop, its duration is over, or its output fails.
func (s *Session) Stopping() <-chan struct{} { return s.stopping }

func (s *Session) isStopping() bool {
	select {
	case <-s.stopping:
		return true
	default:
		return false
	}
}

// Finish stops the session, drains every ring to its end, and completes the files.
// Without a Begin before it, it leaves no file behind.
func (s *Session) Finish() error {
	s.Stop()
	if s.children != nil {
		_ = s.children.Close() // closing a socket does not fail
	}
	s.processes.Wait()
	s.scripts.RemoveLeftovers()
	if s.family != nil {
		s.family.Close(!s.treeEnded.Load())
	}
	for _, name := range s.allocators.Missing() {
		reason := fmt.Sprintf("no symbol names the allocator's function %s; it may be misspelt, inlined or stripped", name)
		s.warn(reason)
		s.listUnrecorded(0, [][]byte{[]byte(name)}, reason)
	}
	s.files.First.Lock() // a program that runs on may be reaped at any time
	closing := s.files.First.Close()
	s.files.First.Unlock()
	s.shared.Binaries.Close()
	return cmp.Or(s.failure, closing) // an output that failed says so again on closing
}

// Paths returns the files written so far.
func (s *Session) Paths() []string { return s.files.Paths() }

// fail ends the session, for a fault that is not one process's own.
func (s *Session) fail(err error) {
	s.mutex.Lock()
	s.failure = cmp.Or(s.failure, err)
	s.mutex.Unlock()
	s.Stop()
}

func (s *Session) warn(message string) {
	if s.options.Warn != nil {
		s.options.Warn(message)
	}
}

func (s *Session) warnf(format string, args ...any) { s.warn(fmt.Sprintf(format, args...)) }
