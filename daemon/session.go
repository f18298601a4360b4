// Package daemon records processes: it joins a client's ring to the unwinder, the
// counters and the writer.
//
// A Session is one recording with one config. Each of its processes has a goroutine
// that runs the preprocess loop and owns that process's client, address space and
// heap. They share only the cache of binaries and, under its lock, an output.
package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"nativehook/configs"
	"nativehook/internal/formats/pb"
	"nativehook/stats"
	"nativehook/writer"
)

// Options say what a Session records and where it goes.
type Options struct {
	Config *configs.Config // resolved; Output and Duration are taken from it
	Format string          // "htrace" (also when empty), "htrace-zlib", "text" or "textproto"
	// WideningIntervals starts with intervals of milliseconds and widens them as a
	// process ages, whatever statistics_interval says.
	WideningIntervals bool
	Expand            bool // complete cut stacks from the thread's earlier ones
	CheckWalks        bool // compare each of the native client's walks with the full unwinder
	LeakCheck         bool
	Version           string
	// Warn hears of each problem that does not end the session. It is called from any goroutine.
	Warn func(message string)

	owner *identity   // the service's caller, whose rights bound the targets and the files
	sink  writer.Sink // takes the trace in place of a file
}

// A Session is one recording.
type Session struct {
	options Options
	config  *pb.NativeHookConfig
	began   time.Time
	start   int64 // on the clock of the events
	files   fileCache

	mutex     sync.Mutex
	first     *output
	running   map[*process]bool
	served    []*tally
	paths     []string
	errs      []error
	stopping  chan struct{}
	processes sync.WaitGroup
}

// A tally is what is known of a process from outside its goroutine.
type tally struct {
	sync.Mutex
	Summary
}

// A Summary is one process at a glance.
type Summary struct {
	PID          int
	Name         string
	Heap         stats.Counters
	Events, Lost uint64
	Estimated    bool // Heap is scaled up from samples
	Ended        bool
}

// NewSession opens the output, which keeps a temporary name until Begin.
func NewSession(options Options) (*Session, error) {
	s := newSession(options)
	var err error
	s.first, err = s.openOutput(options.Config.Output)
	return s, err
}

func newSession(options Options) *Session {
	return &Session{
		options: options, config: options.Config.Hook, began: time.Now(), start: writer.Now(options.Config.ClockID()),
		running: map[*process]bool{}, stopping: make(chan struct{}),
	}
}

// Begin says that recording has started: the output takes its name, and the duration runs.
func (s *Session) Begin() error {
	if duration := s.options.Config.Duration; duration > 0 {
		go func() {
			select {
			case <-time.After(duration):
				s.Stop()
			case <-s.stopping:
			}
		}()
	}
	return s.publish(s.first)
}

// Stop asks every process to stop logging, and admits no more. It does not wait.
func (s *Session) Stop() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.isStopping() {
		return
	}
	close(s.stopping)
	for p := range s.running {
		p.stop()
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
	s.processes.Wait()
	err := s.first.Close()
	s.files.close()
	// An output that failed says so again on closing.
	return cmp.Or(errors.Join(s.errs...), err)
}

// Paths returns the files written so far.
func (s *Session) Paths() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.paths)
}

// Summaries returns every process that has been served, in order of arrival.
func (s *Session) Summaries() []Summary {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	summaries := make([]Summary, len(s.served))
	for i, t := range s.served {
		t.Lock()
		summaries[i] = t.Summary
		t.Unlock()
	}
	return summaries
}

// admit makes Finish wait until processes.Done, unless the session is stopping. A client
// that is let in before its handshake keeps what it logs before it is served.
func (s *Session) admit() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.isStopping() {
		return false
	}
	s.processes.Add(1)
	return true
}

// serve records a target until it ends or the session stops, and owns its client.
// The channel is closed when its last interval is written, after giving the client's fault, if any.
func (s *Session) serve(t target) <-chan error {
	done := make(chan error, 1)
	p := newProcess(s, t)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.isStopping() && t.admitted {
		p.client.Stop()
	} else if s.isStopping() {
		// Finish may be past its wait, so this one is only seen off.
		go func() {
			defer close(done)
			p.dismiss()
		}()
		return done
	}
	isFirst := len(s.served) == 0
	s.running[p], s.served = true, append(s.served, p.tally)
	s.processes.Go(func() {
		defer close(done)
		err := p.record(isFirst)
		s.mutex.Lock()
		delete(s.running, p)
		s.mutex.Unlock()
		p.close()
		done <- p.fault
		if err != nil {
			s.fail(err)
		}
	})
	return done
}

// fail ends the session, for a fault that is not one process's own.
func (s *Session) fail(err error) {
	s.mutex.Lock()
	if len(s.errs) == 0 {
		s.errs = append(s.errs, err)
	}
	s.mutex.Unlock()
	s.Stop()
}

func (s *Session) warnf(format string, args ...any) {
	if s.options.Warn != nil {
		s.options.Warn(fmt.Sprintf(format, args...))
	}
}
