package daemon

import (
	"errors"
	"path/filepath"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/internal/openharmony/ability"
	"nativehook/internal/openharmony/device"
)

// This file is the service's second front end: the jobs of the system ability become orders.

// registerAbility only logs a failure, since the control socket is served all the same.
func (s *Service) registerAbility() {
	release, err := s.options.Release()
	if err == nil {
		s.ability, err = ability.Register(s.options.Binder, release, abilityRecorder{s}, s.logf)
	}
	if err != nil {
		s.logf("cannot register as system ability %d, so only the control socket is served: %v", ability.ID, err)
		return
	}
	s.logf("registered as system ability %d on %s, with the parcels of %v", ability.ID, s.options.Binder, release)
}

type abilityRecorder struct{ service *Service }

// systemCaller is for a user whom the ability has admitted. The driver does not tell its groups.
func systemCaller(uid uint32) access.Identity {
	return access.Identity{UID: uid, GID: uid, IsSystem: true}
}

// Start implements ability.Recorder.
func (r abilityRecorder) Start(caller uint32, job ability.Job) (ability.Session, error) {
	o := &order{owner: systemCaller(caller), options: Options{file: job.File}}
	if filepath.Dir(job.Config.Output) == device.ScratchDir { // where the stock ability writes with its own rights
		o.options.owner = new(systemCaller(0))
	}
	if job.NoTrace {
		o.options.sink = nowhere{}
	}
	if job.Report != nil {
		o.options.report = &reportOrder{job.Report.Kind, job.Report.Deliver}
	}
	request := Request{FromFile: true, Dir: device.ScratchDir, Format: configs.OutputFormat(job.Format)}
	if err := r.service.start(o, request, job.Config); err != nil {
		return ability.Session{}, err
	}
	for _, note := range o.options.Config.Notes {
		r.service.logf("session %d: %s", o.id, note)
	}
	return ability.Session{Stop: o.stop, Done: o.done}, nil
}

// Stop implements ability.Recorder.
func (r abilityRecorder) Stop(caller uint32, pid int32, name string) error {
	target := configs.New()
	target.Hook.ExpandPids, target.Hook.ProcessName = []int32{pid}, name
	if _, err := r.service.stop(systemCaller(caller), target); !errors.Is(err, errNoSession) {
		return err
	}
	return nil
}

// nowhere is the sink of a session whose trace is not wanted.
type nowhere struct{}

func (nowhere) WriteRecord(string, []byte) error { return nil }
func (nowhere) Close() error                     { return nil }
