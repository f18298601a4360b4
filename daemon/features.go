package daemon

import (
	"nativehook/daemon/internal/census"
	"nativehook/daemon/internal/detours"
	"nativehook/daemon/internal/endings"
	"nativehook/daemon/internal/leaks"
	"nativehook/daemon/internal/marks"
	"nativehook/daemon/internal/record"
	"nativehook/daemon/internal/resident"
	"nativehook/daemon/internal/scripts"
	"nativehook/hook"
	"nativehook/internal/allocators"
	"nativehook/internal/coverage"
)

// This file is where a handshake builds the features that its client supports.

// features are those of a process that the session asks for something.
type features struct {
	censuses *resident.Censuses
	marks    *marks.Marks
	leaks    *leaks.Check // nil without a leak check
}

// An equipper gives a loop its features.
type equipper func(*record.Loop) features

// equipAny adds what every client has.
func (s *Session) equipAny(loop *record.Loop, mappers *census.Mappers) features {
	parts := loop.Parts()
	ending := endings.New(parts, s.endings)
	censuses := resident.New(parts, mappers, !s.options.Config.NoCensus && s.files.First.Trace != nil)
	marked := marks.New(parts, &s.marks, func() {
		ending.Poll()
		censuses.TakeForMark()
		loop.EndInterval()
	})
	loop.Add(ending, censuses, marked, &detours.Unseen{Parts: parts, Mappers: mappers})
	return features{censuses: censuses, marks: marked}
}

func (s *Session) equipForReport(loop *record.Loop) {
	if order := s.wantedReport(); order != nil {
		loop.Add(&allocatorReport{subject: loop.Parts().Subject, files: s.files, order: order})
	}
}

func (s *Session) equipStock(client *hook.Stock) equipper {
	return func(loop *record.Loop) features {
		parts := loop.Parts()
		s.equipForReport(loop)
		loop.Add(&doubtfulFrees{subject: parts.Subject, client: client})
		return s.equipAny(loop, census.NewMappers(parts.Heap, parts.Frames.Table(), allocators.IsAllocatorLibrary))
	}
}

func (s *Session) equipNative(client *hook.Native) equipper {
	return func(loop *record.Loop) features {
		parts := loop.Parts()
		planner := s.allocators.NewPlanner()
		loop.Add(detours.New(parts, client, planner), scripts.New(parts, &s.scripts), resident.NewUnjoined(parts))
		return s.equipOwn(loop, client, planner)
	}
}

func (s *Session) equipInApp(client *hook.Native) equipper {
	return func(loop *record.Loop) features {
		parts := loop.Parts()
		if parts.Subject.Info.Attached == "startup" {
			parts.Subject.LeavesOut(coverage.Earlier, "the process had begun, or was forked, before its C library loaded the hook")
		}
		s.equipForReport(loop)
		planner := s.allocators.NewPlanner()
		if s.options.LeakCheck { // only then is it worth searching an app's hundreds of libraries while it waits
			loop.Add(detours.New(parts, unpatched{}, planner))
		}
		return s.equipOwn(loop, client, planner)
	}
}

// equipOwn adds what our own client has, however it was loaded.
func (s *Session) equipOwn(loop *record.Loop, client *hook.Native, planner *allocators.Planner) features {
	parts := loop.Parts()
	mappers := census.NewMappers(parts.Heap, parts.Frames.Table(), planner.IsAllocatorCode)
	all := s.equipAny(loop, mappers)
	all.censuses.HasOnlyGlibc = func() bool { return planner.Names() == "glibc" }
	s.marks.Join(all.marks, client)
	if s.options.LeakCheck {
		all.leaks = leaks.New(parts, leaks.Options{
			Client: client, Allocators: leaks.Allocators{Planner: planner, Mappers: mappers}, AtResident: s.options.InspectAt,
			Drain: loop.Drain, EndInterval: loop.EndInterval, BeforeLastResume: all.censuses.RetakeLast,
		})
		loop.Add(all.leaks)
	}
	return all
}
