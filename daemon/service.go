package daemon

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/internal/openharmony/ability"
)

// ServiceOptions say where a Service listens, and how it reaches processes.
type ServiceOptions struct {
	Socket, HookSocket string // the usual ones, or init's, when empty
	Stock              bool   // the stock client is the default
	Binder             string // the driver on which to be the system ability, or ""
	// Release is asked when the hook socket is bound, or the ability is registered.
	Release func() (configs.Release, error)
	Version string
	Log     func(message string) // called from any goroutine
}

// A Request is what a caller asks of a Service.
type Request struct {
	Verb string // "start", "stop", "status", "mark", or "allocator" for its statistics
	Mark string // the name of a mark
	// Config is unresolved, in any syntax of a config file. It names the targets, also for a stop.
	Config   string
	FromFile bool   // see ResolveStock
	Dir      string // the caller's working directory

	Format                    configs.OutputFormat
	Client, Dialect           string
	WideningIntervals, Expand bool
}

// A Reply tells of the sessions that a request has started, stopped or asked about.
type Reply struct {
	Error           string
	BadConfig       bool // the error is the config's
	Notes           []string
	Marks           []string // the names that a mark was given
	Allocator       []byte   // its statistics
	Sessions        []SessionStatus
	PID, Goroutines int // the service's
}

// A SessionStatus is one session at a glance.
type SessionStatus struct {
	ID         int
	User       uint32
	PIDs       []int
	Name       string
	Format     configs.OutputFormat
	Age        time.Duration
	Paths      []string
	Processes  []Summary
	Unrecorded []string // see Session.Unrecorded
}

// A Service runs any number of sessions for its callers. With none, it only waits in accept.
type Service struct {
	options ServiceOptions
	control *socket
	ability *ability.Ability // nil unless it is registered
	quiet   *time.Timer      // runs while there is no session
	tasks   sync.WaitGroup
	naming  sync.Mutex // held from the choice of an app's file name to its order's start

	mutex  sync.Mutex
	apps   *appWatcher // nil without a config directory
	server *HookSocket // nil until a session needs it
	orders []*order
	lastID int
	closed bool
}

// Serve starts a Service, after clearing away what a killed one has left.
func Serve(options ServiceOptions) (*Service, error) {
	s := &Service{options: options, quiet: time.NewTimer(quietLimit)}
	control, err := openControlSocket(options.Socket)
	if err != nil {
		return nil, err
	}
	s.control = control
	if options.Stock {
		cleanUpAfterKill(options.HookSocket, s.logf)
	}
	s.tasks.Go(func() { serveControl(control, s.handle, s.logf) })
	if options.Binder != "" {
		s.registerAbility()
	}
	s.logf("listening on %s", control.path)
	return s, nil
}

// Close finishes every session's files, and removes the sockets.
func (s *Service) Close() error {
	err := s.control.Close()
	if s.ability != nil {
		err = errors.Join(err, s.ability.Close())
	}
	s.mutex.Lock()
	s.closed = true
	orders := slices.Clone(s.orders)
	server := s.server
	apps := s.apps
	s.mutex.Unlock()
	if apps != nil {
		apps.close()
	}
	for _, o := range orders {
		o.stop()
	}
	for _, o := range orders {
		<-o.done
	}
	if server != nil {
		err = errors.Join(err, server.hold(""), server.Close())
	}
	s.tasks.Wait()
	return err
}

// handle is all that a transport needs.
func (s *Service) handle(caller access.Identity, request Request) Reply {
	if request.Verb == "mark" {
		return s.mark(caller, request)
	}
	var reply Reply
	if request.Verb == "allocator" {
		text, err := s.fetchAllocatorReport(caller, request)
		if err != nil {
			reply.Error = err.Error()
		}
		reply.Allocator = text
		return reply
	}
	orders, err := s.obey(caller, request)
	for _, o := range orders {
		<-o.started
		if o.session != nil {
			reply.Sessions = append(reply.Sessions, o.status())
		}
		switch request.Verb {
		case "start":
			reply.Notes = o.options.Config.Notes
		case "stop":
			reply.Notes = append(reply.Notes, o.warnings()...)
		}
	}
	if err != nil {
		reply.Error = err.Error()
		reply.BadConfig = errors.Is(err, errBadConfig)
	} else if request.Verb == "status" {
		reply.PID = os.Getpid()
		reply.Goroutines = runtime.NumGoroutine()
	}
	return reply
}

// obey returns the orders that a request has started, stopped or asked about.
func (s *Service) obey(caller access.Identity, request Request) ([]*order, error) {
	if err := caller.MayCall(); err != nil {
		return nil, err
	}
	config, err := configs.Parse("the request", []byte(request.Config))
	if err != nil {
		return nil, err
	}
	switch request.Verb {
	case "start":
		o := &order{owner: caller}
		if err := s.start(o, request, config); err != nil {
			return nil, err
		}
		return []*order{o}, nil
	case "stop":
		return s.stop(caller, config)
	case "status":
		return s.ordersWhere(func(o *order) bool { return caller.MayActFor(o.owner) }), nil
	}
	return nil, fmt.Errorf("unknown request %.32q", request.Verb)
}

func (s *Service) ordersWhere(wanted func(*order) bool) []*order {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(s.orders), func(o *order) bool { return !wanted(o) })
}

// stop ends the caller's sessions that have one of the config's targets, and waits for their files.
func (s *Service) stop(caller access.Identity, config *configs.Config) (orders []*order, err error) {
	orders = s.ordersWhere(func(o *order) bool { return caller.MayActFor(o.owner) })
	orders = slices.DeleteFunc(orders, func(o *order) bool { return !o.has(config.Hook.ExpandPids, config.Hook.ProcessName) })
	if len(orders) == 0 {
		return nil, errNoSession
	}
	for _, o := range orders {
		o.stop()
	}
	for _, o := range orders {
		<-o.done
		err = errors.Join(err, o.err)
	}
	return orders, err
}

var (
	errNoSession = errors.New("no session of yours has that target; one ends by itself when its targets do")
	errClosing   = errors.New("the service is stopping")
)

// hookSocket binds the hook socket, and does so again if the path has been taken from us.
func (s *Service) hookSocket() (*HookSocket, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed {
		return nil, errClosing
	}
	if s.server != nil && !s.server.Displaced() {
		return s.server, nil
	}
	release, _ := s.options.Release() // only a session of the stock client needs it
	server, err := OpenHookSocket(HookSocketOptions{Socket: s.options.HookSocket, Release: release, Warn: s.options.Log, unchosen: s.greetUnchosen})
	if err != nil {
		return nil, err
	}
	if old := s.server; old != nil {
		old.mutex.Lock()
		server.held = old.held
		old.mutex.Unlock()
		server.open()
		s.tasks.Go(func() { _ = old.Close() }) // when its recordings have ended
	}
	s.server = server
	return server, nil
}

// sessionsOfAUser is the quota of everyone but root. Each session has a ring and tables in our memory.
const sessionsOfAUser = 16

// enlist reserves an order's targets and file.
func (s *Service) enlist(o *order) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed {
		return errClosing
	}
	owned := 0
	for _, other := range s.orders {
		if path := o.options.Config.Output; path != "" && path == other.options.Config.Output {
			return fmt.Errorf("another session is writing %s", path)
		}
		if i := slices.IndexFunc(o.pids, func(pid int) bool { return slices.Contains(other.pids, pid) }); i >= 0 {
			return fmt.Errorf("process %d is being recorded already", o.pids[i])
		}
		if other.owner.UID == o.owner.UID {
			owned++
		}
	}
	if owned >= sessionsOfAUser && o.owner.UID != 0 {
		return fmt.Errorf("user %d has %d sessions, which is the most for anyone but root", o.owner.UID, owned)
	}
	s.lastID++
	o.id = s.lastID
	s.orders = append(s.orders, o)
	s.quiet.Stop()
	return nil
}

func (s *Service) discharge(o *order) {
	s.mutex.Lock()
	s.orders = slices.DeleteFunc(s.orders, func(other *order) bool { return other == o })
	idle := len(s.orders) == 0
	if idle {
		s.quiet.Reset(quietLimit)
	}
	s.mutex.Unlock()
	if idle {
		debug.FreeOSMemory() // or an idle service would keep its busiest moment's memory
	}
	close(o.done)
}

// quietLimit is how long the stock ability stays without a session.
const quietLimit = 20 * time.Second

// Quiet receives when the service has had no session for as long as the stock ability waits.
func (s *Service) Quiet() <-chan time.Time { return s.quiet.C }

// CloseIfIdle admits no more sessions, unless one is running. Close has to follow.
func (s *Service) CloseIfIdle() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.closed = s.closed || len(s.orders) == 0
	return s.closed
}

func (s *Service) logf(format string, args ...any) { s.options.Log(fmt.Sprintf(format, args...)) }
