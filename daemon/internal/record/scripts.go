package record

import (
	"os"
	"slices"
	"sync"
	"time"

	"nativehook/internal/formats/perfmap"
	"nativehook/internal/frames"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/runtimes"
)

// This file is the loop's part in showing a script's frames: where its perf map is, and the notes about it.

// Scripts is what the loops of a session share about script runtimes.
type Scripts struct {
	// TurnedOn says that we have made the runtimes write perf maps, and so have to remove them.
	TurnedOn bool

	mutex     sync.Mutex
	advised   []string
	processes []scriptProcess
}

type scriptProcess struct {
	pid        int
	user       uint32
	workingDir string
}

// RemoveLeftovers comes after the last loop, since a child reads its parent's map, and an exec keeps the pid.
func (s *Scripts) RemoveLeftovers() {
	if !s.TurnedOn || runtimes.UserWantsMaps() {
		return
	}
	for _, process := range s.processes {
		for _, path := range runtimes.Leftovers(process.pid, process.workingDir) {
			info, err := os.Lstat(path)
			if err == nil && perfmap.IsOwnedBy(info, process.user) {
				_ = os.Remove(path) // what cannot be removed does no harm
			}
		}
	}
}

func (s *Scripts) isFirstTime(advice string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if slices.Contains(s.advised, advice) {
		return false
	}
	s.advised = append(s.advised, advice)
	return true
}

// noticeRuntime looks among the process's modules, while it waits for our answer to its maps.
func (l *Loop) noticeRuntime() {
	if l.runtime.Name != "" || l.traits.Walker == nil {
		return
	}
	for _, m := range l.frames.Space().Mappings() {
		if found := runtimes.Of(m.Path); found.Name != "" {
			l.runtime = found
		}
	}
	l.noticeWorkingDir()
}

// noticeWorkingDir keeps each directory in which a runtime may leave a file. Every worker
// of node opens a log where the process is at that moment, and then generates code.
func (l *Loop) noticeWorkingDir() {
	scripts := &l.options.Scripts
	if l.runtime.Name == "" || !scripts.TurnedOn {
		return
	}
	workingDir, _ := os.Readlink(procfs.Path(l.target.PID, "cwd"))
	if l.workingDirs[workingDir] {
		return
	}
	if l.workingDirs == nil {
		l.workingDirs = map[string]bool{}
	}
	l.workingDirs[workingDir] = true
	scripts.mutex.Lock()
	defer scripts.mutex.Unlock()
	scripts.processes = append(scripts.processes, scriptProcess{innerPID(l.target.PID), l.target.User.UID, workingDir})
}

func (l *Loop) adviseOnRuntime() {
	if l.runtime.Name == "" {
		return
	}
	l.frames.ReadPerfMap()
	advice := l.runtime.Advice(l.options.Scripts.TurnedOn, l.frames.HasPerfMap())
	if advice != "" && l.options.Scripts.isFirstTime(advice) {
		l.note(advice)
	}
}

// innerPID returns a process's number in its own namespace.
func innerPID(pid int) int {
	numbers := procfs.Numbers(pid, "NStgid")
	if len(numbers) == 0 {
		return pid
	}
	return numbers[len(numbers)-1]
}

// perfMaps takes each ancestor that runs the same program for one that the process was forked from.
func (l *Loop) perfMaps() (where frames.PerfMaps) {
	const mostAncestors = 4
	if l.target.Info.Attached == "launch" {
		where.NotBefore = l.options.Began.Add(-time.Second) // a file's time comes from a coarser clock
	}
	pid := l.target.PID
	program, _ := os.Readlink(procfs.Path(pid, "exe"))
	where.Paths = []string{perfmap.Path(innerPID(pid))}
	for l.traits.Scanned != nil && l.traits.Scanned.HasOlderBlocks() && len(where.Paths) <= mostAncestors {
		parent := procfs.Numbers(pid, "PPid")
		if len(parent) == 0 {
			break
		}
		pid = parent[0]
		if theirs, err := os.Readlink(procfs.Path(pid, "exe")); err != nil || theirs != program {
			break
		}
		where.Paths = append(where.Paths, perfmap.Path(innerPID(pid)))
	}
	return where
}

// answerClient serves a client that waits: for the rule of a return address, or with 0 for new lines of its perf map to be read.
func (l *Loop) answerClient(returnAddress uint64) {
	if l.traits.Walker == nil {
		return
	}
	if returnAddress == 0 || l.frames.Space().FileAt(returnAddress) == nil {
		l.traits.Walker.PerfMapRead(l.frames.ReadPerfMap())
		l.noticeWorkingDir()
	}
	l.publishRules([]uint64{returnAddress})
}
