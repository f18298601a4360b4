package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/subject"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/openharmony/device"
)

// An order is one of a Service's sessions, from its request to its finished files.
type order struct {
	id      int
	owner   access.Identity
	options Options // start fills in what the front end has not
	pids    []int
	name    string
	awaited string // the name, while no such process runs

	// For an order that a config directory has started.
	source    string          // its file there
	connected *device.Process // the process, if it has connected by itself

	stop    context.CancelFunc
	started chan struct{} // closed when session is set, or stays nil
	session *Session
	done    chan struct{} // closed when err is set
	err     error

	mutex sync.Mutex
	notes []string
}

// start returns once the order records. It then runs by itself.
func (s *Service) start(o *order, request Request, config *configs.Config) error {
	isStockByDefault := s.options.Stock || request.Dialect != ""
	o.options.InApp = UsesOwnInApp(request.Client)
	byHook := o.options.InApp || request.Client == "stock" || request.Client == "" && isStockByDefault
	if err := o.chooseTargets(config, byHook); err != nil {
		return err
	}
	server, config, err := s.resolve(request, config, byHook)
	if err != nil {
		return err
	}
	if o.options.file != nil || o.options.sink != nil {
		config.Output = ""
	} else if config.Output, err = o.outputPath(request, config.Output); err != nil {
		return err
	}
	o.options.Config = config
	o.options.Format = request.Format
	o.options.WideningIntervals = request.WideningIntervals
	o.options.Expand = request.Expand
	o.options.Version = s.options.Version
	o.options.Warn = func(message string) { s.warnOf(o, message) }
	o.options.owner = cmp.Or(o.options.owner, &o.owner)

	stopped, stop := context.WithCancel(context.Background())
	o.stop = stop
	o.started = make(chan struct{})
	o.done = make(chan struct{})
	if err := s.enlist(o); err != nil {
		return err
	}
	recording, err := o.begin(server)
	close(o.started)
	if err != nil {
		s.discharge(o)
		return err
	}
	s.logf("session %d: recording %s %v into %s", o.id, o.name, o.pids, cmp.Or(config.Output, "what its caller gave"))
	context.AfterFunc(stopped, o.session.Stop)
	go s.follow(o, recording)
	return nil
}

func (s *Service) follow(o *order, recording *Selection) {
	defer s.discharge(o)
	defer o.stop()
	<-recording.Done()
	o.err = recording.Finish()
	if o.err != nil {
		s.logf("session %d: %v", o.id, o.err)
	}
	s.logf("session %d: finished %s", o.id, strings.Join(o.session.Paths(), " "))
}

func (s *Service) warnOf(o *order, message string) {
	o.note(message)
	s.logf("session %d: %s", o.id, message)
}

// chooseTargets finds the config's processes, among those that the owner may record.
func (o *order) chooseTargets(config *configs.Config, byHook bool) error {
	hook := config.Clone().Hook
	o.name = hook.ProcessName
	if o.name != "" && !hook.StartupMode {
		// Of several users' processes with the name, the owner's is meant.
		named := device.Named(o.name)
		owners := slices.IndexFunc(named, func(pid int) bool { return o.owner.MayRecord(pid, !byHook) == nil })
		if owners >= 0 {
			hook.ProcessName = ""
			hook.ExpandPids = append(hook.ExpandPids, int32(named[owners]))
		}
	}
	o.pids, o.awaited = Selected(hook)
	for _, pid := range o.pids {
		if err := o.owner.MayRecord(pid, !byHook); err != nil {
			return err
		}
	}
	switch {
	case o.awaited != "" && byHook && o.owner.UID != 0 && !o.owner.IsSystem:
		return fmt.Errorf("only root may wait for %s to start, since the startup parameter is the whole device's", o.awaited)
	case o.awaited == "" && len(o.pids) == 0:
		return errors.New("say what to record: -p PID, -n NAME or --startup NAME")
	case o.name == "":
		o.name = procfs.Name(o.pids[0])
	}
	return nil
}

// outputPath makes the config's output absolute, or chooses one.
func (o *order) outputPath(request Request, path string) (string, error) {
	if path == "" {
		pid := 0 // of one that is awaited
		if len(o.pids) > 0 {
			pid = o.pids[0]
		}
		path = DefaultOutput(cmp.Or(o.name, "process"), pid, request.Format)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(request.Dir, path)
	}
	if !filepath.IsAbs(path) {
		return "", fmt.Errorf("the request has no directory for %s", path)
	}
	return filepath.Clean(path), nil
}

var errBadConfig = errors.New("bad settings")

// resolve returns no server for an attach.
func (s *Service) resolve(request Request, config *configs.Config, byHook bool) (server *HookSocket, resolved *configs.Config, err error) {
	if byHook {
		server, err = s.hookSocket()
		if err == nil && !UsesOwnInApp(request.Client) {
			_, err = s.options.Release()
		}
		if err != nil {
			return nil, nil, err
		}
		resolved, err = server.resolve(request, config)
	} else {
		resolved, err = ResolveNative(config, request.FromFile)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", errBadConfig, err)
	}
	return server, resolved, nil
}

func (s *HookSocket) resolve(request Request, config *configs.Config) (*configs.Config, error) {
	if UsesOwnInApp(request.Client) {
		return ResolveInApp(config, request.FromFile)
	}
	wanted, _ := configs.ParseRelease(request.Dialect) // an unknown one is not ours either
	if request.Dialect != "" && wanted != s.options.Release {
		return nil, fmt.Errorf("the service speaks the wire of %v, not %s; `serve --dialect` chooses it", s.options.Release, request.Dialect)
	}
	return ResolveStock(config, s.options.Release, request.FromFile)
}

func (o *order) begin(server *HookSocket) (recording *Selection, err error) {
	session, err := NewSession(o.options)
	if err != nil {
		return nil, err
	}
	if o.connected != nil {
		recording, err = session.recordConnected(server, *o.connected)
	} else {
		recording, err = session.Record(server, o.pids, o.awaited)
	}
	if err == nil {
		o.session = session
	}
	return recording, err
}

// has reports whether one of the pids, or the name, is a target.
func (o *order) has(pids []int32, name string) bool {
	<-o.started
	if o.session == nil {
		return false
	}
	status := o.status()
	hasName := name == o.name || slices.ContainsFunc(status.Processes, func(p Summary) bool { return p.Name == name })
	hasPID := slices.ContainsFunc(pids, func(pid int32) bool { return slices.Contains(status.PIDs, int(pid)) })
	return name != "" && hasName || hasPID
}

func (o *order) status() SessionStatus {
	status := SessionStatus{
		ID: o.id, User: o.owner.UID, PIDs: slices.Clone(o.pids), Name: o.name, Format: o.options.Format,
		Age: time.Since(o.session.began), Paths: o.session.Paths(), Processes: o.session.Summaries(), Unrecorded: o.session.Unrecorded(),
	}
	for _, p := range status.Processes {
		if !slices.Contains(status.PIDs, p.PID) { // it was awaited
			status.PIDs = append(status.PIDs, p.PID)
		}
	}
	return status
}

// note keeps a warning for whoever stops the order.
func (o *order) note(message string) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if len(o.notes) < subject.MaxNotes {
		o.notes = append(o.notes, message)
	}
}

func (o *order) warnings() []string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return slices.Clone(o.notes)
}
