// Package subject holds what is known of one recorded process: who it is, its title and its
// threads, how it ended, and what its numbers leave out.
//
// A Subject belongs to its loop's goroutine. Others read it, and may only add a note or a gap.
package subject

import (
	"fmt"
	"time"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/internal/coverage"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/procfs"
	"nativehook/unwind"
	"nativehook/writer"
)

// MaxNotes keeps a client from filling the trace and the terminal with warnings.
const MaxNotes = 50

// A Connection is what a Subject needs of the process's client.
type Connection interface {
	// Ended reports that the address space may be gone, so that its pid may be another program's.
	Ended() bool
	Lost() uint64
}

// Facts are what a handshake has found out. They do not change.
type Facts struct {
	access.Process
	Arch     *unwind.Arch
	Info     *pb.Process // see Describe
	IsForked bool        // it has its parent's program and heap

	Config       *configs.Config // resolved
	SessionBegan time.Time
	Warn         func(message string)
}

// A Subject is one recorded address space.
type Subject struct {
	Facts
	Began time.Time

	connection Connection
	coverage   coverage.Coverage
	lastTitle  string
	notes      int
	unwritten  []string // the notes that the file lacks
}

// Describe reads a process's name. Call it while the process waits for us, before it can exit or exec.
func Describe(pid int, client, attached string) *pb.Process {
	return &pb.Process{Pid: int32(pid), Name: []byte(procfs.Name(pid)), Command: procfs.Command(pid), Client: client, Attached: attached}
}

// New returns the Subject of a client that has shaken hands.
func New(facts Facts, connection Connection) *Subject {
	s := &Subject{Facts: facts, Began: time.Now(), connection: connection}
	s.Info.Arch = facts.Arch.Name
	s.Info.StartedNs = uint64(s.Elapsed())
	s.coverage = coverage.OfProcess(facts.Config.Hook, facts.Info)
	if facts.IsForked {
		s.LeavesOut(coverage.Inherited, "the process was forked, and its parent's blocks are counted there")
	}
	return s
}

// String names the process in a message.
func (s *Subject) String() string { return fmt.Sprintf("process %d (%s)", s.PID, s.Info.Name) }

// Elapsed returns the time since the session began.
func (s *Subject) Elapsed() time.Duration { return time.Since(s.SessionBegan) }

// Gone reports that /proc may no longer speak of this address space. Ask after reading there.
func (s *Subject) Gone() bool { return s.connection.Ended() }

// Coverage returns what the process's numbers leave out so far.
func (s *Subject) Coverage() coverage.Coverage { return s.coverage.WithLostEvents(s.connection.Lost()) }

// LeavesOut adds a gap to the coverage.
func (s *Subject) LeavesOut(kind coverage.Kind, reason string) {
	s.coverage = s.coverage.With(kind, reason)
}

// Notef warns both now and in the trace.
func (s *Subject) Notef(format string, args ...any) {
	if s.notes < MaxNotes {
		s.NoteAlways(fmt.Sprintf(format, args...))
	}
}

// NoteAlways is for the few notes that say why a recording has ended.
func (s *Subject) NoteAlways(message string) {
	s.notes++
	s.unwritten = append(s.unwritten, message)
	s.Warn(message)
}

// Describe adds the process to an interval.
func (s *Subject) Describe(status *writer.Status) {
	status.Elapsed = int64(s.Elapsed())
	status.Notes = s.unwritten
	status.Title = s.currentTitle()
	status.Coverage = s.Coverage()
	if !status.Last { // at the end, the pid may be another program's
		status.RSS = procfs.Resident(s.PID)
	}
}

// Written says that an interval is in the file.
func (s *Subject) Written(status *writer.Status) {
	s.unwritten = s.unwritten[len(status.Notes):]
	s.lastTitle = status.Title
}
