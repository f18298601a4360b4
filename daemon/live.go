package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/marks"
	"nativehook/daemon/internal/record"
	"nativehook/internal/formats/pb"
	"nativehook/internal/live"
)

// Watch returns a session as a live server needs it.
func (s *Session) Watch() live.Recordings {
	return watched(func() []*Session {
		s.awaitStart()
		return []*Session{s}
	})
}

// awaitStart spares an error to a request that comes just after the URL was printed.
func (s *Session) awaitStart() {
	deadline := s.began.Add(5 * time.Second)
	for time.Now().Before(deadline) && (len(s.Summaries()) == 0 || len(s.Paths()) == 0) {
		time.Sleep(5 * time.Millisecond)
	}
}

// Watch returns the service's sessions, whoever started them, as a live server needs them.
func (s *Service) Watch() live.Recordings {
	return watched(func() []*Session { return sessionsOf(s.ordersWhere(func(*order) bool { return true })) })
}

func sessionsOf(orders []*order) (sessions []*Session) {
	for _, o := range orders {
		<-o.started
		if o.session != nil {
			sessions = append(sessions, o.session)
		}
	}
	return sessions
}

// watched returns the sessions that run now.
type watched func() []*Session

// having returns the sessions that have recorded a process, or any process if pid is 0.
func (w watched) having(pid int) []*Session {
	return slices.DeleteFunc(w(), func(s *Session) bool {
		return !slices.ContainsFunc(s.Summaries(), func(process Summary) bool { return pid == 0 || process.PID == pid })
	})
}

// Look implements live.Recordings.
func (w watched) Look(ctx context.Context, question live.Question) (paths []string, previews []*pb.Preview, err error) {
	for _, s := range w.having(question.PID) {
		if !s.files.CanBeRead() {
			continue
		}
		for _, process := range s.runningAs(question.PID) {
			preview, err := ask(ctx, process.loop, func() (*pb.Preview, error) { return process.loop.Preview(question.Survivors) })
			if err != nil {
				return nil, nil, err
			}
			if preview != nil {
				previews = append(previews, preview)
			}
		}
		paths = append(paths, s.Paths()...)
	}
	if len(paths) == 0 {
		return nil, nil, live.ErrNoProcess
	}
	return paths, previews, nil
}

// ask returns what work gives on a loop's goroutine, or the zero value if the loop has ended.
func ask[T any](ctx context.Context, loop *record.Loop, work func() (T, error)) (T, error) {
	var answer, none T
	var failure error
	if err := loop.Ask(ctx, func() { answer, failure = work() }); err != nil {
		return none, err
	}
	return answer, failure
}

// Mark implements live.Recordings.
func (w watched) Mark(ctx context.Context, pid int, wanted string) (names []string, err error) {
	for _, s := range w.having(pid) {
		name, err := s.mark(ctx, pid, wanted)
		if err != nil {
			return nil, err
		}
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil, live.ErrNoProcess
	}
	return names, nil
}

// mark returns the name that the mark was given, or "" if no such process is running.
func (s *Session) mark(ctx context.Context, pid int, wanted string) (given string, err error) {
	name, err := s.marks.Reserve(wanted)
	if err != nil {
		return "", fmt.Errorf("%w: %w", live.ErrRefused, err)
	}
	for _, process := range s.runningAs(pid) {
		s.marks.Prepare(process.marks)
		marked, err := ask(ctx, process.loop, func() (bool, error) { return true, process.marks.Set(name) })
		if errors.Is(err, marks.ErrTooMany) {
			return "", fmt.Errorf("%w: %w", live.ErrRefused, err)
		}
		if err != nil {
			return "", err
		}
		if marked {
			given = name
		}
	}
	return given, nil
}

// mark sets a mark in the caller's sessions that have one of the config's targets.
func (s *Service) mark(caller access.Identity, request Request) Reply {
	if err := caller.MayCall(); err != nil {
		return Reply{Error: err.Error()}
	}
	config, err := configs.Parse("the request", []byte(request.Config))
	if err != nil {
		return Reply{Error: err.Error()}
	}
	orders := s.ordersWhere(func(o *order) bool { return caller.MayActFor(o.owner) })
	orders = slices.DeleteFunc(orders, func(o *order) bool { return !o.has(config.Hook.ExpandPids, config.Hook.ProcessName) })
	ctx, cancel := context.WithTimeout(context.Background(), live.Patience)
	defer cancel()
	names, err := watched(func() []*Session { return sessionsOf(orders) }).Mark(ctx, 0, request.Mark)
	if err != nil {
		return Reply{Error: err.Error()}
	}
	return Reply{Marks: names}
}
