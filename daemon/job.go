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
	"nativehook/daemon/internal/record"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/openharmony/device"
)

// A job is one of a Service's sessions, from its request to its finished files.
type job struct {
	id      int
	owner   access.Identity
	options Options
	pids    []int
	name    string
	awaited string // the name, while no such process runs

	// For a job that a config directory has started.
	source         string          // its file there
	connected      *device.Process // the process, if it has connected by itself
	statisticsPath string

	stop    context.CancelFunc
	started chan struct{} // closed when session is set, or stays nil
	session *Session
	done    chan struct{} // closed when err is set
	err     error

	mutex sync.Mutex
	notes []string
}

// start returns once the job records. It then runs by itself.
func (s *Service) start(j *job, request Request, config *configs.Config) error {
	isStockByDefault := s.options.Stock || request.Dialect != ""
	stock := request.Client == "stock" || request.Client == "" && isStockByDefault
	if err := j.chooseTargets(config, stock); err != nil {
		return err
	}
	server, config, err := s.resolve(request, config, stock)
	if err != nil {
		return err
	}
	config.Output, err = j.outputPath(request, config.Output)
	if err != nil {
		return err
	}
	j.options = Options{
		Config:            config,
		Format:            request.Format,
		WideningIntervals: request.WideningIntervals,
		Expand:            request.Expand,
		Version:           s.options.Version,
		Warn:              func(message string) { s.warnOf(j, message) },
		owner:             &j.owner,
		statisticsPath:    j.statisticsPath,
	}

	stopped, stop := context.WithCancel(context.Background())
	j.stop = stop
	j.started = make(chan struct{})
	j.done = make(chan struct{})
	if err := s.enlist(j); err != nil {
		return err
	}
	recording, err := j.begin(server)
	close(j.started)
	if err != nil {
		s.discharge(j)
		return err
	}
	s.logf("session %d: recording %s %v into %s", j.id, j.name, j.pids, config.Output)
	context.AfterFunc(stopped, j.session.Stop)
	go s.follow(j, recording)
	return nil
}

func (s *Service) follow(j *job, recording *Recording) {
	defer s.discharge(j)
	defer j.stop()
	<-recording.Done()
	j.err = recording.Finish()
	if j.err != nil {
		s.logf("session %d: %v", j.id, j.err)
	}
	s.logf("session %d: finished %s", j.id, strings.Join(j.session.Paths(), " "))
}

func (s *Service) warnOf(j *job, message string) {
	j.note(message)
	s.logf("session %d: %s", j.id, message)
}

// chooseTargets finds the config's processes, among those that the owner may record.
func (j *job) chooseTargets(config *configs.Config, stock bool) error {
	hook := config.Clone().Hook
	j.name = hook.ProcessName
	if j.name != "" && !hook.StartupMode {
		// Of several users' processes with the name, the owner's is meant.
		named := device.Named(j.name)
		owners := slices.IndexFunc(named, func(pid int) bool { return j.owner.MayRecord(pid, !stock) == nil })
		if owners >= 0 {
			hook.ProcessName = ""
			hook.ExpandPids = append(hook.ExpandPids, int32(named[owners]))
		}
	}
	j.pids, j.awaited = Selected(hook)
	for _, pid := range j.pids {
		if err := j.owner.MayRecord(pid, !stock); err != nil {
			return err
		}
	}
	switch {
	case j.awaited != "" && stock && j.owner.UID != 0:
		return fmt.Errorf("only root may wait for %s to start, since the startup parameter is the whole device's", j.awaited)
	case j.awaited == "" && len(j.pids) == 0:
		return errors.New("say what to record: -p PID, -n NAME or --startup NAME")
	case j.name == "":
		j.name = procfs.Name(j.pids[0])
	}
	return nil
}

// outputPath makes the config's output absolute, or chooses one.
func (j *job) outputPath(request Request, path string) (string, error) {
	if path == "" {
		pid := 0 // of one that is awaited
		if len(j.pids) > 0 {
			pid = j.pids[0]
		}
		path = DefaultOutput(cmp.Or(j.name, "process"), pid, request.Format)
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

// resolve returns no server for the native client.
func (s *Service) resolve(request Request, config *configs.Config, stock bool) (server *Server, resolved *configs.Config, err error) {
	if stock {
		server, err = s.hookServer()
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

func (s *Server) resolve(request Request, config *configs.Config) (*configs.Config, error) {
	wanted, _ := configs.ParseRelease(request.Dialect) // an unknown one is not ours either
	if request.Dialect != "" && wanted != s.options.Release {
		return nil, fmt.Errorf("the service speaks the wire of %v, not %s; `serve --dialect` chooses it", s.options.Release, request.Dialect)
	}
	return ResolveStock(config, s.options.Release, request.FromFile)
}

func (j *job) begin(server *Server) (recording *Recording, err error) {
	session, err := NewSession(j.options)
	if err != nil {
		return nil, err
	}
	if j.connected != nil {
		recording, err = session.recordConnected(server, *j.connected)
	} else {
		recording, err = session.Record(server, j.pids, j.awaited)
	}
	if err == nil {
		j.session = session
	}
	return recording, err
}

// has reports whether one of the pids, or the name, is a target.
func (j *job) has(pids []int32, name string) bool {
	<-j.started
	if j.session == nil {
		return false
	}
	status := j.status()
	hasName := name == j.name || slices.ContainsFunc(status.Processes, func(p Summary) bool { return p.Name == name })
	hasPID := slices.ContainsFunc(pids, func(pid int32) bool { return slices.Contains(status.PIDs, int(pid)) })
	return name != "" && hasName || hasPID
}

func (j *job) status() SessionStatus {
	status := SessionStatus{
		ID: j.id, User: j.owner.UID, PIDs: slices.Clone(j.pids), Name: j.name, Format: j.options.Format,
		Age: time.Since(j.session.shared.Began), Paths: j.session.Paths(), Processes: j.session.Summaries(), Unrecorded: j.session.Unrecorded(),
	}
	for _, p := range status.Processes {
		if !slices.Contains(status.PIDs, p.PID) { // it was awaited
			status.PIDs = append(status.PIDs, p.PID)
		}
	}
	return status
}

// note keeps a warning for whoever stops the job.
func (j *job) note(message string) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if len(j.notes) < record.MaxNotes {
		j.notes = append(j.notes, message)
	}
}

func (j *job) warnings() []string {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return slices.Clone(j.notes)
}
