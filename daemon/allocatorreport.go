package daemon

import (
	"strconv"

	"nativehook/daemon/internal/feature"
	"nativehook/daemon/internal/output"
	"nativehook/daemon/internal/subject"
	"nativehook/internal/event"
)

// An allocatorReport is the feature that keeps the first report which dump_nmd brings.
type allocatorReport struct {
	feature.Idle
	subject *subject.Subject
	files   *output.Files
	isSaved bool
}

// Observe implements feature.Feature.
func (a *allocatorReport) Observe(ev *event.Event) {
	if ev.Kind != event.AllocatorStats || a.isSaved {
		return
	}
	a.isSaved = true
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
