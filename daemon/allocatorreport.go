package daemon

import (
	"bytes"
	"errors"
	"strconv"
	"time"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/feature"
	"nativehook/daemon/internal/output"
	"nativehook/daemon/internal/subject"
	"nativehook/internal/event"
)

// A reportOrder asks an app's client for its allocator's statistics.
type reportOrder struct {
	kind    int32             // see hook.StockOptions
	deliver func(text []byte) // nil to save them in a file
}

// wantedReport returns nil if the session wants none.
func (s *Session) wantedReport() *reportOrder {
	if s.options.report == nil && s.config.DumpNmd {
		return new(reportOrder)
	}
	return s.options.report
}

// An allocatorReport is the feature that keeps the first report which a client sends.
type allocatorReport struct {
	feature.Idle
	subject *subject.Subject
	files   *output.Files
	order   *reportOrder
	isSaved bool
}

// Observe implements feature.Feature.
func (a *allocatorReport) Observe(ev *event.Event) {
	if ev.Kind != event.AllocatorStats || a.isSaved {
		return
	}
	a.isSaved = true
	if a.order.deliver != nil {
		a.order.deliver(bytes.Clone(ev.Text))
		return
	}
	name := strconv.Itoa(a.subject.PID)
	if wanted := a.subject.Config.Hook.ProcessName; wanted != "" && wanted == string(a.subject.Info.Name) {
		name = wanted
	}
	path, err := a.files.SaveAllocatorStatistics(name, ev.Text)
	if err != nil {
		a.subject.Notef("the allocator's statistics are not saved: %v", err)
		return
	}
	a.subject.Notef("the allocator's statistics of process %d are in %s", a.subject.PID, path)
}

// fetchAllocatorReport records a process until its client has sent the report, which is the first thing that it does.
func (s *Service) fetchAllocatorReport(caller access.Identity, request Request) ([]byte, error) {
	const limit = 10 * time.Second
	config, err := configs.Parse("the request", []byte(request.Config))
	if err := errors.Join(err, caller.MayCall()); err != nil {
		return nil, err
	}
	config.Hook.MallocDisable, config.Hook.MmapDisable = true, true
	config.Duration = limit
	var text []byte
	o := &order{owner: caller}
	o.options.sink = nowhere{}
	o.options.report = &reportOrder{deliver: func(report []byte) {
		text = report
		o.stop()
	}}
	if len(config.Hook.ExpandPids) != 1 {
		return nil, errors.New("the allocator's statistics are of one pid")
	}
	if err := s.start(o, request, config); err != nil {
		return nil, err
	}
	<-o.done
	if text == nil {
		return nil, errors.Join(errors.New("the process sent no statistics; the stock client has them from 5.0.0"), o.err)
	}
	return text, nil
}
