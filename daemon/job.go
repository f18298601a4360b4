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
	awaits  bool            // name is yet to start
	adopted *device.Process // it has connected as it started
	source  string          // its file in the config directory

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
	stock := request.Client == "stock" || request.Client == "" && (s.options.Stock || request.Dialect != "")
	if err := j.chooseTargets(config, stock); err != nil {
		return err
	}
	server, config, err := s.resolve(request, config, stock)
	if err != nil {
		return err
	}
	if config.Output == "" {
		config.Output = DefaultOutput(cmp.Or(j.name, "process"), append(slices.Clone(j.pids), 0)[0], request.Format)
	}
	if !filepath.IsAbs(config.Output) {
		config.Output = filepath.Join(request.Dir, config.Output)
	}
	if config.Output = filepath.Clean(config.Output); !filepath.IsAbs(config.Output) {
		return fmt.Errorf("the request has no directory for %s", config.Output)
	}
	j.options = Options{
		Config: config, Format: request.Format, WideningIntervals: request.WideningIntervals, Expand: request.Expand,
		Version: s.options.Version, owner: &j.owner, Warn: func(message string) {
			j.note(message)
			s.logf("session %d: %s", j.id, message)
		},
	}
	var stopped context.Context
	stopped, j.stop = context.WithCancel(context.Background())
	j.started, j.done = make(chan struct{}), make(chan struct{})
	if err := s.enlist(j); err != nil {
		return err
	}
	follow, err := j.begin(server)
	if close(j.started); err != nil {
		s.discharge(j)
		return err
	}
	s.logf("session %d: recording %s %v into %s", j.id, j.name, j.pids, config.Output)
	go func() {
		defer s.discharge(j)
		defer j.stop()
		context.AfterFunc(stopped, j.session.Stop)
		if j.err = follow(); j.err != nil {
			s.logf("session %d: %v", j.id, j.err)
		}
		s.logf("session %d: finished %s", j.id, strings.Join(j.session.Paths(), " "))
	}()
	return nil
}

// chooseTargets finds the config's processes, among those that the owner may record.
func (j *job) chooseTargets(config *configs.Config, stock bool) error {
	hook := config.Clone().Hook
	if j.name = hook.ProcessName; j.name != "" && !hook.StartupMode {
		// Of several users' processes with the name, the owner's is meant.
		named := device.Named(j.name)
		if i := slices.IndexFunc(named, func(pid int) bool { return j.owner.MayRecord(pid, !stock) == nil }); i >= 0 {
			hook.ProcessName, hook.ExpandPids = "", append(hook.ExpandPids, int32(named[i]))
		}
	}
	pids, awaited := Selected(hook)
	for _, pid := range pids {
		if err := j.owner.MayRecord(pid, !stock); err != nil {
			return err
		}
	}
	switch j.pids, j.awaits = pids, awaited != ""; {
	case j.awaits && !stock:
		return fmt.Errorf("no process is called %s, and only the stock client can be awaited", awaited)
	case j.awaits && j.owner.UID != 0:
		return fmt.Errorf("only root may wait for %s to start, since the startup parameter is the whole device's", awaited)
	case !j.awaits && len(pids) == 0:
		return errors.New("say what to record: -p PID, -n NAME or --startup NAME")
	case j.name == "":
		j.name = procfs.Name(pids[0])
	}
	return nil
}

var errBadConfig = errors.New("bad settings")

// resolve returns no server for the native client.
func (s *Service) resolve(request Request, config *configs.Config, stock bool) (server *Server, resolved *configs.Config, err error) {
	if !stock {
		resolved, err = ResolveNative(config, request.FromFile)
	} else if server, err = s.hookServer(); err != nil {
		return nil, nil, err
	} else if wanted, _ := configs.ParseRelease(request.Dialect); request.Dialect != "" && wanted != server.options.Release {
		err = fmt.Errorf("the service speaks the wire of %v, not %s; `serve --dialect` chooses it", server.options.Release, request.Dialect)
	} else {
		resolved, err = ResolveStock(config, server.options.Release, request.FromFile)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", errBadConfig, err)
	}
	return server, resolved, nil
}

// begin returns the function that follows the recording to its finished files.
func (j *job) begin(server *Server) (follow func() error, err error) {
	session, err := NewSession(j.options)
	if err != nil {
		return nil, err
	}
	var wait func()
	var finish func() error
	if server != nil {
		wait, finish, err = j.beginStock(session, server.Targets(session))
	} else {
		wait, finish, err = j.beginNative(session)
	}
	if err == nil {
		err = session.Begin()
	}
	if err != nil {
		_ = finish() // that they never connected adds nothing
		return nil, err
	}
	j.session = session
	return func() error {
		wait()
		return finish()
	}, nil
}

func (j *job) beginStock(session *Session, targets *Targets) (wait func(), finish func() error, err error) {
	if j.adopted != nil {
		targets.adopt(*j.adopted)
	} else if err = targets.Signal(j.pids...); err == nil && j.awaits {
		err = targets.Await(j.name)
	}
	return func() {
		for targets.Left() > 0 && !session.isStopping() {
			select {
			case <-targets.Ended():
			case <-session.Stopping():
			}
		}
	}, func() error { return errors.Join(targets.Close(), session.Finish()) }, err
}

func (j *job) beginNative(session *Session) (wait func(), finish func() error, err error) {
	var attachments []*Attachment
	for _, pid := range j.pids {
		var attachment *Attachment
		if attachment, err = session.Attach(pid); err != nil {
			break
		}
		attachments = append(attachments, attachment)
	}
	wait = func() {
		for _, attachment := range attachments {
			<-attachment.Ended // a stop ends it too
		}
	}
	return wait, func() error {
		err := session.Finish()
		for _, attachment := range attachments {
			if err := attachment.Detach(); err != nil {
				session.warnf("%v", err)
			}
		}
		return err
	}, err
}

// has reports whether one of the pids, or the name, is a target.
func (j *job) has(pids []int32, name string) bool {
	<-j.started
	if j.session == nil {
		return false
	}
	status := j.status()
	return name != "" && (name == j.name || slices.ContainsFunc(status.Processes, func(p Summary) bool { return p.Name == name })) ||
		slices.ContainsFunc(pids, func(pid int32) bool { return slices.Contains(status.PIDs, int(pid)) })
}

func (j *job) status() SessionStatus {
	status := SessionStatus{
		ID: j.id, User: j.owner.UID, PIDs: slices.Clone(j.pids), Name: j.name, Format: j.options.Format,
		Age: time.Since(j.session.shared.Began), Paths: j.session.Paths(), Processes: j.session.Summaries(),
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
