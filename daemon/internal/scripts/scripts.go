// Package scripts knows which script runtime a process has, and where its perf map is. It
// advises on the runtime's frames, and removes the files that we made it write.
package scripts

import (
	"os"

	"nativehook/daemon/internal/feature"
	"nativehook/internal/event"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/runtimes"
)

// Runtime is the feature.
type Runtime struct {
	feature.Idle
	feature.Parts
	session     *Session
	found       runtimes.Runtime
	workingDirs map[string]bool
}

// New returns the feature, for a client that waits while its maps are read.
func New(parts feature.Parts, session *Session) *Runtime {
	return &Runtime{Parts: parts, session: session, workingDirs: map[string]bool{}}
}

// Observe implements feature.Feature.
func (r *Runtime) Observe(ev *event.Event) {
	switch {
	case ev.Kind == event.Maps && r.found.Name == "":
		r.lookAmongModules()
		r.noticeWorkingDir()
	case ev.Kind == event.WantRule && r.Frames.Space().FileAt(ev.Addr) == nil: // it has generated code
		r.noticeWorkingDir()
	}
}

func (r *Runtime) lookAmongModules() {
	for _, m := range r.Frames.Changed().Added {
		if found := runtimes.Of(m.Path); found.Name != "" {
			r.found = found
		}
	}
}

// noticeWorkingDir keeps each directory in which a runtime may leave a file. Every worker
// of node opens a log where the process is at that moment, and then generates code.
func (r *Runtime) noticeWorkingDir() {
	if r.found.Name == "" || !r.session.TurnedOn {
		return
	}
	dir, _ := os.Readlink(procfs.Path(r.Subject.PID, "cwd"))
	if r.workingDirs[dir] {
		return
	}
	r.workingDirs[dir] = true
	environment, _ := os.ReadFile(procfs.Path(r.Subject.PID, "environ"))
	asked := runtimes.AskedFor(r.Subject.Info.Command, environment)
	r.session.add(litterer{procfs.InnerPID(r.Subject.PID), r.Subject.User.UID, dir, asked, r.Subject.SessionBegan})
}

// Finish advises on the runtime's frames, once in a session.
func (r *Runtime) Finish() {
	if r.found.Name == "" {
		return
	}
	r.Frames.ReadPerfMap()
	advice := r.found.Advice(r.session.TurnedOn, r.Frames.HasPerfMap())
	if advice != "" && r.session.isFirstTime(advice) {
		r.Subject.Notef("%s", advice)
	}
}
