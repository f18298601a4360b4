package scripts

import (
	"os"
	"slices"
	"sync"
	"time"

	"nativehook/internal/formats/perfmap"
	"nativehook/internal/linux/runtimes"
)

// A Session is what the processes of one recording share about script runtimes.
type Session struct {
	// TurnedOn says that we have made the runtimes write perf maps, and so have to remove them.
	TurnedOn bool

	mutex     sync.Mutex
	advised   []string
	litterers []litterer
}

// A litterer is a process that may leave files because of us.
type litterer struct {
	pid        int // as it knows itself
	user       uint32
	workingDir string
	asked      runtimes.Files // by the user
	notBefore  time.Time
}

func (s *Session) add(process litterer) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.litterers = append(s.litterers, process)
}

// RemoveLeftovers comes after the last loop, since a child reads its parent's map, and an exec keeps the pid.
func (s *Session) RemoveLeftovers() {
	if !s.TurnedOn {
		return
	}
	for _, process := range s.litterers {
		for _, path := range runtimes.Leftovers(process.pid, process.workingDir, process.asked) {
			info, err := os.Lstat(path)
			const coarseClock = time.Second
			if err == nil && info.ModTime().After(process.notBefore.Add(-coarseClock)) && perfmap.IsOwnedBy(info, process.user) {
				_ = os.Remove(path) // what cannot be removed does no harm
			}
		}
	}
}

func (s *Session) isFirstTime(advice string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if slices.Contains(s.advised, advice) {
		return false
	}
	s.advised = append(s.advised, advice)
	return true
}
